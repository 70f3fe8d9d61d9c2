"""Dates as a definition writes them, and the periods between two."""

import calendar
import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta

DAY = timedelta(days=1)
EARLIEST, LATEST = date(1900, 1, 1), date(2999, 12, 31)
PERIODICITIES = ("daily", "weekly", "monthly")

NAMED_DAYS: dict[str, Callable[[date], date]] = {
    "now": lambda today: today,
    "yesterday": lambda today: today - DAY,
    "previous_week_start": lambda today: today - DAY * (today.weekday() + 7),
    "previous_week_end": lambda today: today - DAY * (today.weekday() + 1),
    "previous_month_start": lambda today: (today.replace(day=1) - DAY).replace(day=1),
    "previous_month_end": lambda today: today.replace(day=1) - DAY,
}

# Year first, so never ambiguous. A spreadsheet adds the time of midnight.
_DATE = re.compile(
    r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[t ]00:00(?::00(?:\.0+)?)?z?)?", re.ASCII
)


def read_day(written: object, today: date) -> date:
    text = str(written).strip().lower()
    if text in NAMED_DAYS:
        return NAMED_DAYS[text](today)
    if not (match := _DATE.fullmatch(text)):
        raise ValueError(
            f"{written} is not a date. Write YYYY-MM-DD, or one of {', '.join(NAMED_DAYS)}, "
            "first_transaction_date and {params.NAME}."
        )
    try:
        day = date(*(int(part) for part in match.groups() if part))
    except ValueError:
        raise ValueError(f"{written} is not a day of the calendar. Write YYYY-MM-DD.") from None
    if not EARLIEST <= day <= LATEST:
        raise ValueError(f"{written} is not between the years {EARLIEST.year} and {LATEST.year}.")
    return day


def periods(first: date, last: date, periodicity: str | None) -> Iterator[tuple[date, date]]:
    """Cut to the range, with both ends included. With no periodicity, the range itself."""
    while first <= last:
        match periodicity:
            case "daily":
                end = first
            case "weekly":
                end = first + DAY * (6 - first.weekday())
            case "monthly":
                end = first.replace(day=calendar.monthrange(first.year, first.month)[1])
            case _:
                end = last
        yield first, min(end, last)
        first = end + DAY


def count(first: date, last: date, periodicity: str | None) -> int:
    """How many `periods` there are, without making them."""
    days = (last - first).days
    return 1 + {
        "daily": days,
        "weekly": (days + first.weekday()) // 7,
        "monthly": (last.year - first.year) * 12 + last.month - first.month,
    }.get(periodicity or "", 0)
