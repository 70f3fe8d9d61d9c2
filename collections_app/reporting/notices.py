"""What the reader of a report must know about the evidence behind it."""

from collections.abc import Iterator, Sequence

from collections_app import gaps
from collections_app.models import Endpoint
from collections_app.reader import Selection
from collections_app.times import window_in_words
from collections_app.trouble import plainly

MOST_GAPS = 20


def about(endpoints: Sequence[Endpoint], selection: Selection) -> list[str]:
    found = [
        f"Gap in {endpoint.definition.title}, {window_in_words(gap.since, gap.until)}: "
        + plainly(gap.reason)
        for endpoint in endpoints
        for gap in gaps.of_endpoint(endpoint)
    ]
    if (more := len(found) - MOST_GAPS) > 1:
        found[MOST_GAPS:] = [f"There are {more:,} more gaps. The collection lists them all."]
    return found + [text for endpoint in endpoints for text in _cautions(endpoint, selection)]


def _cautions(endpoint: Endpoint, selection: Selection) -> Iterator[str]:
    title, start, end = endpoint.definition.title, endpoint.since, endpoint.collection.until
    if not endpoint.is_finished:
        yield f"{title} has not been collected to its end. This holds what had come so far."
    if not (selection.since or selection.until):
        return
    if endpoint.definition.time is None:
        yield f"The records of {title} have no time, so the time range does not narrow them."
    elif endpoint.definition.windowed and not all(
        Selection(start, end).holds(edge) for edge in (selection.since, selection.until)
    ):
        yield f"{title} was collected only {window_in_words(start, end)}."
