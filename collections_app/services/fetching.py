"""The fetch job's dealings with the database."""

from functools import partial

from django.db import transaction
from django.db.models import Count, Sum

from collections_app.collector import providers
from collections_app.collector.lane import Lane
from collections_app.collector.turn import Turn
from collections_app.connectors.errors import Failed
from collections_app.models import Collection, Endpoint, Page, Slice, State
from collections_app.models.evidence import OPEN
from collections_app.services import outcomes, sweeping, tallying
from core import live, states, work
from core.roles import SYSTEM

SLICE_PROGRESS = [
    *("status", "error", "checkpoint", "last_page", "failures", "restarted", "not_before"),
    *("first_fetched_at", "last_fetched_at"),
]
ENDPOINT_PROGRESS = [
    *("status", "started_at", "throttled_until", "throttled_since"),
    *("slices_ended", "pages", "size", "received"),
]


def fetch(lease: work.Lease) -> None:
    with transaction.atomic():
        collection = outcomes.locked(lease.subject)
        lease.confirm()
        if collection.state == State.QUEUED:
            states.apply(collection, "start", actor=SYSTEM)
        sweeping.schedule(collection)
    lanes = [
        Lane(endpoint, list(endpoint.slices.filter(status__in=OPEN)))
        for endpoint in collection.current_endpoints
        if endpoint.slices_ended < endpoint.slices_total
    ]
    try:
        provider = providers.of_collection(collection)
    except Failed as error:
        return outcomes.give_up(lease, str(error))

    folder = f"{collection.folder}/evidence/{collection.round}"
    delay = Turn(lease, provider, lanes, folder=folder, save=partial(save, lease, lanes)).run()
    if delay is not None:
        return lease.release(delay=delay)
    with transaction.atomic():
        collection = outcomes.locked(lease.subject)
        lease.finish()
        outcomes.conclude(collection)  # the last endpoint may have finished during a pause
    return None


def save(lease: work.Lease, lanes: list[Lane]) -> None:
    """Commit new pages together with the checkpoints that follow them."""
    if not (lanes := [lane for lane in lanes if lane.changed]):
        return
    pages = [page for lane in lanes for page in lane.pages]
    with transaction.atomic():
        # The lease is the guard: whatever stops a collection takes it away, under this lock.
        list(
            Collection.objects.filter(pk=lease.subject).select_for_update(no_key=True).values("pk")
        )
        lease.confirm(progress=bool(pages))
        Page.objects.bulk_create(pages)
        for lane in lanes:
            _supersede(lane)
            if lane.endpoint.slices_ended == lane.endpoint.slices_total:
                tallying.request(lane.endpoint)
        # Upserts, because bulk_update takes ten times as long to build its statement.
        Slice.objects.bulk_create(
            [slice for lane in lanes for slice in lane.changed],
            update_conflicts=True,
            unique_fields=["pk"],
            update_fields=SLICE_PROGRESS,
        )
        Endpoint.objects.bulk_create(
            [lane.endpoint for lane in lanes],
            update_conflicts=True,
            unique_fields=["pk"],
            update_fields=ENDPOINT_PROGRESS,
        )
        live.publish(lanes[0].endpoint.collection)
    for lane in lanes:
        lane.pages, lane.changed, lane.superseded = [], set(), {}


def _supersede(lane: Lane) -> None:
    endpoint = lane.endpoint
    for slice_number, last_page in lane.superseded.items():
        old = endpoint.evidence.filter(slice_number=slice_number, number__lte=last_page)
        lost = old.aggregate(
            count=Count("pk"), bytes=Sum("size", default=0), received=Sum("records", default=0)
        )
        old.update(superseded=True)
        endpoint.pages -= lost["count"]
        endpoint.size -= lost["bytes"]
        endpoint.received -= lost["received"]
