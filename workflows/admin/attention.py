"""Which runs need an analyst, and why."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from core import access
from core.admin.attention import MOST_SHOWN, Matter, Matters, Need, matters
from core.admin.base import url_of
from core.models import User
from workflows import standing
from workflows.models import FileProblem, Item, Run, RunStatus, Status, Waiting
from workflows.models.statuses import FINISHED


def conditions() -> dict[Need, Q]:
    """No run meets two."""
    asks = Q(pk__in=Item.objects.filter(waiting=Waiting.APPROVAL).values("run"))
    return {
        Need.REVIEW: asks,
        Need.FAILED: Q(status=RunStatus.ERROR),
        Need.RUNNING: Q(status__in=[RunStatus.TO_DO, RunStatus.IN_PROGRESS]) & ~asks,
        Need.WAITING: Q(status=RunStatus.PAUSED) & ~asks,
    }


class NeedFilter(admin.SimpleListFilter):
    title = parameter_name = "need"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(need.name.lower(), need.partition(",")[0]) for need in conditions()]

    def queryset(self, request: HttpRequest, rows: QuerySet[Run]) -> QuerySet[Run]:
        chosen = {need.name.lower(): rule for need, rule in conditions().items()}
        return rows.filter(chosen.get(self.value() or "", Q()))


def of(user: User) -> Iterator[Matters]:
    listing = reverse("admin:workflows_run_changelist")
    for need, condition in conditions().items():
        order = "-created_at" if need == Need.FAILED else "created_at"
        rows = access.visible(Run, user).filter(condition).order_by(order)
        yield matters(need, rows, _describe, list_url=f"{listing}?need={need.name.lower()}")
    if user.role in FileProblem.readers:
        yield _file_problems()


def progress_of(run: Run, workers: list[standing.Standing]) -> str:
    """In a sentence or two."""
    failed = [one for one in workers if one.status == Status.ERROR or one.counts[Status.ERROR]]
    words = [
        f"{one.name}: {one.error or f'{one.counts[Status.ERROR]:,} of {one.size:,} failed.'}"
        for one in failed[:3]
    ]
    at = next((one for one in workers if one.status not in FINISHED), None)
    if asking := next((one for one in workers if one.approvals), None):
        words.insert(0, f"{asking.name} is waiting for approval.")
    elif run.status == RunStatus.TO_DO:
        words.insert(0, "It is waiting for its turn.")
    elif at and not run.finished_at:
        left = at.counts[Status.TO_DO] + at.counts[Status.IN_PROGRESS]
        words.insert(0, f"{at.name}: {at.size - left:,} of {at.size:,} finished.")
    return " ".join(words)


def _describe(run: Run) -> tuple[str, datetime]:
    return progress_of(run, standing.of_run(run))[:300], run.finished_at or run.created_at


def _file_problems() -> Matters:
    problems = FileProblem.objects.order_by("-created_at")
    shown = [
        Matter(one, url_of(one), one.cause[:200], one.created_at) for one in problems[:MOST_SHOWN]
    ]
    listing = reverse("admin:workflows_fileproblem_changelist")
    return Matters(Need.FAILED, shown, problems.count(), "state file problems", listing)
