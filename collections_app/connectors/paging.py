"""The ways an API says what comes next. Each turns an answer into the next position."""

import re
from typing import Annotated, Literal
from urllib.parse import urljoin

from jsonpointer import JsonPointer
from pydantic import Field

from collections_app.connectors.answer import Answer
from collections_app.connectors.values import Pointer
from core.definitions import Spec

Position = str | int

_LINK = re.compile(r'<([^<>]*)>((?:[^<"]|"[^"]*")*+)')
_REL = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', re.IGNORECASE)
_NO = (False, "false", "False", "0")
# Names of fields, in lower case and with only their letters.
_ONWARD = re.compile(
    r"(odata)?next(page|records)?(link|url|uri|token|cursor|offset|marker)?|continuation(token)?"
)
_MORE = re.compile(r"(has)?more(pages|results|records|data)?|hasnext(page)?|(is)?truncated")


class Astray(Exception):
    """The page is sound, but what it says about the next one is not."""


def _next_in_header(answer: Answer) -> str | None:
    header = answer.headers.get("Link", "")
    for url, attributes in _LINK.findall(header):
        if (rel := _REL.search(attributes)) and "next" in (rel[1] or rel[2]).lower().split():
            return str(url).strip()
    if re.search(r"rel\s*=\W*next\b", header, re.IGNORECASE):
        raise Astray(f"The Link header cannot be read: {header}")
    return None


def refuse_unread_pages(answer: Answer) -> None:
    """For a first page that the file takes for the last, as it would if its paging were wrong.

    What is found is only ever a reason to fail. It is never followed.
    """
    signs = ["its Link header"] if _next_in_header(answer) else []
    signs += ["its status, 206"] if answer.status == 206 else []
    for path, value in answer.envelope().items():
        names = [re.sub("[^a-z]", "", key.lower()) for key in path]
        is_flag = bool(_MORE.fullmatch(names[-1]))
        if is_flag and value in _NO and "truncated" not in names[-1]:
            return  # the provider's own end signal, whatever cursor it sends along
        if value and value not in _NO and (is_flag or any(map(_ONWARD.fullmatch, names))):
            signs.append(JsonPointer.from_parts(path).path)
    if signs:
        raise Astray(
            f"The answer says that there is more ({', '.join(signs)}), "
            "but the connector's pagination finds no next page."
        )


class Paging(Spec):
    more: Pointer | None = None
    total: Pointer | None = None

    @property
    def pointers(self) -> tuple[str, ...]:
        given = (getattr(self, "at", None), self.more, self.total)
        return tuple(pointer for pointer in given if pointer is not None)

    def after(self, answer: Answer, position: Position | None, seen: int) -> Position | None:
        """None on the provider's end signal. `seen` counts records up to and with this page."""
        more = None if self.more is None else answer.at(self.more)
        following = None
        if more not in _NO:
            following = self._following(answer, position, seen, promised=bool(more))
            if following is None and more:
                raise Astray("The provider says that there is more, but not where.")
            if following is None and position is None:
                refuse_unread_pages(answer)
        if following is None and seen < (total := self.stated_total(answer) or 0):
            raise Astray(f"The pages ended after {seen:,} of {total:,} records.")
        return following

    def stated_total(self, answer: Answer) -> int | None:
        total = str(None if self.total is None else answer.at(self.total))
        return int(total) if total.isdecimal() and len(total) < 20 else None

    def _following(
        self, answer: Answer, position: Position | None, seen: int, *, promised: bool
    ) -> Position | None:
        raise NotImplementedError


class Linked(Paging):
    """The position is a URL, which is followed as given."""

    def _following(
        self, answer: Answer, position: Position | None, seen: int, *, promised: bool
    ) -> Position | None:
        link = self._link(answer)
        if link is None or link == "" or link is False:
            return None
        if isinstance(link, str):
            try:
                return link if re.match("https?://", link) else urljoin(answer.url, link)
            except ValueError:
                pass
        raise Astray(f"The link to the next page is not a URL: {link}")

    def _link(self, answer: Answer) -> object:
        raise NotImplementedError


class NextUrl(Linked):
    type: Literal["next_url"]
    at: Pointer

    def _link(self, answer: Answer) -> object:
        return answer.at(self.at)


class LinkHeader(Linked):
    type: Literal["link_header"]

    def _link(self, answer: Answer) -> object:
        return _next_in_header(answer)


class ByParameter(Paging):
    """The position is sent with the first request's parameters."""

    param: str = Field(min_length=1)
    in_body: bool = False


class Cursor(ByParameter):
    type: Literal["cursor"]
    at: Pointer

    def _following(
        self, answer: Answer, position: Position | None, seen: int, *, promised: bool
    ) -> Position | None:
        cursor = answer.at(self.at)
        if cursor is None or cursor == "" or cursor is False:
            return None
        if cursor is True or isinstance(cursor, dict | list):
            raise Astray(f"The cursor at {self.at} is neither text nor a number: {cursor}")
        return cursor if isinstance(cursor, int) else str(cursor)


class Counted(ByParameter):
    """Ends on an empty page, never on a short one: a provider may cap the page size."""

    start: int

    def _following(
        self, answer: Answer, position: Position | None, seen: int, *, promised: bool
    ) -> Position | None:
        # A total that has been passed was no total of records, and ends nothing.
        if not promised and (not answer.count or seen == self.stated_total(answer)):
            return None
        return int(self.start if position is None else position) + self._step(answer)

    def _step(self, answer: Answer) -> int:
        return 1


class Offset(Counted):
    type: Literal["offset"]
    start: int = 0

    def _step(self, answer: Answer) -> int:
        return answer.count


class PageNumber(Counted):
    type: Literal["page"]
    start: int = 1


Pagination = Annotated[
    NextUrl | LinkHeader | Cursor | Offset | PageNumber, Field(discriminator="type")
]
