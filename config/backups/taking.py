"""Copies an installation while it runs.

The database is copied as it was at one moment. Files are written before their rows and never
changed, and none is deleted until the backup ends, so all that this moment names can be copied.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Value

from collections_app.models import Collection, Page
from config.backups import postgres
from config.backups.folder import (
    DATABASE,
    FILES,
    KEYS,
    STATES,
    SUMS,
    copy,
    line,
    sha256_of,
    side_by_side,
)
from core import storage
from core.errors import Refusal
from reports.models import Chunk, Report, Status
from workflows.models import File


@dataclass
class Taken:
    files: int = 0
    size: int = 0
    faults: list[str] = field(default_factory=list)  # the installation's own, copied as found


def take(folder: Path) -> Taken:
    postgres.program("pg_dump")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(path.name != "lost+found" for path in folder.iterdir()):
        raise Refusal(f"{folder} is not empty. Give each backup a new folder.")
    target, taken = storage.DurableFiles(folder), Taken()
    with (
        _nothing_deleted(),
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder) as named,
        target.open(f"{SUMS}.unfinished", "wb") as sums,
    ):
        moment = _dump(target, named)
        for stored in chain(
            _named_files(target, named, taken.faults),
            _other_files(target, moment),
            _local_files(target, KEYS, settings.KEYS_DIR.glob("*"), settings.KEYS_DIR),
            _local_files(target, STATES, (states := settings.HOME / STATES).rglob("*"), states),
        ):
            sums.write(line(stored.name, stored.sha256))
            taken.files, taken.size = taken.files + 1, taken.size + stored.size
        sums.write(line(DATABASE, sha256_of(folder / DATABASE)))
        taken.size += (folder / DATABASE).stat().st_size
    (folder / f"{SUMS}.unfinished").rename(folder / SUMS)
    storage.sync_folder(folder)
    return taken


def needed_files() -> Iterator[tuple[str, str]]:
    """The name, and the hash if it is known, of each file that the database counts on."""
    kept = Collection.objects.filter(purged_at=None)
    for rows in (
        Page.objects.filter(endpoint__collection__in=kept).values_list("file", "sha256"),
        kept.exclude(package_file="").values_list("package_file", "package_sha256"),
        Report.objects.filter(file_kept=True).values_list("file_path", "sha256"),
        Chunk.objects.filter(report__status=Status.RUNNING).values_list("file_path", Value("")),
        File.objects.values_list("stored_name", "sha256"),
    ):
        yield from rows.iterator()


@contextmanager
def _nothing_deleted() -> Iterator[None]:
    """The lock goes with our connection, so a backup that is killed holds nothing up."""
    with connection.cursor() as cursor:
        cursor.execute("SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = 0")
        cursor.execute("SELECT pg_advisory_lock(%s)", [storage.BACKUP_LOCK])
    try:
        yield
        with connection.cursor() as cursor:  # fails if the lock was lost on the way
            cursor.execute("SELECT pg_advisory_unlock(%s)", [storage.BACKUP_LOCK])
    finally:
        connection.close()


@transaction.atomic
def _dump(target: storage.DurableFiles, named: IO[str]) -> datetime:
    """Lists the needed files as of the same moment, which is then let go: it holds up vacuum."""
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT pg_export_snapshot(), now()")
        snapshot, moment = cursor.fetchone()
    with target.open(DATABASE, "wb") as file:
        postgres.dump(file, snapshot=snapshot)
    named.writelines(f"{sha256} {name}\n" for name, sha256 in needed_files())
    named.seek(0)
    assert isinstance(moment, datetime)
    return moment


def _named_files(
    target: storage.DurableFiles, named: Iterable[str], faults: list[str]
) -> Iterator[storage.Stored]:
    def checked_copy(entry: str) -> storage.Stored | None:
        sha256, _, name = entry.rstrip("\n").partition(" ")
        try:
            stored = copy(storage.open_file(name), target, FILES + name)
        except FileNotFoundError:
            faults.append(f"{name} is missing from storage.")
            return None
        if sha256 not in ("", stored.sha256):
            faults.append(f"{name} has changed since it was stored.")
        return stored

    return filter(None, side_by_side(checked_copy, named))


def _other_files(target: storage.DurableFiles, moment: datetime) -> Iterator[storage.Stored]:
    """Such as those in quarantine. A newer one would be beyond the copy's sweeps and purges."""

    def copy_if_older(name: str) -> storage.Stored | None:
        with suppress(FileNotFoundError):  # its writer gave up on it
            if not target.exists(FILES + name) and storage.modified(name) < moment:
                return copy(storage.open_file(name), target, FILES + name)
        return None

    return filter(None, side_by_side(copy_if_older, storage.walk("")))


def _local_files(
    target: storage.DurableFiles, prefix: str, paths: Iterable[Path], root: Path
) -> Iterator[storage.Stored]:
    """Listed only now, after the database: a key may have been added meanwhile."""
    for path in paths:
        with suppress(FileNotFoundError):
            if path.is_file() and path.name.isprintable():
                yield copy(path.open("rb"), target, f"{prefix}{path.relative_to(root)}")
