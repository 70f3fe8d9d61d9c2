"""How soon the command line answers."""

from collections.abc import Iterator

from benchmarks.api import expect
from benchmarks.bench import Bench
from benchmarks.registry import row
from benchmarks.results import Check

QUICK = 0.3  # seconds


@row("help")
def help_text(bench: Bench) -> Iterator[Check]:
    """`bailee --help`"""
    measure = bench.median(lambda: bench.command("--help"))
    expect("verify is listed", "verify" in measure.result, True)
    seconds = measure.seconds
    yield Check("`bailee --help`", f"{seconds:.2f} s", f"under {QUICK} s", seconds < QUICK)
