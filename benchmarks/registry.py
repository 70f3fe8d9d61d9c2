"""The rows that `./run bench` knows."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module

from benchmarks import rows
from benchmarks.bench import Bench
from benchmarks.results import Line

Run = Callable[[Bench], Iterator[Line]]


@dataclass(frozen=True)
class Row:
    run: Run
    settings: Mapping[str, str]


_rows: dict[str, Row] = {}


def row(name: str, **settings: str) -> Callable[[Run], Run]:
    """Register a function that checks the output of its work and yields lines of the table.

    Each row gets an installation of its own, with `settings` in its environment.
    """

    def register(run: Run) -> Run:
        _rows[name] = Row(run, settings)
        return run

    return register


def every_row() -> Mapping[str, Row]:
    for module in pkgutil.iter_modules(rows.__path__, f"{rows.__name__}."):
        import_module(module.name)
    return _rows
