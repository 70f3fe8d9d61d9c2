"""Keeps Django on psycopg2.

Left alone, Django takes psycopg 3 wherever it can import it. A package that a workflow's task
brings along would then change the driver under all of Bailee.
"""

import sys
from importlib import import_module


def choose() -> None:
    """Call it before Django's database backend is first imported."""
    if "django.db.backends.postgresql.psycopg_any" in sys.modules:  # chosen, as under mypy
        return
    other = sys.modules.get("psycopg")
    sys.modules["psycopg"] = None  # type: ignore[assignment]
    try:
        import_module("django.db.backends.postgresql.base")
    finally:
        del sys.modules["psycopg"]
        if other:
            sys.modules["psycopg"] = other
