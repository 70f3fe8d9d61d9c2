"""Writes a database cursor's rows as JSON records, losing nothing."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import msgspec

from reports.formats import faults
from reports.formats.columns import Column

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
    columns: Sequence[Column], names: Sequence[str], rows: Sequence[Sequence[Any]], page: int
) -> list[bytes]:
    for name, count in Counter(names).items():
        if count > 1:
            raise faults.invalid("the query gives it twice; rename one with AS", page, column=name)
    for column in columns:
        if column.path and column.path[0] not in names:
            raise faults.invalid(f'the query gives no "{column.path[0]}"', page, column=column.name)
    by_column = [
        values if set(map(type, values)) <= PLAIN else map(_exact, values)
        for values in zip(*rows, strict=True)
    ]
    return [encode(dict(zip(names, row, strict=True))) for row in zip(*by_column, strict=True)]
