"""The records of one page."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime

from msgspec import Raw

from collections_app.connectors.definition import EndpointDefinition
from collections_app.connectors.records import marks_of, records_of
from collections_app.models import Page
from collections_app.package.errors import Damaged
from core import storage

SEARCHED_WHOLE = 2 << 20  # bytes; folding the case of a page takes ten times its size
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


def records_in(page: Page, selection: Selection = EVERYTHING) -> list[Raw]:
    """The page's records, without repeats."""
    if not page.records:
        return []
    definition, body = page.endpoint.definition, body_of(page)
    if selection == EVERYTHING and not page.repeats:
        return records_of(definition, body)
    return list(select(page, definition, body, selection).values())


def select(
    page: Page,
    definition: EndpointDefinition,
    body: bytes,
    selection: Selection,
    among: slice = slice(None),
) -> dict[int, Raw]:
    """The chosen records, by their position on the page."""
    needle = selection.search.casefold()
    if needle and len(body) < SEARCHED_WHOLE and not _holds(body, needle):
        return {}
    records = dict(enumerate(records_of(definition, body)[among], among.start or 0))
    for position in page.repeats:
        records.pop(position, None)
    if definition.time is not None and (selection.since or selection.until):
        marks = marks_of(definition, body)
        records = {at: raw for at, raw in records.items() if selection.holds(marks[at][1])}
    if needle:
        records = {at: raw for at, raw in records.items() if _holds(bytes(raw), needle)}
    return records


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
