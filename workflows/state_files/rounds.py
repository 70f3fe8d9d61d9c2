"""The manager's round of the folder: obey, adopt, then rewrite what has changed."""

import logging
import shutil
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import IO

from django.conf import settings
from django.db import close_old_connections, connection, transaction
from django.db.models import Q
from django.utils import timezone

from core import broker
from workflows.models import Run, StateFile, Worker
from workflows.state_files import contents, folder, pausing
from workflows.state_files.adoption import Adopter

logger = logging.getLogger(__name__)

LOCK = int.from_bytes(b"states")  # an advisory lock in PostgreSQL
KEEPER = "bailee:states-keeper"
PATROLLED = 500  # files that a round looks at for edits, besides those that it rewrites
LONGEST_ROUND = 5  # seconds of rewriting, before it looks for new files again

# Each takes the changes that no round has heard of. None waits for a row that is being changed.
_NEWS = """
    WITH tallies AS (
        UPDATE workflows_tally SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_tally WHERE unwritten FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING worker_id AS id
    ), workers AS (
        UPDATE workflows_worker SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_worker WHERE unwritten FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id
    ), runs AS (
        UPDATE workflows_run SET unwritten = false WHERE id IN (
            SELECT id FROM workflows_run WHERE unwritten FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id, file_name
    )
    SELECT id, file_name, NULL, NULL FROM runs
    UNION ALL
    SELECT run.id, run.file_name, worker.id, worker."order"
    FROM workflows_worker AS worker JOIN workflows_run AS run ON run.id = worker.run_id
    WHERE worker.id = ANY(ARRAY(TABLE tallies UNION TABLE workers))
"""


class Keeper:
    def __init__(self) -> None:
        self._adopter = Adopter()
        self._patrolled_to = 0

    def make_round(self) -> None:
        with _alone() as is_ours:
            if not is_ours:
                return
            is_new = not pausing.last_written().exists()
            folder.make()
            overall, _ = StateFile.objects.get_or_create(path=contents.GLOBAL)
            if is_new:  # as after a restore
                StateFile.objects.update(is_due=True, not_before=None)
            self._patrol(overall)
            self._adopter.adopt_new()
            _note_news()
            _rewrite_due()

    def _patrol(self, overall: StateFile) -> None:
        """Look for files that were edited or removed: the global one, and the rest in turn."""
        further = StateFile.objects.filter(pk__gt=self._patrolled_to).order_by("pk")
        some = list(further.values_list("pk", "path", "stamp")[:PATROLLED])
        self._patrolled_to = some[-1][0] if len(some) == PATROLLED else 0
        root = folder.root()
        some.append((overall.pk, overall.path, overall.stamp))
        if changed := [pk for pk, path, stamp in some if folder.stamp_of(root / path) != stamp]:
            StateFile.objects.filter(pk__in=changed).update(is_due=True, not_before=None)


_keeper, _thread = Keeper(), ThreadPoolExecutor(1, "state-files")
_round: list[Future[None]] = []


def keep_state_files() -> None:
    """The tick's duty. A round has a thread of its own, so that a large file delays nothing."""
    if not _round:
        _round.append(_thread.submit(_make_round))
    if wait(_round, timeout=0.05).done:
        _round.pop().result()


def _make_round() -> None:
    close_old_connections()
    _keeper.make_round()


@contextmanager
def _alone() -> Iterator[bool]:
    """One round at a time and, where ticks have separate homes, in the same home while it lives."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [LOCK])
        if not cursor.fetchone()[0]:
            yield False
            return
        try:
            yield _is_keeper()
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [LOCK])


def _is_keeper() -> bool:
    here = f"{socket.gethostname()}:{settings.HOME}".encode()
    with broker.best_effort():
        if broker.client().get(KEEPER) not in (None, here):
            return False
        broker.client().set(KEEPER, here, ex=round(3 * settings.TICK_SECONDS + 2 * LONGEST_ROUND))
    return True


@transaction.atomic
def _note_news() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_NEWS)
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
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["path"],
        update_fields=["is_due", "worker", "run"],
    )


def _rewrite_due() -> None:
    """The global file comes last, so that a run listed as done has its other files in step."""
    rested = Q(not_before=None) | Q(not_before__lte=timezone.now())
    due = StateFile.objects.filter(rested, is_due=True)
    deadline = time.monotonic() + LONGEST_ROUND
    batch = list(due.exclude(run=None).order_by("-pk")[:2000])  # the newest runs first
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
        run = Run.objects.select_related("organization").get(pk=owned.run_id)
        if owned.worker_id:
            contents.write_worker(file, run, Worker.objects.get(pk=owned.worker_id))
        else:
            contents.write_manager(file, run)
