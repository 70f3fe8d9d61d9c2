"""Writes a database cursor's rows as JSON records, losing nothing."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import msgspec

from reports.formats import Column
from reports.sources.base import Unreadable

PLAIN = {NoneType, str, int, bool, msgspec.Raw}
encode = msgspec.json.Encoder(enc_hook=str).encode


def _exact(value: object) -> object:
    """msgspec would write NaN as null, bytes as Base64 and a small decimal with an exponent."""
    match value:
        case float() if not math.isfinite(value):
            return str(Decimal(value))
        case Decimal():
            return msgspec.Raw(f"{value:f}".encode()) if value.is_finite() else str(value)
        case bytes() | memoryview():
            return "\\x" + value.hex()
        case list() | tuple():
            return [_exact(item) for item in value]
        case dict():
            return {key: _exact(item) for key, item in value.items()}
    return value


def to_records(
    columns: Sequence[Column], names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> list[bytes]:
    """Have the driver give JSON values as `msgspec.Raw`, or it rounds the numbers inside them."""
    for name, count in Counter(names).items():
        if count > 1:
            raise Unreadable(f'The query gives the column "{name}" twice. Rename one with AS.')
    for column in columns:
        if column.path and column.path[0] not in names:
            raise Unreadable(
                f'The query gives no "{column.path[0]}", for the column "{column.name}".'
            )
    by_column = [
        values if set(map(type, values)) <= PLAIN else map(_exact, values)
        for values in zip(*rows, strict=True)
    ]
    return [encode(dict(zip(names, row, strict=True))) for row in zip(*by_column, strict=True)]
