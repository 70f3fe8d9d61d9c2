"""Cuts a collection's records into the pages of a report."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Raw

from collections_app import reader
from collections_app.connectors import pointers
from collections_app.models import Endpoint, Page
from collections_app.reader import Moment, Pin, Selection

PAGE_BYTES = 8 << 20
PAGE_ROWS = 50_000
LEAST_BYTES = PAGE_BYTES // 500  # what a stored page counts for, since opening it takes time

Record = Raw | bytes
encode = msgspec.json.Encoder(decimal_format="number").encode


class Piece(NamedTuple):
    """A stored page, or one of the equal shares of a large one."""

    page_id: int
    share: int
    shares: int


def cut(endpoint: Endpoint, pin: Pin) -> list[list[Piece]]:
    """What goes on each page of the report. Every RQ worker comes to the same answer."""
    pages: list[list[Piece]] = [[]]
    stored = pin.rows(endpoint).values_list("pk", "size", "records")
    pin.check(len(stored))
    filled = 0
    for page_id, size, records in stored:
        weight = max(size, records * PAGE_BYTES // PAGE_ROWS, LEAST_BYTES)
        shares = -(-weight // PAGE_BYTES)
        for share in range(shares):
            if (filled := filled + weight // shares) > PAGE_BYTES:
                pages.append([])
                filled = weight // shares
            pages[-1].append(Piece(page_id, share, shares))
    return pages


def records_of(endpoint: Endpoint, pieces: Sequence[Piece], selection: Selection) -> list[Record]:
    stored = endpoint.page_set.in_bulk([piece.page_id for piece in pieces])
    records: list[Record] = []
    for page_id, share, shares in pieces:
        page = stored[page_id]
        if shares == 1:
            records += reader.records_in(page, selection)
        else:
            among = slice(share * page.records // shares, (share + 1) * page.records // shares)
            records += _copies(page, selection, among)
    return records


def _copies(page: Page, selection: Selection, among: slice) -> list[bytes]:
    """A record that is not copied keeps the whole of its page in memory."""
    found = reader.select(page, page.endpoint.definition, reader.body_of(page), selection, among)
    return list(map(bytes, found.values()))


def in_pages(records: Iterable[Record]) -> Iterator[list[Record]]:
    """At least one, for records that can be read only in order."""
    page: list[Record] = []
    size = 0
    for record in records:
        if size >= PAGE_BYTES or len(page) == PAGE_ROWS:
            yield page
            page, size = [], 0
        page.append(record)
        size += len(record)
    yield page


def as_object(record: Record) -> Record:
    """A list gets the fields 0, 1 and so on, and any other value the field `value`."""
    match bytes(memoryview(record)[:1]):
        case b"{":
            return record
        case b"[":
            return encode(dict(enumerate(msgspec.json.decode(record, type=list[Raw]))))
    return encode({"value": Raw(record)})


class _Line(msgspec.Struct):
    time: datetime | None
    endpoint: str
    summary: str
    evidence: str
    position: int
    record: Raw


def timeline(moments: Iterable[Moment], endpoints: Sequence[Endpoint]) -> Iterator[bytes]:
    """Each record's summary is its endpoint's usual columns or, with none, the whole of it."""
    shown = {
        endpoint.name: [
            (column.name, pointers.path_of(column.at))
            for column in endpoint.definition.columns
            if column.at != endpoint.definition.time
        ]
        for endpoint in endpoints
    }
    for time, name, evidence, position, record in moments:
        whole = pointers.plain(Raw(record))
        summary = "; ".join(
            f"{label}: {_text(value)}"
            for label, path in shown[name]
            if (value := pointers.pick(whole, path)) not in (None, "")
        )
        summary = summary or _text(whole)
        yield encode(_Line(time, name, summary, evidence, position + 1, Raw(record)))


def _text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()
