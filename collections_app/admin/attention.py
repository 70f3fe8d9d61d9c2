"""Which collections need an analyst, and why."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.contrib import admin
from django.db.models import CharField, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from collections_app.display.standing import Standing
from collections_app.display.wording import counted
from collections_app.models import Collection, Endpoint, Invitation, Slice, State
from collections_app.models.collection import NOT_STARTED
from collections_app.models.evidence import OPEN
from core import access
from core.admin.attention import Matters, Need, matters
from core.models import User, Work
from core.templatetags.bailee import when

PATIENCE = timedelta(minutes=5)  # with no sign of life, before a collection counts as stuck


def conditions() -> dict[Need, Q]:
    """No collection meets two."""
    now = timezone.now()
    unpackaged = Q(state=State.SIGNED_OFF) & ~Q(error_message="")
    active = Q(state__in=[*NOT_STARTED, State.IN_PROGRESS, State.SIGNED_OFF]) & ~unpackaged
    held = Endpoint.objects.filter(
        collection=OuterRef("pk"), status__in=OPEN, throttled_until__gt=now
    )
    throttled = Q(Exists(held), state=State.IN_PROGRESS)
    lately = now - PATIENCE
    fetching = Slice.objects.filter(
        Q(last_fetched_at__gt=lately)
        | Q(not_before__gt=lately)
        | Q(endpoint__throttled_until__gt=lately),
        endpoint__collection=OuterRef("pk"),
    )
    # Counting and packaging store no page, but hold a lease.
    leases = Work.objects.filter(lease_until__gt=now).values("subject")
    counting = Endpoint.objects.annotate(key=Cast("pk", CharField())).filter(
        collection=OuterRef("pk"), key__in=leases
    )
    packaging = leases.filter(subject=Cast(OuterRef("pk"), CharField()))
    alive = Q(changed_at__gt=lately) | Q(Exists(fetching)) | Q(Exists(counting))
    alive |= Q(Exists(packaging), state=State.SIGNED_OFF)
    return {
        Need.REVIEW: Q(state__in=[State.COMPLETED, State.PARTIAL, State.REVIEWING]),
        Need.FAILED: Q(state=State.ERROR) | (unpackaged & Q(archived_at=None)),
        Need.STUCK: active & ~throttled & ~alive,
        Need.THROTTLED: throttled,
        Need.RUNNING: active & ~throttled & alive,
        Need.WAITING: Q(state=State.PAUSED),
    }


class NeedFilter(admin.SimpleListFilter):
    title = parameter_name = "need"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(need.name.lower(), need.partition(",")[0]) for need in Need]

    def queryset(self, request: HttpRequest, rows: QuerySet[Collection]) -> QuerySet[Collection]:
        chosen = Need.__members__.get((self.value() or "").upper())
        return rows.filter(conditions()[chosen]) if chosen else rows


def of(user: User) -> Iterator[Matters]:
    rows = access.visible(Collection, user).defer("completeness_json").select_related("connection")
    rows = rows.prefetch_related("endpoints")
    listing = reverse("admin:collections_app_collection_changelist")
    for need, condition in conditions().items():
        order = "-changed_at" if need == Need.FAILED else "changed_at"
        chosen = rows.filter(condition).order_by(order)
        yield matters(need, chosen, _describe, list_url=f"{listing}?need={need.name.lower()}")
    yield matters(
        Need.WAITING,
        access.visible(Invitation, user)
        .filter(status=Invitation.Status.OPEN)
        .select_related("customer")
        .order_by("created_at"),
        lambda one: (f"{one.customer} has not yet answered the invitation.", one.created_at),
        list_url=f"{reverse('admin:collections_app_invitation_changelist')}?status__exact=open",
    )


def _describe(collection: Collection) -> tuple[str, datetime]:
    endpoints, now = collection.current_endpoints, timezone.now()
    why = (
        f"{collection.get_state_display()}: {counted(sum(e.records for e in endpoints), 'record')}"
    )
    if found := sum(len(endpoint.gaps) for endpoint in endpoints):
        why += f", {counted(found, 'gap')}"
    waits = [e.throttled_until for e in endpoints if e.throttled_until and e.throttled_until > now]
    if collection.state == State.IN_PROGRESS and waits:
        why = format_html("{}. The provider says to wait until {}", why, when(max(waits)))
    elif collection.paused_until:
        why = format_html("{}. It resumes at {}", why, when(collection.paused_until))
    elif (standing := Standing(collection)).cause == "renewed":
        why = standing.words.for_analyst
    elif collection.error_message:
        why = collection.error_message[:200] + "…" * (len(collection.error_message) > 200)
    return why, collection.changed_at
