"""A run's lock. Lanes share it while they record items; every other change holds it alone.

It is an advisory lock because PostgreSQL grants those in turn. A shared lock on the row would let
busy lanes keep a pause waiting for ever.
"""

from uuid import UUID

from django.db import connection

from workflows.models import Run


def key_of(run_id: UUID) -> int:
    return int.from_bytes(run_id.bytes[-8:], signed=True)


def lock(run_id: UUID) -> Run:
    """A fresh copy of the run, which nothing else changes until the transaction ends."""
    assert connection.in_atomic_block
    statements = "SELECT pg_advisory_xact_lock(%s); SELECT * FROM workflows_run WHERE id = %s"
    return Run.objects.raw(statements, [key_of(run_id), run_id])[0]


def share(run_id: UUID) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock_shared(%s)", [key_of(run_id)])
