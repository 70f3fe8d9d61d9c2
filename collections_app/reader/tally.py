"""Counts an endpoint's records: repeats, strays from the window, and their spread over time."""

import hashlib
import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from tempfile import TemporaryFile
from typing import IO

import msgspec

from collections_app.models import Endpoint, Page
from collections_app.reader.histogram import Histogram
from collections_app.reader.pages import stretches_of

KEYS_IN_MEMORY = 150_000  # about 25 MB
PAGES_AT_ONCE = 200
LONGEST_KEY = 80  # bytes; a longer one is hashed

Mark = tuple[int, bytes | None, datetime | None]  # position, key, time
_decode = msgspec.msgpack.Decoder(list[Mark]).decode


@dataclass
class Tally:
    since: datetime | None
    until: datetime
    duplicates: int = 0
    outside_window: int = 0
    earliest: datetime | None = None
    latest: datetime | None = None
    histogram: Histogram = field(default_factory=Histogram)

    def count(self, times: list[datetime]) -> None:
        times.sort()
        self.histogram.add(times)
        early = bisect_left(times, self.since) if self.since else 0
        self.outside_window += early + len(times) - bisect_right(times, self.until)
        self.earliest = min(times[0], self.earliest or times[0])
        self.latest = max(times[-1], self.latest or times[-1])


def reads_pages(endpoint: Endpoint) -> bool:
    return bool(endpoint.definition.key) or endpoint.definition.time is not None


def tally(
    endpoint: Endpoint,
    *,
    on_page: Callable[[], None],
    on_repeats: Callable[[int, list[int]], None],
    on_spans: Callable[[list[Page]], None],
) -> Tally:
    """`on_repeats` gets a page's id and positions on it, perhaps several times for one page.
    `on_spans` gets pages whose `earliest` and `latest` have been set.

    Keys are dealt into piles on disk, so that equal keys meet and one pile fits in memory.
    """
    result = Tally(endpoint.since, endpoint.collection.until)
    if not reads_pages(endpoint):
        return result
    with ExitStack() as files:
        count = endpoint.received // KEYS_IN_MEMORY + 1
        piles = [files.enter_context(TemporaryFile()) for _ in range(count)]
        pages = endpoint.evidence.filter(records__gt=0).iterator(PAGES_AT_ONCE)
        while some := list(islice(pages, PAGES_AT_ONCE)):
            for page in some:
                _deal(page, piles, on_page)
            if spanned := [page for page in some if page.earliest]:
                on_spans(spanned)

        for pile in piles:
            seen: set[bytes] = set()
            for page_id, marks in _entries(pile):
                on_page()
                repeats, times = [], []
                for position, key, time in marks:
                    if key in seen:
                        repeats.append(position)
                        continue
                    if key:
                        seen.add(key)
                    if time:
                        times.append(time)
                if times:
                    result.count(times)
                if repeats:
                    result.duplicates += len(repeats)
                    on_repeats(page_id, repeats)
    return result


def _deal(page: Page, piles: Sequence[IO[bytes]], on_page: Callable[[], None]) -> None:
    """Also sets the page's span, unless a record has no time and so is in every window."""
    count, timed = len(piles), 0
    ends: list[datetime] = []
    for stretch in stretches_of(page):
        on_page()
        dealt: list[list[Mark]] = [[] for _ in piles]
        for position, (key, time) in stretch.marks():
            if key and len(key) > LONGEST_KEY:
                key = hashlib.sha256(key).digest()
            dealt[hash(key or position) % count].append((position, key, time))
        for pile, marks in zip(piles, dealt, strict=True):
            if marks:
                pickle.dump((page.pk, msgspec.msgpack.encode(marks)), pile)
        if times := [time for marks in dealt for _, _, time in marks if time]:
            timed += len(times)
            ends += min(times), max(times)
    if timed == page.records:
        page.earliest, page.latest = min(ends), max(ends)


def _entries(pile: IO[bytes]) -> Iterator[tuple[int, list[Mark]]]:
    pile.seek(0)
    with suppress(EOFError):
        while True:
            page_id, marks = pickle.load(pile)  # our own private file
            yield page_id, _decode(marks)
