"""Django's PostgreSQL backend, on which a lost connection is always an `OperationalError`.

When the server has crashed, psycopg2 raises a bare `DatabaseError` with no code. Jobs and views go
by the class to tell an outage from a fault of their own.
"""

from functools import cached_property
from typing import Any

import psycopg2
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper


class _Errors(DatabaseErrorWrapper):
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        lost = kind is psycopg2.DatabaseError and error.pgcode is None
        super().__exit__(psycopg2.OperationalError if lost else kind, error, traceback)


class DatabaseWrapper(base.DatabaseWrapper):
    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def chunked_cursor(self) -> Any:
        """Closing one is a call to the server, whose errors Django leaves as psycopg2's."""
        cursor: Any = super().chunked_cursor()
        cursor.close = self.wrap_database_errors(cursor.close)  # type: ignore[operator]
        return cursor
