"""Reads records into columns, a few hundred at a time: that bounds memory and suits the cache."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain, repeat
from operator import attrgetter, or_
from types import NoneType
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from reports.formats import chunks, faults, limits
from reports.formats.cells import NESTED, Cells, WrongValue, checked, nests_past
from reports.formats.columns import Column
from reports.formats.runs import Record, Records, Run, to_array

BATCH_ROWS = 400
BATCH_CELLS = 20_000
BATCH_BYTES = limits.MIB
INDEX = re.compile("0|[1-9][0-9]{0,8}")
UNFIT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f]')
NOT_AN_OPENER = bytes(code for code in range(1, 256) if code not in b"[{")
PLAIN = {NoneType, str, int, bool}

Kinds = frozenset[type]
Fields = dict[str | None, Cells]  # under None, the whole rows if a column asks for them
as_values = msgspec.json.Decoder(float_hook=Raw).decode


@dataclass(slots=True)
class Field:
    """One field's values, left in their rows: taking out every column costs as much as writing."""

    rows: list[Any]
    name: str

    def __iter__(self) -> Iterator[Any]:
        return map(attrgetter(self.name), self.rows)


class Batch(NamedTuple):
    rows: int
    columns: Sequence[Column]
    cells: list[Cells]
    as_sent: Run | None = None  # if the columns are not declared
    fields: Sequence[Field] = ()  # if each column is a field, in the same order

    def zipped(self, columns: Sequence[Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
        """The rows of `columns`, which were made of `cells` and can take their place."""
        if not self.fields:
            return zip(*columns, strict=True)
        for field, values in zip(self.fields, columns, strict=True):
            if values is not field:
                any(map(setattr, field.rows, repeat(field.name), values))
        return map(astuple, self.fields[0].rows)


@lru_cache(maxsize=64)
def _row_type(fields: tuple[str, ...], kinds: tuple[Kinds | None, ...], only: bool) -> type | None:
    """Rows of known fields decode at twice the speed of dicts, each held to its kinds."""
    if not fields or any(map(UNFIT_FOR_A_STRUCT.search, fields)):
        return None
    names = {f"f{index}": field for index, field in enumerate(fields)}
    spec = [
        (name, reduce(or_, found), None if NoneType in found else msgspec.NODEFAULT)
        if found
        else (name, Any, None)
        for name, found in zip(names, kinds, strict=True)
    ]
    return msgspec.defstruct(
        "Row", spec, rename=names, kw_only=True, forbid_unknown_fields=only, gc=False
    )


@lru_cache(maxsize=256)
def _if_plain(kinds: Kinds) -> Kinds | None:
    return kinds if len(kinds - {NoneType}) <= 1 and kinds <= PLAIN else None


def _child(value: object, step: str) -> object:
    if isinstance(value, list) and INDEX.fullmatch(step) and int(step) < len(value):
        return value[int(step)]
    return None


class Reader:
    """Reads one page. With no declared columns, `columns` grows as fields are first seen."""

    def __init__(self, columns: Sequence[Column], page: int, most_cells: float = math.inf) -> None:
        self.columns = list(columns)
        self.declared = bool(columns)
        self.page, self.most_cells = page, most_cells
        self.rows = 0
        self.expected = 0  # rows, to the end of the run at hand
        self.paths = [column.path for column in columns]
        self.fields = tuple(dict.fromkeys(path[0] for path in self.paths if path))
        self.kinds: dict[str, Kinds] = {}  # seen so far in each field, and expected from here on

    def read(self, runs: Iterable[Run]) -> Iterator[Batch]:
        for run in runs:
            self.expected = self.rows + run.rows
            if self.expected > limits.CHUNK_ROWS:
                cause = f"a page can hold at most {limits.CHUNK_ROWS:,} rows"
                raise faults.too_large(cause, self.page)
            small = 0 < run.rows * len(self.columns) <= BATCH_CELLS and run.size <= BATCH_BYTES
            if small and (fields := self._as_structs(run)):
                yield self._batch(run, fields)
                del fields  # before the next are decoded
            else:
                for some in self._cut(run.records):
                    yield self._batch(some, self._as_structs(some) or self._as_dicts(some.records))

    def _cut(self, records: Sequence[Record]) -> Iterator[Records]:
        done = 0
        while done < len(records):
            # With no field known yet, a few rows will do to learn them.
            rows = min(BATCH_ROWS, BATCH_CELLS // len(self.columns)) if self.columns else 16
            some = Records(records[done : done + rows])
            while (size := some.size) > BATCH_BYTES and some.rows > 1:
                some = Records(some.records[: some.rows // 2])
            if size > limits.ROW_BYTES:
                raise faults.too_long(self.page, self.rows + 1)
            yield some
            done += some.rows

    def _batch(self, run: Run, fields: Fields) -> Batch:
        if self.expected * len(self.columns) > self.most_cells:
            cause = f"a page can hold at most {self.most_cells:,} cells; send fewer rows"
            raise faults.too_large(cause, self.page)
        pairs = zip(self.columns, self.paths, strict=True)
        cells = [self._cells(column, path, fields) for column, path in pairs]
        if any(NESTED & found.kinds for found in cells) and _may_be_deep(run.records):
            self._check_depth(cells)
        self.rows += run.rows
        in_place = [found.values for found in fields.values() if isinstance(found.values, Field)]
        if self.paths != [[field] for field in self.fields]:
            in_place = []
        return Batch(run.rows, self.columns, cells, None if self.declared else run, in_place)

    def _as_structs(self, run: Run) -> Fields | None:
        """None on a new field or kind, or on a fault, which `_as_dicts` names."""
        kinds = tuple(_if_plain(self.kinds.get(field, frozenset())) for field in self.fields)
        if not (all(self.paths) and (row := _row_type(self.fields, kinds, not self.declared))):
            return None
        try:
            rows = run.decoded_as(row)
        except chunks.DECODING_ERRORS:
            return None
        fields: Fields = {}
        for index, (field, known) in enumerate(zip(self.fields, kinds, strict=True)):
            column = Field(rows, f"f{index}")
            fields[field] = Cells(column, set(known)) if known else self._see(field, column)
        return fields

    def _as_dicts(self, records: Sequence[Record]) -> Fields:
        try:
            objects = chunks.decode(as_values, to_array(records))
        except chunks.DECODING_ERRORS as error:
            raise self._explain(error, records) from None
        for row, value in enumerate(objects, self.rows + 1):
            if type(value) is not dict:
                raise chunks.not_an_object(self.page, row)
        if not self.declared:
            self._learn(objects)
        return {None: Cells(objects, {dict})} | {
            field: self._see(field, list(map(dict.get, objects, repeat(field))))
            for field in self.fields
        }

    def _see(self, field: str, values: Iterable[Any]) -> Cells:
        cells = Cells.of(values)
        self.kinds[field] = self.kinds.get(field, frozenset()) | cells.kinds
        return cells

    def _explain(self, error: Exception, records: Sequence[Record]) -> Exception:
        for before, record in enumerate(map(bytes, records), self.rows):
            try:
                chunks.decode(as_values, record)
            except msgspec.ValidationError:
                return faults.invalid("a number has too many digits", self.page, before + 1)
            except chunks.DECODING_ERRORS as its_error:
                return chunks.explain(its_error, record, self.page, rows_before=before)
        return chunks.explain(error, to_array(records), self.page, row_depth=1)

    def _learn(self, objects: list[dict[str, Any]]) -> None:
        fields = tuple(dict.fromkeys(chain(self.fields, *objects)))
        for count, field in enumerate(fields[len(self.fields) :], len(self.fields) + 1):
            if count > limits.COLUMNS or len(field) > limits.NAME_LENGTH:
                row = next(n for n, found in enumerate(objects, self.rows + 1) if field in found)
                cause = (
                    f"a report can have at most {limits.COLUMNS:,} columns, "
                    f"with names of at most {limits.NAME_LENGTH:,} characters"
                )
                raise faults.too_large(cause, self.page, row, field)
            self.columns.append(Column(field))
            self.paths.append([field])
        self.fields = fields

    def _cells(self, column: Column, path: list[str], fields: Fields) -> Cells:
        cells = fields[path[0] if path else None]
        values = cells.values
        for step in path[1:]:
            values = [v.get(step) if type(v) is dict else _child(v, step) for v in values]
        if path[1:]:
            cells = Cells.of(values)
        try:
            return checked(cells, column)
        except WrongValue as wrong:
            row = self.rows + wrong.index + 1
            raise faults.invalid(wrong.cause, self.page, row, column.name) from None

    def _check_depth(self, cells: list[Cells]) -> None:
        for column, (values, kinds) in zip(self.columns, cells, strict=True):
            if NESTED & kinds and nests_past(values, limits.NESTING):
                index = next(n for n, v in enumerate(values) if nests_past([v], limits.NESTING))
                raise faults.too_deep(self.page, self.rows + index + 1, column.name)


def _may_be_deep(records: Sequence[Record]) -> bool:
    """Counting each row's opening brackets is far quicker than walking its values."""
    openers = b"\0".join(records).translate(None, NOT_AN_OPENER).split(b"\0")
    return max(map(len, openers)) > limits.NESTING
