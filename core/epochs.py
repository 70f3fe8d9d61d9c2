"""Times that are given as a count since 1970."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment_of(count: int | Decimal) -> datetime | None:
    """From seconds, ms, µs or ns, which cannot be confused from 1973 to the year 5000."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= count / per_second < 10**11:
            return EPOCH + timedelta(microseconds=int(count * 10**6 // per_second))
    return None
