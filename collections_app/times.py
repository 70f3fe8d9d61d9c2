"""How times are spelt: in signed records, and for a reader."""

from datetime import UTC, datetime
from typing import overload

from reports.params import spell


@overload
def rfc3339(moment: datetime) -> str: ...
@overload
def rfc3339(moment: datetime | None) -> str | None: ...
def rfc3339(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z") if moment else None


def window_in_words(since: datetime | None, until: datetime) -> str:
    return f"from {spell(since)} to {spell(until)}" if since else f"up to {spell(until)}"
