"""One step through an endpoint: which request comes next, and where its answer leads."""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from collections_app.connectors import pointers, templates, verdict
from collections_app.connectors.answer import NO_RECORDS, Answer
from collections_app.connectors.checkpoint import Checkpoint, Place
from collections_app.connectors.definition import Definition
from collections_app.connectors.endpoint import Call, EndpointDefinition, Job, Listing, Parent, span
from collections_app.connectors.errors import CursorRejected, Failed, NotReady, Transient
from collections_app.connectors.paging import Astray, ByParameter, Counted, Linked
from collections_app.connectors.secrets import Secrets
from collections_app.connectors.session import Request, elsewhere, pointers_of
from core.epochs import EPOCH

STALE_SECONDS = 300
MOST_REFUSED_PARENTS = 50
REMEMBERED_PARENTS = 100
_ABOUT_THE_CURSOR = re.compile(r"(?i)cursor|(skip|page|next)\W?_?token|continuation|expired")


class Outcome(NamedTuple):
    next: Checkpoint | None
    records: int = 0
    skipped: str | None = None


class Step:
    def __init__(
        self,
        definition: Definition,
        endpoint: EndpointDefinition,
        values: dict[str, Any],
        secrets: Secrets,
        window: tuple[datetime | None, datetime],
        checkpoint: Checkpoint,
    ) -> None:
        self._endpoint, self._secrets, self._at = endpoint, secrets, checkpoint
        self._base = templates.address(endpoint.base_url or definition.base_url, values)
        self._throttle_when = (*endpoint.throttle_when, *definition.throttle_when)
        self._failure_when = (*endpoint.failure_when, *definition.failure_when)
        self._retry_when = definition.retry_when
        self._values = dict(values)
        self._choose_variant()
        if endpoint.windowed:
            self._choose_window(*window, endpoint.time_format or definition.time_format)
        if checkpoint.parents:
            self._values["parent"] = secrets.unseal(checkpoint.parents[0])
        if checkpoint.job is not None:
            self._values["job"] = secrets.unseal(checkpoint.job)

        self._job = None if checkpoint.ready else endpoint.job
        self._listing: Listing = endpoint
        self._place = checkpoint.place
        if endpoint.parent and "parent" not in self._values:
            self._listing, self._place = endpoint.parent, checkpoint.parent_place or Place()

    def _choose_variant(self) -> None:
        """A filter with many values is fetched value by value, unless a body takes the list."""
        parent = self._endpoint.parent
        named_by = parent.named_by if parent and parent.named_by in self._values else None
        calls = (self._endpoint, None if named_by else parent, self._endpoint.job)
        names = templates.names(
            [(call.path, call.params, templates.single_valued(call.body)) for call in calls if call]
        )
        names.update([named_by] if named_by else [])
        lists = sorted(name for name in names if isinstance(self._values.get(name), list))
        self._variants = math.prod(len(self._values[name]) for name in lists)
        rest = self._at.variant
        for name in lists:
            rest, index = divmod(rest, len(self._values[name]))
            self._values[name] = self._values[name][index]
        if named_by:
            self._values["parent"] = self._values[named_by]

    def _choose_window(self, since: datetime | None, until: datetime, time_format: str) -> None:
        now, reach = datetime.now(UTC), span(self._endpoint.reach, self._values)
        if self._at.since:
            since = datetime.fromisoformat(self._at.since)
        elif since is None or (reach and since < now - reach):
            # Never left out: providers then choose a short window of their own, and say nothing.
            reach = reach or self._endpoint.retention_for(self._values)
            since = max(now - reach, EPOCH) if reach else EPOCH
            self._at = replace(self._at, since=since.isoformat())
        margin = templates.unit_of(time_format) * self._endpoint.excludes_ends
        since, until = max(since - margin, EPOCH), max(since, until) + margin
        self._values["since"] = templates.instant(since, time_format, round_up=False)
        self._values["until"] = templates.instant(until, time_format, round_up=True)

    def request(self) -> Request:
        if self._at.finished:
            raise Failed(self._at.shortfall)
        if self._job:
            return self._build(self._job if self._at.job is None else Call(path=self._job.poll))
        paging, position = self._listing.pagination, self._place.position
        if isinstance(position, str):
            position = self._secrets.unseal(position)
        if isinstance(paging, Linked) and position is not None:
            if other := elsewhere(str(position), self._base):  # the address has been corrected
                raise CursorRejected(f"The saved link leads to another origin, {other}.")
            return Request(str(position), self._build(self._listing).body)
        if isinstance(paging, Counted) and position is None:
            position = paging.start
        if isinstance(paging, ByParameter) and position is not None:
            return self._build(self._listing, {paging.param: position}, in_body=paging.in_body)
        return self._build(self._listing)

    def probe(self) -> Request:
        return self._build(Call(path=self._job.probe)) if self._job else self.request()

    def _build(
        self, call: Call, paging: dict[str, Any] | None = None, *, in_body: bool = False
    ) -> Request:
        params = templates.query(call.params, self._values)
        body = templates.body(call.body, self._values)
        (body if in_body else params).update(paging or {})
        url = templates.with_query(templates.join(self._base, call.path, self._values), params)
        return Request(url, None if body is None else msgspec.json.encode(body))

    @property
    def records_pointer(self) -> str | None:
        return None if self._job else self._listing.records

    def wanted(self) -> Iterator[str]:
        """Every other pointer that `judge` and `outcome` may read."""
        yield from pointers_of(self._throttle_when, self._failure_when, self._retry_when)
        yield from pointers_of(self._endpoint.skip_when)
        if job := self._job:
            yield from (job.id, *pointers_of(job.done_when, job.failed_when, job.truncated_when))
        else:
            yield from pointers_of(self._listing.empty_when)
            yield from self._listing.pagination.pointers if self._listing.pagination else ()

    def judge(self, answer: Answer) -> None:
        """Raises unless the answer is one to keep."""
        verdict.raise_if_passing(answer, self._throttle_when, self._retry_when)
        if answer.status == 202 and not self._job and not answer.records:
            raise Transient(verdict.quote(answer, "is not ready"))
        if self._job and self._at.job is not None and answer.meets(self._job.failed_when):
            raise CursorRejected(f"The provider's query failed. {verdict.quote(answer)}")
        if verdict.is_refusal(answer, self._failure_when, self.records_pointer):
            raise (CursorRejected if self._rejects_cursor(answer) else Failed)(
                verdict.quote(answer)
            )
        empty = not self._job and answer.meets(self._listing.empty_when)
        if not (empty and answer.status == 204):
            verdict.raise_if_flawed(answer)
        if not self._job and answer.records is None and not empty:
            raise Failed(verdict.quote(answer, f"has no records at {self._listing.records}"))

    def _rejects_cursor(self, answer: Answer) -> bool:
        if self._at.job is not None and answer.status in (404, 410):
            return True
        if self._place.position is None or isinstance(self._listing.pagination, Counted):
            return False
        if answer.status == 410:
            return True
        doubtful = answer.status in (400, 404, 409, 422)
        stale = time.time() - self._place.saved_at > STALE_SECONDS
        blamed = bool(_ABOUT_THE_CURSOR.search(answer.text))
        return (doubtful and (stale or blamed)) or (answer.ok and blamed)

    def outcome(self, answer: Answer) -> Outcome:
        at = self._at
        # Only a first page can be skipped: a refusal half-way would leave records missing.
        first = "parent" in self._values and at.place.position is None
        if first and self._is_to_skip(answer):
            words = f"{self._values['parent']}: {verdict.quote(answer)}"
            return Outcome(self._after_listing(), skipped=self._secrets.message(words))
        try:
            self.judge(answer)
        except Failed as refusal:
            if not first:
                raise
            return self._put_off(refusal)
        if self._job:
            return Outcome(self._after_job(self._job, answer))
        place = self._after_page(answer)
        asked_again = self._place.stored not in ("", NO_RECORDS)
        came_round = place is not None and place.stored and answer.likeness in place.contents
        repeated = asked_again or came_round
        if isinstance(self._listing, Parent):
            found = () if repeated else dict.fromkeys(self._parents(self._listing, answer))
            parents = tuple(parent for parent in found if parent not in at.listed)
            listed = (*at.listed, *parents)[-REMEMBERED_PARENTS:]
            at = replace(at, parent_place=place, parents=parents, listed=listed)
            return Outcome(at if place or parents else self._after_variant())
        following = replace(at, place=place) if place else self._after_listing()
        return Outcome(following, 0 if repeated else answer.count)

    def _is_to_skip(self, answer: Answer) -> bool:
        rules = [rule for rule in self._endpoint.skip_when if answer.holds(rule)]
        if answer.records or not rules:
            return False
        # A wide rule must not take a parent that is only unavailable for one with no records.
        verdict.raise_if_throttled(answer, self._throttle_when)
        if not any(rule.status and not answer.ok for rule in rules):
            verdict.raise_if_passing(answer, (), self._retry_when)
        return True

    def _put_off(self, refusal: Failed) -> Outcome:
        """One locked mailbox must not keep the others from being fetched."""
        at = self._at
        if at.parents and not at.last_try and len(at.refused) < MOST_REFUSED_PARENTS:
            self._at = replace(at, refused=(*at.refused, at.parents[0]))
            return Outcome(self._after_listing())
        others = len(at.parents) - 1 if at.last_try and not at.parent_place else len(at.refused)
        also = f" (and {others} more)" if others else ""
        raise Failed(f"{self._values['parent']}{also}: {refusal}")

    def _after_page(self, answer: Answer) -> Place | None:
        place = self._place
        try:
            following = place.after(answer, self._listing.pagination, self._base, self._secrets)
        except Astray as astray:
            if place.stored:
                raise Failed(str(astray)) from None
            # The page is kept. The next step asks again, and fails unless the link has mended.
            return replace(place, stored=answer.fingerprint)
        if place.stored and place.stored not in (NO_RECORDS, answer.fingerprint):
            raise CursorRejected("A page that was asked for again held other records.")
        return following

    def _parents(self, parent: Parent, answer: Answer) -> Iterator[str]:
        path = pointers.path_of(parent.value)
        for record in answer.records or ():
            yield self._identifier(pointers.plain(pointers.pick(record, path)), parent.value)

    def _identifier(self, value: object, pointer: str) -> str:
        if value == "" or isinstance(value, bool) or not isinstance(value, str | int):
            raise Failed(f"The provider sent no id at {pointer}, so its records cannot be fetched.")
        return self._secrets.seal(str(value))

    def _after_job(self, job: Job, answer: Answer) -> Checkpoint:
        at = self._at
        if at.job is None:
            identifier = self._identifier(answer.at(job.id), job.id)
            return replace(at, job=identifier, submitted_at=time.time())
        if not answer.meets(job.done_when):
            if time.time() - at.submitted_at > job.timeout.total_seconds():
                raise CursorRejected(f"The provider's query never ended. {verdict.quote(answer)}")
            raise NotReady(job.every.total_seconds(), "The provider is still running the query.")
        if answer.meets(job.truncated_when):
            words = "The provider cut the query's result short: collect a shorter window. "
            at = replace(at, shortfall=self._secrets.message(words + verdict.quote(answer)))
        return replace(at, ready=True)

    def _after_listing(self) -> Checkpoint | None:
        at = self._at
        if len(at.parents) > 1 or (at.parents and at.parent_place):
            return replace(at, parents=at.parents[1:], place=Place())
        return self._after_variant()

    def _after_variant(self) -> Checkpoint | None:
        at = self._at
        if at.refused:
            again = replace(at, parents=at.refused, refused=(), last_try=True)
            return replace(again, parent_place=None, place=Place())
        if at.variant + 1 < self._variants:
            return Checkpoint(since=at.since, variant=at.variant + 1, shortfall=at.shortfall)
        return Checkpoint(shortfall=at.shortfall, finished=True) if at.shortfall else None
