"""A backup is a plain folder. Its list of hashes is written last, and marks it as finished."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from django.core.files.storage import Storage

from core import storage
from core.errors import Refusal

T = TypeVar("T")
R = TypeVar("R")

SUMS = "SHA256SUMS"
DATABASE = "database.dump"  # the last line of SUMS, so that a list cut short is noticed
FILES, KEYS, STATES = "files/", "keys/", "states/"

LINE = re.compile(r"([0-9a-f]{64})  (.+)")


def line(name: str, sha256: str) -> bytes:
    """As `sha256sum` writes it."""
    return f"{sha256}  {name}\n".encode()


def listed(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's name and hash."""
    name = ""
    with (folder / SUMS).open(encoding="utf-8-sig", errors="replace") as lines:
        for number, text in enumerate(lines, 1):
            match = LINE.fullmatch(text.rstrip("\n"))
            if not match or {"", ".."}.intersection(match[2].split("/")):
                raise Refusal(f"Line {number} of {folder / SUMS} is damaged.")
            yield (name := match[2]), match[1]
    if name != DATABASE:
        raise Refusal(f"{folder / SUMS} was cut short.")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy(source: IO[bytes], target: Storage, name: str) -> storage.Stored:
    """Closes `source`. The copy is private and durable."""
    with source, target.open(name, "wb") as file:
        shutil.copyfileobj(source, hashing := storage.NewFile(name, file), storage.BLOCK)
    return hashing.stored


def side_by_side(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Most files are small, so the time goes on waiting for the disk or the network."""
    items = iter(items)
    with ThreadPoolExecutor(8) as pool:
        while batch := list(islice(items, 256)):
            yield from pool.map(function, batch)
