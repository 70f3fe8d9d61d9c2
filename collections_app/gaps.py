"""The gap ledger: whatever was asked for and not got."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec

from collections_app.display.wording import exact_duration
from collections_app.models import Collection, Endpoint, Slice, State, Status
from collections_app.slicing import Window
from collections_app.trouble import plainly
from core.epochs import EPOCH

# An open start asks for all that the provider keeps, and some of that ages out while we queue.
OPEN_START_SLACK = timedelta(hours=1)


class Gap(msgspec.Struct, frozen=True):
    endpoint: str
    kind: Literal["failed", "retention", "lag", "not_run"]
    since: datetime | None
    until: datetime
    reason: str


def as_json(gaps: Iterable[Gap]) -> list[dict[str, Any]]:
    return list(msgspec.to_builtins(list(gaps)))


def of_collection(collection: Collection) -> list[Gap]:
    return [gap for endpoint in collection.current_endpoints for gap in of_endpoint(endpoint)]


def of_endpoint(endpoint: Endpoint) -> list[Gap]:
    """Nothing while it may yet finish."""
    if endpoint.is_finished:
        return msgspec.convert(endpoint.gaps, list[Gap])
    if endpoint.collection.state not in (State.ERROR, State.CANCELLED):
        return []
    reason = "It was stopped before its end." if endpoint.pages else "It was not run."
    return [Gap(endpoint.name, "not_run", endpoint.since, endpoint.collection.until, reason)]


def judge(endpoint: Endpoint) -> None:
    """Set the gaps of an endpoint whose slices have all ended, joining neighbours of a kind."""
    slices = list(endpoint.slices.all())
    joined: list[Gap] = []
    found = (gap for slice in slices for gap in _of_slice(endpoint, slice))
    for gap in sorted(found, key=lambda gap: (gap.kind, gap.until)):
        if joined and _goes_on(joined[-1], gap):
            joined[-1] = msgspec.structs.replace(joined[-1], until=gap.until)
        else:
            joined.append(gap)

    start = endpoint.kept_since = None if endpoint.since else slices[0].since
    for gap in joined:
        leading = gap.kind == "retention" and gap.since == start and gap.until < slices[-1].until
        if start and leading and gap.until - start < OPEN_START_SLACK:
            endpoint.kept_since = gap.until
            joined.remove(gap)
            break
    endpoint.gaps = as_json(joined)


def _goes_on(last: Gap, gap: Gap) -> bool:
    """Answers that mean the same can still differ, as in the provider's id of each request."""
    touches = (last.kind, last.until) == (gap.kind, gap.since)
    return touches and plainly(last.reason) == plainly(gap.reason)


def _of_slice(endpoint: Endpoint, slice: Slice) -> Iterator[Gap]:
    name, definition = endpoint.name, endpoint.definition
    if slice.status == Status.FAILED:
        yield Gap(name, "failed", slice.since, slice.until, slice.error)
        return
    assert slice.first_fetched_at
    assert slice.last_fetched_at

    # Judged by its last page, since records can age out while it is paged.
    kept = definition.retention_for(endpoint.collection.settings)
    if kept and slice.since and slice.since < (oldest := slice.last_fetched_at - kept):
        reason = f"The provider keeps these records for only {exact_duration(kept)}."
        yield Gap(name, "retention", slice.since, min(oldest, slice.until), reason)

    # Judged by its first page, since later pages may not show what arrived meanwhile.
    settled = slice.first_fetched_at - (definition.lag or timedelta())
    if (definition.windowed or definition.time or definition.lag) and settled < slice.until:
        reason = "This time had not yet come when it was fetched."
        if definition.lag:
            lag = exact_duration(definition.lag)
            reason = f"Records can arrive up to {lag} late, so more may follow."
        yield Gap(name, "lag", max(settled, slice.since or settled), slice.until, reason)


def covered(endpoint: Endpoint) -> list[Window]:
    """The parts of the requested window that no gap touches."""
    if not endpoint.is_finished:
        return []
    start, until = endpoint.since or endpoint.kept_since, endpoint.collection.until
    windows: list[Window] = []
    for gap in sorted(of_endpoint(endpoint), key=lambda gap: gap.since or EPOCH):
        if gap.since and (start is None or start < gap.since):
            windows.append((start, gap.since))
        start = max(start or gap.until, gap.until)
    return windows + ([(start, until)] if start is None or start < until else [])
