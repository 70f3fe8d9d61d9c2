"""Where a slice has got to. Stored as JSON, so later releases must go on reading it."""

import hashlib
import time

import msgspec
from msgspec.structs import replace

from collections_app.connectors.answer import Answer
from collections_app.connectors.errors import CursorRejected, Failed
from collections_app.connectors.paging import (
    Astray,
    Counted,
    Linked,
    Paging,
    Position,
    refuse_unread_pages,
)
from collections_app.connectors.secrets import Secrets
from collections_app.connectors.session import elsewhere

RECENT = 8
MAX_EMPTY_PAGES = 1000
MAX_RETURNS = 20
LOOP = "The pages go round in a loop: the provider led back to an earlier one."


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """The page of one listing that is to be fetched next."""

    position: Position | None = None  # None on the first page; text is sealed
    saved_at: int = 0
    pages: int = 0
    records: int = 0
    empty_pages: int = 0
    recent: tuple[str, ...] = ()
    anchor: str = ""
    # The same for what pages hold, since a provider can make up a new cursor for the same page.
    contents: tuple[str, ...] = ()
    anchor_content: str = ""
    returns: int = 0  # how often `anchor_content` has come again
    total: int | None = None  # as the last page stated it
    # Set when this page is stored but led nowhere: it is asked for again for its link alone.
    stored: str = ""

    def after(
        self, answer: Answer, paging: Paging | None, base: str, secrets: Secrets
    ) -> "Place | None":
        """Where the answer to this page leads, or None on the provider's end signal."""
        if paging is None:
            refuse_unread_pages(answer)
            return None
        total = None
        if isinstance(paging, Counted):
            if answer.likeness in self.contents:  # as when the provider ignores the parameter
                raise Astray(LOOP)
            total = paging.stated_total(answer)
            if total is not None and total < (self.total or 0):
                raise CursorRejected("Records were removed meanwhile, which shifts the pages.")
        position = paging.after(answer, self.position, self.records + answer.count)
        if position is None:
            return None
        mark = str(position)
        if isinstance(paging, Linked):
            if other := elsewhere(mark, base):
                raise Astray(f"The next page is at another origin, {other}: not called.")
            if mark == answer.url:
                raise Astray("The pages go round in a loop: one links to itself.")
        sealed = secrets.seal(position) if isinstance(position, str) else position
        return replace(self._advance(sealed, mark, answer.count, answer.likeness), total=total)

    def _advance(self, position: Position, mark: str, records: int, content: str) -> "Place":
        """`mark` is something that no other page of the listing should have."""
        mark = hashlib.sha256(mark.encode()).hexdigest()[:16]
        returns = self.returns + bool(records and content == self.anchor_content)
        if returns >= MAX_RETURNS:
            raise Failed(LOOP)
        if mark == self.anchor or mark in self.recent:
            raise Astray(LOOP)
        empty_pages = 0 if records else self.empty_pages + 1
        if empty_pages > MAX_EMPTY_PAGES:
            raise Astray(f"The provider sent {MAX_EMPTY_PAGES:,} empty pages running, and no end.")
        pages, seen = self.pages + 1, self.records + records
        doubled = seen.bit_length() > self.records.bit_length()
        return Place(
            position=position,
            saved_at=int(time.time()),
            pages=pages,
            records=seen,
            empty_pages=empty_pages,
            recent=(*self.recent, mark)[-RECENT:],
            # Brent's method: one mark, moved at each power of two, catches a loop of any length.
            anchor=mark if pages.bit_count() == 1 else self.anchor,
            contents=(*self.contents, content)[-RECENT:] if records else self.contents,
            anchor_content=content if doubled else self.anchor_content,
            returns=0 if doubled else returns,
        )


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True, tag=1, tag_field="format"):
    since: str | None = None  # where it had to be chosen, so that every page asks the same
    variant: int = 0  # which of the values of the filters
    place: Place = Place()
    parent_place: Place | None = Place()  # None once every parent is listed
    parents: tuple[str, ...] = ()  # those of the last parent page that are still to fetch
    listed: tuple[str, ...] = ()  # the latest parents, which a shifted page would list again
    refused: tuple[str, ...] = ()  # parents put off until the others are fetched
    last_try: bool = False  # `parents` are those that were put off
    job: str | None = None
    submitted_at: float = 0
    ready: bool = False
    shortfall: str = ""  # known to be incomplete: reported once all there is has been fetched
    finished: bool = False

    def after_listing(self, variants: int) -> "Checkpoint | None":
        if len(self.parents) > 1 or (self.parents and self.parent_place):
            return replace(self, parents=self.parents[1:], place=Place())
        return self.after_variant(variants)

    def after_variant(self, variants: int) -> "Checkpoint | None":
        if self.refused:
            again = replace(self, parents=self.refused, refused=(), last_try=True)
            return replace(again, parent_place=None, place=Place())
        if self.variant + 1 < variants:
            return Checkpoint(since=self.since, variant=self.variant + 1, shortfall=self.shortfall)
        return Checkpoint(shortfall=self.shortfall, finished=True) if self.shortfall else None
