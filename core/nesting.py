"""A record that was only just shallow enough to be fetched is read later from a deeper stack."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def room_to_nest() -> Iterator[None]:
    """For a job only, since the limit is the whole process's."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(usual + 200)
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)
