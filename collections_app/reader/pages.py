"""The records of one page."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from collections_app.connectors import pointers
from collections_app.connectors.definition import EndpointDefinition
from collections_app.connectors.records import Mark, marks_of, records_of, time_of, values_of
from collections_app.models import Page
from collections_app.package.errors import Damaged
from core import storage
from reports.formats import grouped, to_array

# Once read, records take ten times their size. So a page past either of these is read in pieces.
STRETCH_BYTES = 3 << 20
STRETCH_ROWS = 10_000
ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
ASCII = bytes(range(128))
SHORT_ESCAPABLE = re.compile(r'["\\/\x00-\x1f]')


@dataclass(frozen=True)
class Selection:
    """Both ends are included, and a record with no time is in every window."""

    since: datetime | None = None
    until: datetime | None = None
    search: str = ""  # anywhere in the record, in any case

    def holds(self, time: datetime | None) -> bool:
        return time is None or (self.since or time) <= time <= (self.until or time)


EVERYTHING = Selection()


def body_of(page: Page) -> bytes:
    """Raises `Damaged` rather than give other bytes than were fetched."""
    try:
        body = storage.read(page.file)
    except FileNotFoundError:
        raise Damaged(f"{page.record.path} is missing from storage.") from None
    if hashlib.sha256(body).hexdigest() != page.sha256:
        raise Damaged(f"{page.record.path} has changed since it was fetched.")
    return body


@dataclass
class Stretch:
    """Consecutive records of a page, few enough to read at once. It is a `reports.formats.Run`."""

    page: Page
    definition: EndpointDefinition  # says where in `body` they are
    body: bytes
    first: int  # its position on the page
    rows: int
    repeats: Sequence[int]  # counted from `first`

    @property
    def size(self) -> int:
        return len(self.body)

    @cached_property
    def records(self) -> list[Raw]:
        return records_of(self.definition, self.body)

    def decoded_as(self, row: type) -> list[Any]:
        at = pointers.path_of(self.definition.records)
        found = pointers.pick(_decoder(at, row)(self.body), at)
        if not isinstance(found, list) or len(found) != self.rows:
            raise msgspec.ValidationError("The records have to be split first.")
        return found

    def marks(self) -> Iterator[tuple[int, Mark]]:
        """By position on the page."""
        return enumerate(marks_of(self.definition, self.body), self.first)

    def timed(self, *wanted: str) -> tuple[list[datetime | None], list[list[Any]]]:
        """The records' times, and their values at each pointer, from one reading."""
        if (time := self.definition.time) is None:
            return [None] * self.rows, values_of(
                self.definition, self.body, wanted
            ) if wanted else []
        times, *values = values_of(self.definition, self.body, (time, *wanted))
        return list(map(time_of, times)), values

    def chosen(self, selection: Selection) -> Sequence[int]:
        """Which of `records` are selected and no repeats."""
        needle = selection.search.casefold()
        if needle and not _holds(self.body, needle):
            return []
        found: Sequence[int] = range(self.rows)
        if self.repeats:
            found = sorted(set(found).difference(self.repeats))
        if selection.since or selection.until:
            times, _ = self.timed()
            found = [index for index in found if selection.holds(times[index])]
        if needle:
            found = [index for index in found if _holds(bytes(self.records[index]), needle)]
        return found


def stretches_of(page: Page, start: int = 0, stop: int | None = None) -> Iterator[Stretch]:
    """The page's records from position `start` to before `stop`."""
    if not page.records:
        return
    definition = page.endpoint.definition
    if (start, stop) == (0, None) and page.size <= STRETCH_BYTES and page.records <= STRETCH_ROWS:
        yield Stretch(page, definition, body_of(page), 0, page.records, page.repeats)
        return
    records = records_of(definition, body_of(page))[start:stop]
    bare, repeats = definition.model_copy(update={"records": ""}), set(page.repeats)
    for some in grouped(records, len, most=STRETCH_ROWS, weight=STRETCH_BYTES // 4):
        own = [index for index in range(len(some)) if start + index in repeats] if repeats else []
        yield Stretch(page, bare, to_array(some), start, len(some), own)
        start += len(some)


def records_in(page: Page, selection: Selection = EVERYTHING) -> Iterator[Raw]:
    """The page's records, without repeats."""
    for stretch in stretches_of(page):
        yield from (stretch.records[index] for index in stretch.chosen(selection))


@lru_cache(maxsize=64)
def _decoder(at: pointers.Path, row: type) -> Callable[[bytes], Any]:
    page = pointers.shape({at: list[row]})  # type: ignore[valid-type]
    return msgspec.json.Decoder(page, float_hook=Raw).decode


def _holds(body: bytes, needle: str) -> bool:
    if (b"\\" in body and b"\\u" in body) or SHORT_ESCAPABLE.search(needle):
        return needle in _as_read(body)
    # Lowering bytes is far quicker than folding text, and as good unless ß or its like is there.
    others = body.translate(None, ASCII).decode(errors="replace").casefold()
    if needle.isascii() and not others.encode("ascii", errors="ignore"):
        return needle.encode() in body.lower()
    return needle in body.decode(errors="replace").casefold()


def _as_read(text: bytes) -> str:
    """JSON with its escapes undone, so that a search for Zoë finds Zo\\u00eb."""
    plain = ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text.decode(errors="replace"))
    return plain.casefold()
