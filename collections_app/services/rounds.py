"""The rows that one round of fetching works through. Hold the collection's lock."""

from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone

from collections_app import kinds, slicing
from collections_app.models import Collection, Endpoint, Slice, Status
from core import work


def open_round(collection: Collection, starts: Mapping[str, datetime | None]) -> None:
    """`starts` holds each chosen endpoint's start."""
    most, until = max(1, slicing.MOST_SLICES // len(starts)), collection.until
    endpoints, slices = [], []
    for name, since in starts.items():
        endpoint = Endpoint(collection=collection, round=collection.round, name=name, since=since)
        definition = endpoint.definition
        if since is None and (kept := definition.retention_for(collection.settings)):
            # An open start asks for all that is kept. If none of the window is, that is a gap.
            oldest = timezone.now() - kept
            since = oldest if oldest < until else until - kept
        windows = slicing.cut(since, until, length=definition.slice, most=most)
        endpoint.slices_total = len(windows)
        endpoints.append(endpoint)
        slices += [
            Slice(endpoint=endpoint, number=number, since=start, until=end)
            for number, (start, end) in enumerate(windows, 1)
        ]
    Endpoint.objects.bulk_create(endpoints)
    Slice.objects.bulk_create(slices, batch_size=1000)


def reopen(collection: Collection) -> None:
    """Let whatever failed go on from its checkpoint."""
    for endpoint in collection.current_endpoints:
        if endpoint.status == Status.SUCCEEDED:
            continue
        endpoint.slices_ended -= endpoint.slices.filter(status=Status.FAILED).update(
            status=Status.PENDING, error="", failures=0, restarted=False, not_before=None
        )
        endpoint.status = Status.RUNNING if endpoint.pages else Status.PENDING
        endpoint.error, endpoint.gaps = "", []
        endpoint.finished_at = endpoint.throttled_since = None
        endpoint.save()
        if endpoint.slices_ended == endpoint.slices_total:
            work.add(kinds.TALLY, endpoint.pk)
        else:
            work.cancel(endpoint.pk, kinds.TALLY)
