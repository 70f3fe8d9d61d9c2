"""Whether the answer to a step is one to keep, and where it leads."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from collections_app.connectors import pointers, verdict
from collections_app.connectors.answer import NO_RECORDS, Answer
from collections_app.connectors.checkpoint import Checkpoint, Place
from collections_app.connectors.endpoint import Job, Parent
from collections_app.connectors.errors import CursorRejected, Failed, NotReady, Transient
from collections_app.connectors.paging import Astray, Counted
from collections_app.connectors.session import pointers_of
from collections_app.connectors.step import Step

STALE_SECONDS = 300
MOST_REFUSED_PARENTS = 50
REMEMBERED_PARENTS = 100
_ABOUT_THE_CURSOR = re.compile(r"(?i)cursor|(skip|page|next)\W?_?token|continuation|expired")


class Outcome(NamedTuple):
    next: Checkpoint | None
    records: int = 0
    skipped: str | None = None


def pointers_for(step: Step) -> Iterator[str]:
    """Every other pointer that `judge` and `outcome_of` may read."""
    yield from pointers_of(step.throttle_when, step.failure_when, step.retry_when)
    yield from pointers_of(step.endpoint.skip_when)
    if job := step.job:
        yield from (job.id, *pointers_of(job.done_when, job.failed_when, job.truncated_when))
    else:
        yield from pointers_of(step.listing.empty_when)
        yield from step.listing.pagination.pointers if step.listing.pagination else ()


def judge(step: Step, answer: Answer) -> None:
    """Raises unless the answer is one to keep."""
    verdict.raise_if_passing(answer, step.throttle_when, step.retry_when)
    if answer.status == 202 and not step.job and not answer.records:
        raise Transient(verdict.quote(answer, "is not ready"))
    if step.job and step.at.job is not None and answer.meets(step.job.failed_when):
        raise CursorRejected(f"The provider's query failed. {verdict.quote(answer)}")
    if verdict.is_refusal(answer, step.failure_when, step.records_pointer):
        raise (CursorRejected if _rejects_cursor(step, answer) else Failed)(verdict.quote(answer))
    empty = not step.job and answer.meets(step.listing.empty_when)
    if not (empty and answer.status == 204):
        verdict.raise_if_flawed(answer)
    if not step.job and answer.records is None and not empty:
        raise Failed(verdict.quote(answer, f"has no records at {step.listing.records}"))


def _rejects_cursor(step: Step, answer: Answer) -> bool:
    if step.at.job is not None and answer.status in (404, 410):
        return True
    if step.place.position is None or isinstance(step.listing.pagination, Counted):
        return False
    if answer.status == 410:
        return True
    doubtful = answer.status in (400, 404, 409, 422)
    stale = time.time() - step.place.saved_at > STALE_SECONDS
    blamed = bool(_ABOUT_THE_CURSOR.search(answer.text))
    return (doubtful and (stale or blamed)) or (answer.ok and blamed)


def outcome_of(step: Step, answer: Answer) -> Outcome:
    at = step.at
    # Only a first page can be skipped: a refusal half-way would leave records missing.
    first = "parent" in step.values and at.place.position is None
    if first and _is_to_skip(step, answer):
        words = f"{step.values['parent']}: {verdict.quote(answer)}"
        return Outcome(at.after_listing(step.variants), skipped=step.secrets.message(words))
    try:
        judge(step, answer)
    except Failed as refusal:
        if not first:
            raise
        return _put_off(step, refusal)
    if step.job:
        return Outcome(_after_job(step, step.job, answer))
    place = _after_page(step, answer)
    asked_again = step.place.stored not in ("", NO_RECORDS)
    came_round = place is not None and place.stored and answer.likeness in place.contents
    repeated = asked_again or came_round
    if isinstance(step.listing, Parent):
        found = () if repeated else dict.fromkeys(_parents(step, step.listing, answer))
        parents = tuple(parent for parent in found if parent not in at.listed)
        listed = (*at.listed, *parents)[-REMEMBERED_PARENTS:]
        at = replace(at, parent_place=place, parents=parents, listed=listed)
        return Outcome(at if place or parents else at.after_variant(step.variants))
    following = replace(at, place=place) if place else at.after_listing(step.variants)
    return Outcome(following, 0 if repeated else answer.count)


def _is_to_skip(step: Step, answer: Answer) -> bool:
    rules = [rule for rule in step.endpoint.skip_when if answer.holds(rule)]
    if answer.records or not rules:
        return False
    # A wide rule must not take a parent that is only unavailable for one with no records.
    verdict.raise_if_throttled(answer, step.throttle_when)
    if not any(rule.status and not answer.ok for rule in rules):
        verdict.raise_if_passing(answer, (), step.retry_when)
    return True


def _put_off(step: Step, refusal: Failed) -> Outcome:
    """One locked mailbox must not keep the others from being fetched."""
    at = step.at
    if at.parents and not at.last_try and len(at.refused) < MOST_REFUSED_PARENTS:
        at = replace(at, refused=(*at.refused, at.parents[0]))
        return Outcome(at.after_listing(step.variants))
    others = len(at.parents) - 1 if at.last_try and not at.parent_place else len(at.refused)
    also = f" (and {others} more)" if others else ""
    raise Failed(f"{step.values['parent']}{also}: {refusal}")


def _after_page(step: Step, answer: Answer) -> Place | None:
    place = step.place
    try:
        following = place.after(answer, step.listing.pagination, step.base, step.secrets)
    except Astray as astray:
        if place.stored:
            raise Failed(str(astray)) from None
        # The page is kept. The next step asks again, and fails unless the link has mended.
        return replace(place, stored=answer.fingerprint)
    if place.stored and place.stored not in (NO_RECORDS, answer.fingerprint):
        raise CursorRejected("A page that was asked for again held other records.")
    return following


def _parents(step: Step, parent: Parent, answer: Answer) -> Iterator[str]:
    path = pointers.path_of(parent.value)
    for record in answer.records or ():
        yield _identifier(step, pointers.plain(pointers.pick(record, path)), parent.value)


def _identifier(step: Step, value: object, pointer: str) -> str:
    if value == "" or isinstance(value, bool) or not isinstance(value, str | int):
        raise Failed(f"The provider sent no id at {pointer}, so its records cannot be fetched.")
    return step.secrets.seal(str(value))


def _after_job(step: Step, job: Job, answer: Answer) -> Checkpoint:
    at = step.at
    if at.job is None:
        identifier = _identifier(step, answer.at(job.id), job.id)
        return replace(at, job=identifier, submitted_at=time.time())
    if not answer.meets(job.done_when):
        if time.time() - at.submitted_at > job.timeout.total_seconds():
            raise CursorRejected(f"The provider's query never ended. {verdict.quote(answer)}")
        raise NotReady(job.every.total_seconds(), "The provider is still running the query.")
    if answer.meets(job.truncated_when):
        words = "The provider cut the query's result short: collect a shorter window. "
        at = replace(at, shortfall=step.secrets.message(words + verdict.quote(answer)))
    return replace(at, ready=True)
