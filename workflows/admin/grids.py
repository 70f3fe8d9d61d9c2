"""What a run's page shows of its items. The page costs the same however many there are."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from core.admin.base import url_of
from workflows.models import Item, Run, Status
from workflows.models.run import POSITIONS
from workflows.standing import Standing
from workflows.templatetags.workflows import in_words

CELLS_OF_A_WORKER, CELLS_OF_A_PAGE, FEWEST_CELLS = 200, 2000, 5
LISTED = 5  # of a worker's failed items, and of those in progress

_WINDOWS = """
    SELECT item.worker_id, item.id, item.key, item.status, item.waiting, left(item.error, 300),
        item.subject
    FROM unnest(%s::bigint[], %s::bigint[]) AS windows (first, stop), LATERAL (
        SELECT * FROM workflows_item
        WHERE run_id = %s AND position >= first AND position < stop {condition}
        ORDER BY position LIMIT %s
    ) AS item ORDER BY item.position
"""


class Cell(NamedTuple):
    id: UUID
    key: str
    status: str
    waiting: str
    error: str
    subject: UUID | None


@dataclass
class Panel:
    """One worker on its run's page."""

    worker: Standing
    grid: SafeString
    first_shown: int  # counted from 1
    last_shown: int
    failed: list[Cell]
    held: list[Cell]

    @property
    def tally(self) -> list[tuple[str, str, int]]:
        counts = self.worker.counts
        return [
            (status, label, counts[status]) for status, label in Status.choices if counts[status]
        ]

    @property
    def unlisted_failures(self) -> int:
        return max(self.worker.counts[Status.ERROR] - len(self.failed), 0)


def panels(run: Run, workers: list[Standing]) -> list[Panel]:
    """A large worker's grid is a window that moves along with its lanes."""
    most = max(min(CELLS_OF_A_WORKER, CELLS_OF_A_PAGE // len(workers)), FEWEST_CELLS)
    offsets = []
    for worker in workers:
        reached = worker.size - worker.counts[Status.TO_DO]
        offsets.append(reached // most * most if reached < worker.size else 0)
    cells = _windows(run, workers, offsets, most, "")
    failed, held = (
        _windows(run, workers, [0] * len(workers), LISTED, f"AND status = '{status}'")
        for status in (Status.ERROR, Status.IN_PROGRESS)
    )
    base = item_pages(run)
    return [
        Panel(
            worker,
            grid(base, cells[worker.id]),
            offset + 1,
            offset + len(cells[worker.id]),
            failed[worker.id],
            held[worker.id],
        )
        for worker, offset in zip(workers, offsets, strict=True)
    ]


def grid(base: str, cells: Iterable[Cell | Item]) -> SafeString:
    """Out of the tab order, since the lists beside it lead to the same pages."""
    return format_html_join(
        "",
        '<a class="w-{0}" href="{1}{2}/" tabindex="-1" title="{3}: {4}" aria-label="{3}: {4}"></a>',
        (
            ("waiting" if cell.waiting else cell.status, base, cell.id, cell.key, in_words(cell))
            for cell in cells
        ),
    )


def item_pages(run: Run) -> str:
    """An item's page is this, followed by its id."""
    return url_of(run).removesuffix("change/") + "items/"


def _windows(
    run: Run, workers: list[Standing], offsets: list[int], most: int, condition: str
) -> dict[UUID, list[Cell]]:
    starts = [worker.order * POSITIONS for worker in workers]
    firsts = [start + offset for start, offset in zip(starts, offsets, strict=True)]
    stops = [start + POSITIONS for start in starts] if condition else [n + most for n in firsts]
    found: dict[UUID, list[Cell]] = defaultdict(list)
    with connection.cursor() as cursor:
        values: list[Any] = [firsts, stops, run.pk, most]
        cursor.execute(_WINDOWS.format(condition=condition), values)
        for worker_id, *cell in cursor.fetchall():
            found[worker_id].append(Cell(*cell))
    return found
