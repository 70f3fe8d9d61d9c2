from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from msgspec import Raw

from reports.formats import render_records
from reports.sources import Unreadable
from reports.sources.tuples import to_records
from tests.reports.formats.files import join, kept, read_csv, typed

VALUES = [
    (Decimal("-0.10"), "-0.10"),
    (Decimal("0.00000001"), "0.00000001"),
    (Decimal("NaN"), "NaN"),
    (float("inf"), "Infinity"),
    (0.1, "0.1"),
    (2**64 + 1, "18446744073709551617"),
    (date(2026, 1, 31), "2026-01-31"),
    (datetime.fromisoformat("2026-01-31T09:30:00+02:00"), "2026-01-31T09:30:00+02:00"),
    (timedelta(days=1, seconds=5), "P1DT5S"),
    (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (memoryview(b"\x00\xff"), r"\x00ff"),
    ([Decimal("1.50"), float("nan"), None], '[1.50,"NaN",null]'),
    (Raw('{"a":\n 1.10}'), '{"a":1.10}'),
    (None, ""),
]


def test_database_values_are_written_exactly():
    part = render_records(
        "csv", [], to_records([], ["v"], [(value,) for value, _ in VALUES]), page=1
    )
    assert read_csv(join("csv", [kept(part)])) == [["v"], *([text] for _, text in VALUES)]


def test_a_query_must_give_each_column_once():
    with pytest.raises(Unreadable, match='gives the column "id" twice'):
        to_records([], ["id", "id"], [(1, 2)])
    with pytest.raises(Unreadable, match='gives no "total"'):
        to_records(typed(total="integer"), ["sum"], [(1,)])
