"""Consecutive rows as JSON, before they are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")

Record = Raw | bytes


class Run(Protocol):
    """Rows that are still inside a larger document are parsed only once if nobody splits them."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """In bytes, or more."""

    @property
    def records(self) -> Sequence[Record]: ...

    def decoded_as(self, row: type) -> list[Any]:
        """Each row as that type, with fractions as `Raw`. Raises what msgspec does."""


class Records(NamedTuple):
    """A run that is already split."""

    records: Sequence[Record]

    @property
    def rows(self) -> int:
        return len(self.records)

    @property
    def size(self) -> int:
        return sum(map(len, self.records))

    def decoded_as(self, row: type) -> list[Any]:
        return _decoder(row)(to_array(self.records))


@lru_cache(maxsize=64)
def _decoder(row: type) -> Callable[[bytes], list[Any]]:
    return msgspec.json.Decoder(list[row], float_hook=Raw).decode  # type: ignore[valid-type]


def to_array(records: Iterable[Record]) -> bytes:
    return b"[%b]" % b",".join(records)


def grouped(
    items: Iterable[T], weigh: Callable[[T], int], *, most: int, weight: int
) -> Iterator[list[T]]:
    """Lists of at most `most` items, each closed once it has `weight`. There is at least one."""
    group: list[T] = []
    filled = 0
    for item in items:
        if filled >= weight or len(group) == most:
            yield group
            group, filled = [], 0
        group.append(item)
        filled += weigh(item)
    yield group
