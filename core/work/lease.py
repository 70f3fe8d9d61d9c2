"""A job's hold on its row of work.

Every write of a job shares a transaction with `confirm`, `release` or `finish`. They raise
`LeaseLost` if the row has changed hands, which undoes the write. Lock the subject before the call.
"""

import faulthandler
import sys
import threading
import time
from datetime import timedelta
from typing import Any, Self
from uuid import UUID, uuid4

from django.conf import settings
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from core.models import Work
from core.statements import Statement
from core.work import queues

TURN_SECONDS = 2  # how long a job runs before it gives way to waiting work
GRACE_SECONDS = 5  # after its deadline, before the process is ended

stopping = threading.Event()  # this process has been told to shut down

_DROP = Statement("DELETE FROM core_work WHERE kind = $1 AND subject = $2")
_RENAME = Statement("UPDATE core_work SET subject = $1 WHERE id = $2 AND token = $3 RETURNING id")


class LeaseLost(Exception):
    """The work was cancelled or handed to another job."""


class Lease:
    def __init__(self, work: Work) -> None:
        self.id, self.token, self.kind, self.subject = work.id, work.token, work.kind, work.subject
        self.attempts, self.lost_leases = work.attempts, work.lost_leases
        self.lost = threading.Event()  # set within half a second, by the heartbeat
        self.others_waiting = False
        self.began = self.deadline = time.monotonic()

    @classmethod
    def claim(cls, work_id: UUID | str) -> Self | None:
        """None if the work is done, held or not yet due: a second job for it is harmless."""
        claimed = Work.objects.raw(
            """
            UPDATE core_work SET token = %s, lease_until = clock_timestamp() + %s
            WHERE id = %s AND token IS NULL AND not_before <= clock_timestamp() RETURNING *
            """,
            [uuid4(), timedelta(seconds=settings.LEASE_SECONDS), work_id],
        )
        return next((cls(work) for work in claimed), None)

    @property
    def whole(self) -> str:
        """What this work is about, if its subject is that of one part: SUBJECT:PART."""
        return self.subject.partition(":")[0]

    @property
    def should_give_way(self) -> bool:
        """A job that loops asks this on each turn, and if so calls `release`."""
        long_enough = time.monotonic() - self.began > TURN_SECONDS
        return stopping.is_set() or self.lost.is_set() or (long_enough and self.others_waiting)

    def extend(self, seconds: float) -> None:
        """Move the deadline to `seconds` from now. Past it, the job is taken to hang."""
        self.deadline = time.monotonic() + seconds
        # This watchdog needs no GIL, and no `except` can stop it.
        assert sys.__stderr__
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=sys.__stderr__)

    def keep_going(self, seconds: float) -> None:
        """For each turn of a quick loop: stop if the lease is lost, or allow `seconds` more."""
        if self.lost.is_set():
            raise LeaseLost
        if self.deadline < time.monotonic() + seconds - 1:  # `extend` starts a thread
            self.extend(seconds)

    def confirm(self, *, progress: bool = False) -> None:
        """With `progress`, earlier failures and lost leases are forgiven."""
        until = Now() + timedelta(seconds=settings.LEASE_SECONDS)
        self._update(lease_until=until, **({"attempts": 0, "lost_leases": 0} if progress else {}))
        if progress:
            self.attempts = self.lost_leases = 0

    def release(self, *, delay: float = 0, error: str = "", failed: bool = False) -> None:
        """Put the work back, due after `delay` seconds. Only `failed` spends an attempt."""
        self._update(
            token=None,
            lease_until=None,
            not_before=Now() + timedelta(seconds=max(delay, 0)),
            attempts=F("attempts") + int(failed),
            last_error=error,
        )
        queues.dispatch(self.id, self.kind, delay=delay)

    def move_on(self, subject: str) -> None:
        """Finish, and hold the same kind of work for `subject` with no trip through the queue."""
        _DROP(self.kind, subject)
        if not _RENAME(subject, self.id, self.token):
            raise LeaseLost
        self.subject = subject

    def finish(self) -> None:
        if not self.row.delete()[0]:
            raise LeaseLost

    @property
    def row(self) -> QuerySet[Work]:
        return Work.objects.filter(id=self.id, token=self.token)

    def _update(self, **values: Any) -> None:
        if not self.row.update(**values):
            raise LeaseLost
