"""Where a slice has got to. Stored as JSON, so later releases must go on reading it."""

import hashlib
import time

import msgspec

from collections_app.connectors.paging import Astray, Position

RECENT = 8
MAX_EMPTY_PAGES = 1000


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """The page of one listing that is to be fetched next."""

    position: Position | None = None  # None on the first page; text is sealed
    saved_at: int = 0
    pages: int = 0
    records: int = 0
    empty_pages: int = 0
    recent: tuple[str, ...] = ()
    anchor: str = ""
    # Set when this page is stored but led nowhere: it is asked for again for its link alone.
    stored: str = ""

    def advance(self, position: Position, mark: str, records: int) -> "Place":
        """`mark` is something that no other page of the listing should have."""
        mark = hashlib.sha256(mark.encode()).hexdigest()[:16]
        if mark == self.anchor or mark in self.recent:
            raise Astray("The pages go round in a loop: the provider led back to an earlier one.")
        empty_pages = 0 if records else self.empty_pages + 1
        if empty_pages > MAX_EMPTY_PAGES:
            raise Astray(f"The provider sent {MAX_EMPTY_PAGES:,} empty pages running, and no end.")
        pages = self.pages + 1
        return Place(
            position=position,
            saved_at=int(time.time()),
            pages=pages,
            records=self.records + records,
            empty_pages=empty_pages,
            recent=(*self.recent, mark)[-RECENT:],
            # Brent's method: one mark, moved at each power of two, catches a loop of any length.
            anchor=mark if pages.bit_count() == 1 else self.anchor,
        )


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True, tag=1, tag_field="format"):
    since: str | None = None  # where it had to be chosen, so that every page asks the same
    variant: int = 0  # which of the values of the filters
    place: Place = Place()
    parent_place: Place | None = Place()  # None once every parent is listed
    parents: tuple[str, ...] = ()  # those of the last parent page that are still to fetch
    refused: tuple[str, ...] = ()  # parents put off until the others are fetched
    last_try: bool = False  # `parents` are those that were put off
    job: str | None = None
    submitted_at: float = 0
    ready: bool = False
    shortfall: str = ""  # known to be incomplete: reported once all there is has been fetched
    finished: bool = False
