"""Puts a backup into an installation that holds nothing yet."""

from pathlib import Path

from django.conf import settings
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection

from config.backups import postgres
from config.backups.folder import DATABASE, FILES, KEYS, SUMS, copy, listed, sha256_of, side_by_side
from core import storage
from core.errors import Refusal
from core.roles import SYSTEM
from workflows.services import schedules

LAST_KEY = "session.key"  # no process starts without it, so none starts on half a restore


def restore(folder: Path) -> None:
    """Everything is checked before anything is written."""
    postgres.program("pg_restore")
    _check_empty()
    check(folder)
    keys = _missing_keys(folder)

    def put_back(name: str) -> None:
        copy((folder / name).open("rb"), default_storage, name.removeprefix(FILES))

    def put_key(name: str) -> None:
        copy((folder / KEYS / name).open("rb"), storage.DurableFiles(settings.KEYS_DIR), name)

    for _ in side_by_side(put_back, (name for name, _ in listed(folder) if name.startswith(FILES))):
        pass
    for name in keys - {LAST_KEY}:
        put_key(name)
    with (folder / DATABASE).open("rb") as dump:
        postgres.load(dump)
    call_command("migrate", verbosity=0)
    schedules.turn_all_off(actor=SYSTEM)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # a dump holds no statistics for the planner
    if LAST_KEY in keys:
        put_key(LAST_KEY)


def _check_empty() -> None:
    if connection.introspection.table_names():
        raise Refusal(
            "The database is not empty. Restore into a new BAILEE_HOME or a new database, "
            "before anything has been started on it."
        )
    # Two installations on one storage would sweep and purge each other's files.
    if name := next(storage.walk(""), None):
        raise Refusal(f"The file storage is not empty: it holds {name}. Restore into a new one.")


def check(folder: Path) -> None:
    if not (folder / SUMS).is_file():
        raise Refusal(f"{folder} is not a finished backup: it has no {SUMS}.")

    def fault(entry: tuple[str, str]) -> str:
        name, sha256 = entry
        if not (folder / name).is_file():
            return f"{name} is missing"
        return "" if sha256_of(folder / name) == sha256 else f"{name} has changed"

    if found := next(filter(None, side_by_side(fault, listed(folder))), None):
        raise Refusal(f"The backup is damaged: {found}. Nothing was restored.")


def _missing_keys(folder: Path) -> set[str]:
    """The same keys may be in place already, as where a deployment mounts them."""
    keys = {name.removeprefix(KEYS): hash for name, hash in listed(folder) if name.startswith(KEYS)}
    present = {name for name in keys if (settings.KEYS_DIR / name).exists()}
    if any(sha256_of(settings.KEYS_DIR / name) != keys[name] for name in present):
        raise Refusal(f"{settings.KEYS_DIR} holds another installation's keys. Use a new folder.")
    return keys.keys() - present
