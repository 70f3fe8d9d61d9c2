"""How soon the command line answers."""

from collections.abc import Iterator

from benchmarks.api import expect
from benchmarks.bench import Bench
from benchmarks.meter import Measure, metered
from benchmarks.registry import row
from benchmarks.results import Check

QUICK = 0.3  # seconds


@row("help")
def help_text(bench: Bench) -> Iterator[Check]:
    """`bailee --help`"""

    def run() -> Measure:
        with metered([]) as measure:
            text = bench.bailee("--help")
        expect("web is listed", "web" in text, True)
        return measure

    seconds = bench.median(run).seconds
    yield Check("`bailee --help`", f"{seconds:.2f} s", f"under {QUICK} s", seconds < QUICK)
