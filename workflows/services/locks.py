"""A run's lock. Lanes share it while they record items; every other change holds it alone.

It is an advisory lock because PostgreSQL grants those in turn. A shared lock on the row would let
busy lanes keep a pause waiting for ever.
"""

from uuid import UUID

from django.db import connection

from core.statements import Statement
from workflows.models import Run
from workflows.models.loading import RUNS

_LOCK = Statement("SELECT pg_advisory_xact_lock($1)")
_SHARE = Statement("SELECT pg_advisory_xact_lock_shared($1)")


def key_of(run_id: UUID) -> int:
    return int.from_bytes(run_id.bytes[-8:], signed=True)


def lock(run_id: UUID) -> Run:
    """A fresh copy of the run, which nothing else changes until the transaction ends."""
    assert connection.in_atomic_block
    _LOCK(key_of(run_id))
    return RUNS.get(run_id)


def share(run_id: UUID) -> None:
    _SHARE(key_of(run_id))
