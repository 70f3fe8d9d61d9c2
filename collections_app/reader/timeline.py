"""Merges the records of several endpoints by time."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

from collections_app.connectors.records import marks_of
from collections_app.models import Page
from collections_app.reader.pages import EVERYTHING, Selection, body_of, select
from core.epochs import EPOCH

MICROSECOND = timedelta(microseconds=1)


class Moment(NamedTuple):
    time: datetime | None
    endpoint: str
    evidence: str  # its page's path in a package
    position: int
    record: bytes


def by_time(pages: Iterable[Page], selection: Selection = EVERYTHING) -> Iterator[Moment]:
    """Oldest first, then records with no time. Ties keep the order of `pages`."""
    # With no name, SQLite makes a private file and spills into it what outgrows its cache.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE records (time INTEGER, endpoint, evidence, position, record)")
        for page in pages:
            if page.records:
                scratch.executemany(
                    "INSERT INTO records VALUES (?, ?, ?, ?, ?)", _rows(page, selection)
                )
        for time, *rest in scratch.execute("SELECT * FROM records ORDER BY time NULLS LAST, rowid"):
            yield Moment(None if time is None else EPOCH + time * MICROSECOND, *rest)


def _rows(page: Page, selection: Selection) -> Iterator[tuple[object, ...]]:
    definition, body = page.endpoint.definition, body_of(page)
    marks, path = marks_of(definition, body), page.record.path
    for position, record in select(page, definition, body, selection).items():
        time = marks[position][1]
        count = (time - EPOCH) // MICROSECOND if time else None
        yield count, definition.name, path, position, bytes(record)
