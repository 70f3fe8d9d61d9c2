"""An approval's question is put in the commit that makes it next, so it can be answered at once."""

import json

from django.db import transaction
from django.utils import timezone

from core import definitions, work
from core.errors import Invalid
from workflows import kinds
from workflows.definition.spec import APPROVAL
from workflows.models import Run, Waiting, Worker
from workflows.services import items, waiting
from workflows.tasks.endings import Skip
from workflows.tasks.filling import Filler
from workflows.tasks.registry import TASKS


def ask(run: Run, worker: Worker, free_lanes: list[int]) -> None:
    """Under the run's lock, have the next items wait in these lanes."""
    filler = Filler(run, worker)
    for lane in free_lanes:
        try:
            _ask(run, worker, lane, filler)
        except (ValueError, Invalid, Skip):  # its options: a lane tries them, and records why not
            work.wake(kinds.LANE, kinds.lane_of(worker.pk, lane))
            return


@transaction.atomic
def _ask(run: Run, worker: Worker, lane: int, filler: Filler) -> None:
    if not (item := items.step(worker, lane, None, claim_from=worker.positions.start)):
        return
    if (options := filler.options_for(item)) and (shape := TASKS[APPROVAL].options):
        definitions.validate(shape, json.loads(options), worker.spec)
    if due_at := waiting.begin(run, worker, item, Waiting.APPROVAL, options=options):
        seconds = (due_at - timezone.now()).total_seconds()
        work.add(kinds.LANE, kinds.lane_of(worker.pk, lane), delay=seconds)
