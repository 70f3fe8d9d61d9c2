"""How the workers of some runs stand, in three queries however many items they have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Count

from workflows.models import Item, Run, Waiting, Worker
from workflows.services import items


@dataclass
class Standing:
    id: UUID
    run_id: UUID
    order: int
    name: str
    status: str
    size: int
    error: str
    is_stale: bool
    counts: items.Counts = field(init=False)
    approvals: int = field(init=False)  # items that wait for one


def of_runs(runs: Sequence[Run]) -> dict[UUID, list[Standing]]:
    columns = [name for name, one in Standing.__dataclass_fields__.items() if one.init]
    workers = [Standing(*row) for row in Worker.objects.filter(run__in=runs).values_list(*columns)]
    asking = Item.objects.filter(waiting=Waiting.APPROVAL, run__in=runs)
    approvals = dict(asking.values_list("worker").annotate(Count("pk")))
    found = defaultdict(list)
    for worker, counts in zip(workers, items.counts(workers), strict=True):
        worker.counts, worker.approvals = counts, approvals.get(worker.id, 0)
        found[worker.run_id].append(worker)
    return found


def of_run(run: Run) -> list[Standing]:
    return of_runs([run])[run.pk]
