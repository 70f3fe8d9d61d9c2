from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from collections_app.display import scope
from collections_app.forms.connections import ProviderForm
from collections_app.forms.scope import InvitationForm
from collections_app.models import Invitation
from collections_app.services import invitations
from core import audit
from core.admin.base import Admin, page
from core.admin.choosing import RelatedFilter
from core.roles import STAFF
from core.templatetags.bailee import badge

TITLE = "Invite a customer"


@admin.register(Invitation)
class InvitationAdmin(Admin[Invitation]):
    adders = STAFF
    list_display = ["name", "customer", "organization", "connector", "answer", "created"]
    list_filter = ["status", ("organization", RelatedFilter), ("connector", RelatedFilter)]
    list_select_related = ["organization", "connector", "customer"]
    search_fields = ["name", "case_reference", "customer__email"]

    def add(self, request: HttpRequest) -> HttpResponse:
        provider = ProviderForm(request)
        if not provider.is_valid():
            context = {"title": TITLE, "form": provider}
            return self.render(request, "admin/collections/choose.html", None, context)
        form = InvitationForm(request, **provider.cleaned_data)
        intro = (
            f"Propose what to collect from {form.organization}'s {form.connector} account. The "
            "customer enters the credentials, and can change the scope before approving it."
        )
        return self.form_page(
            request, form, form.save, title=TITLE, button="Send", context={"intro": intro}
        )

    def detail(self, request: HttpRequest, entity: Invitation) -> HttpResponse:
        context = {
            "invitation": entity,
            "facts": scope.of_invitation(entity),
            "history": audit.recent(entity),
            "sends_email": settings.SENDS_EMAIL,
        }
        return self.render(request, "admin/collections/invitation.html", entity, context)

    @page("send-again/", post_only=True)
    def send_again(self, request: HttpRequest, invitation: Invitation) -> HttpResponse:
        return self.attempt(request, invitation, invitations.send_again)

    @page("withdraw/", post_only=True)
    def withdraw(self, request: HttpRequest, invitation: Invitation) -> HttpResponse:
        return self.attempt(request, invitation, invitations.withdraw)

    @admin.display(ordering="status")
    def answer(self, invitation: Invitation) -> str:
        return badge(invitation.status, invitation.get_status_display())
