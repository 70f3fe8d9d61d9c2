"""Cuts a window into slices."""

from datetime import datetime, timedelta
from itertools import pairwise

MOST_SLICES = 10_000  # in one collection

Window = tuple[datetime | None, datetime]


def cut(
    since: datetime | None, until: datetime, *, length: timedelta | None, most: int
) -> list[Window]:
    """Oldest first. Past `most` slices, all that is older becomes one."""
    if since is None or length is None or since >= until:
        return [(since, until)]
    count = -((since - until) // length)
    inner = [since + length * number for number in range(max(1, count - most + 1), count)]
    return list(pairwise([since, *inner, until]))
