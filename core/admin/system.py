from django.contrib import admin
from django.utils import timezone

from core.admin.base import Admin
from core.models import AuditEntry, Email, Work
from core.templatetags.bailee import badge, when


@admin.register(Work)
class WorkAdmin(Admin[Work]):
    list_display = ["kind", "subject", "status", "due", "attempts", "last_error"]
    list_filter = ["kind"]
    search_fields = ["subject"]
    ordering = ["not_before"]

    def status(self, work: Work) -> str:
        if work.token:
            return badge("running")
        return badge("queued" if work.not_before <= timezone.now() else "waiting")

    @admin.display(ordering="not_before")
    def due(self, work: Work) -> str:
        return when(work.not_before)


@admin.register(Email)
class EmailAdmin(Admin[Email]):
    list_display = ["subject", "to", "outcome", "error", "created"]
    list_filter = ["status"]
    search_fields = ["to", "subject"]

    @admin.display(ordering="status")
    def outcome(self, email: Email) -> str:
        return badge(email.status)


@admin.register(AuditEntry)
class AuditAdmin(Admin[AuditEntry]):
    list_display = ["subject", "action", "actor", "created"]
    list_filter = ["actor_type"]
    search_fields = ["subject", "actor", "action"]
