"""A set of page numbers, at one bit each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

MOST_PAGES = 100_000
MOST_RUNS_SPELT = 20


@dataclass(frozen=True)
class PageSet:
    bits: int = 0  # page 1 is the lowest

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        return cls(int.from_bytes(data, "little"))

    def to_bytes(self) -> bytes:
        return self.bits.to_bytes((self.last + 7) // 8, "little")

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __contains__(self, page: int) -> bool:
        return bool(self.bits >> (page - 1) & 1)

    def __iter__(self) -> Iterator[int]:
        return (page for run in self._runs() for page in run)

    def __str__(self) -> str:
        """Such as "2, 5-7"."""
        runs = list(islice(self._runs(), MOST_RUNS_SPELT))
        text = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        more = len(self) - sum(map(len, runs))
        return f"{text} and {more:,} more" if more else text

    @property
    def last(self) -> int:
        return self.bits.bit_length()

    def with_page(self, page: int) -> "PageSet":
        return PageSet(self.bits | 1 << (page - 1))

    def missing_up_to(self, total: int) -> "PageSet":
        return PageSet(~self.bits & ((1 << total) - 1))

    def _runs(self) -> Iterator[range]:
        digits = f"{self.bits:b}"[::-1]
        return (range(run.start() + 1, run.end() + 1) for run in re.finditer("1+", digits))
