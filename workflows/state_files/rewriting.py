"""Finds the files that the database has moved on from, and writes them again."""

import logging
import shutil
import time
from functools import partial
from typing import IO

from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from workflows.models import StateFile
from workflows.models.loading import RUNS, WORKERS
from workflows.state_files import contents, folder, pausing

logger = logging.getLogger(__name__)

LONGEST_ROUND = 5  # seconds of rewriting, before it looks for new files again
BATCH = 2000  # rows at a time

# Each takes the changes that no round has heard of. None waits for a row that is being changed.
_NEWS = """
    WITH tallies AS (
        UPDATE workflows_tally SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_tally WHERE unwritten
            LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING worker_id AS id
    ), workers AS (
        UPDATE workflows_worker SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_worker WHERE unwritten
            LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id
    ), runs AS (
        UPDATE workflows_run SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_run WHERE unwritten
            LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id, file_name
    )
    SELECT id, file_name, NULL, NULL FROM runs
    UNION ALL
    SELECT run.id, run.file_name, worker.id, worker."order"
    FROM workflows_worker AS worker JOIN workflows_run AS run ON run.id = worker.run_id
    WHERE worker.id = ANY(ARRAY(TABLE tallies UNION TABLE workers))
"""


def note_news() -> None:
    while _note_batch() >= BATCH:
        pass


@transaction.atomic
def _note_batch() -> int:
    with connection.cursor() as cursor:
        cursor.execute(_NEWS, {"most": BATCH})
        news = cursor.fetchall()
    due = {}
    for run_id, name, worker_id, order in news:
        due[contents.manager_path(name)] = (run_id, None)
        if worker_id:
            due[contents.worker_path(name, order)] = (run_id, worker_id)
        else:
            due[contents.GLOBAL] = (None, None)
    StateFile.objects.bulk_create(
        (StateFile(path=path, run_id=ids[0], worker_id=ids[1]) for path, ids in due.items()),
        update_conflicts=True,
        unique_fields=["path"],
        update_fields=["is_due", "worker", "run"],
    )
    return len(news)


def rewrite_due() -> None:
    """The global file comes last, so that a run listed as done has its other files in step."""
    rested = Q(not_before=None) | Q(not_before__lte=timezone.now())
    due = StateFile.objects.filter(rested, is_due=True)
    deadline = time.monotonic() + LONGEST_ROUND
    batch = list(due.exclude(run=None).order_by("-pk")[:BATCH])  # the newest runs first
    for owned in sorted(batch, key=lambda owned: owned.worker_id is None):
        if time.monotonic() > deadline and owned.worker_id:
            continue
        _rewrite(owned)
    for overall in due.filter(path=contents.GLOBAL):
        _rewrite(overall)


def _rewrite(owned: StateFile) -> None:
    path = folder.root() / owned.path
    try:
        if folder.is_edited(owned):
            if not folder.is_settled(path):
                return
            (folder.set_aside if owned.run_id else pausing.obey)(owned)
        if folder.rewrite(owned, partial(_write, owned)) and not owned.run_id:
            (folder.root() / ".copy").replace(pausing.last_written())
    except OSError as error:  # it stays due
        logger.warning("%s could not be written: %s", path, error)


def _write(owned: StateFile, file: IO[bytes]) -> None:
    if not owned.run_id:
        contents.write_global(file)
        file.flush()
        shutil.copyfile(file.name, folder.root() / ".copy")
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")  # one moment, throughout
        run = RUNS.get(owned.run_id)
        if owned.worker_id:
            contents.write_worker(file, run, WORKERS.get(owned.worker_id))
        else:
            contents.write_manager(file, run)
