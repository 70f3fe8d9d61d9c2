"""What is stored between the two steps: a run of blocks, each one batch of rendered rows."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol, TypedDict

from reports.formats.columns import Column

BLOCK_HEAD = struct.Struct("<III")  # bytes, rows, columns


class Summary(TypedDict):
    rows: int
    columns: list[str]
    measures: list[list[int]]  # for each column, the greatest of what the format measured


class Part(NamedTuple):
    data: bytes
    summary: Summary


class StoredPart(NamedTuple):
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    summary: Summary


class Rendered(NamedTuple):
    data: bytes
    measures: Sequence[Sequence[int]] = ()


class Block(NamedTuple):
    data: bytes
    rows: int
    names: list[str]


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...


@dataclass(frozen=True)
class Report:
    """All that a format needs to write the final file."""

    columns: list[Column]
    parts: Sequence[StoredPart]
    rows: int
    title: str
    facts: Sequence[tuple[str, str]]
    notices: Sequence[str]
    progress: Callable[[float], object]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def measures(self) -> dict[str, list[int]]:
        greatest: dict[str, list[int]] = {}
        for _, summary in self.parts:
            for name, found in zip(summary["columns"], summary["measures"], strict=False):
                greatest[name] = list(map(max, greatest.get(name, found), found))
        return greatest

    def blocks(self, start: float = 0, end: float = 1) -> Iterator[Block]:
        """Every block in order, while progress goes from `start` to `end`."""
        done = 0
        for page, part in enumerate(self.parts, 1):
            for block in _blocks(part, page):
                yield block
                done += block.rows
                self.progress(start + (end - start) * done / self.rows)


def _blocks(part: StoredPart, page: int) -> Iterator[Block]:
    left = part.summary["rows"]
    with part.open() as file:
        while len(head := file.read(BLOCK_HEAD.size)) == BLOCK_HEAD.size:
            size, rows, width = BLOCK_HEAD.unpack(head)
            if len(data := file.read(size)) < size:
                break
            left -= rows
            yield Block(data, rows, part.summary["columns"][:width])
    if left or head:
        raise OSError(f"The stored copy of page {page} is damaged.")
