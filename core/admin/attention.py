"""The lists on the admin's home page. Each app says which of its things belong in which."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

from django.db.models import QuerySet

from core.admin.base import url_of
from core.models import Entity, Owned

MOST_SHOWN = 5  # of one kind of thing in one list

T = TypeVar("T", bound=Owned)


class Need(StrEnum):
    REVIEW = "To review or approve"
    FAILED = "Failed"
    STUCK = "Stuck"
    THROTTLED = "Throttled"
    RUNNING = "Running"
    WAITING = "Paused, or with a customer"


@dataclass(frozen=True)
class Matter:
    subject: Entity
    url: str
    why: str
    since: datetime

    @property
    def kind(self) -> str:
        return str(self.subject._meta.verbose_name)


@dataclass(frozen=True)
class Matters:
    need: Need
    shown: list[Matter]
    total: int
    noun: str
    list_url: str


def matters(
    need: Need,
    rows: QuerySet[T, Any],
    describe: Callable[[T], tuple[str, datetime]],
    *,
    list_url: str,
) -> Matters:
    """The first of `rows`. `describe` says why one is here, and since when."""
    first = list(rows.select_related("organization")[:MOST_SHOWN])
    total = rows.count() if len(first) == MOST_SHOWN else len(first)
    shown = [Matter(row, url_of(row), *describe(row)) for row in first]
    return Matters(need, shown, total, str(rows.model._meta.verbose_name_plural), list_url)
