"""Reads records into columns, a few hundred at a time: that bounds memory and suits the cache."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain, repeat
from operator import or_
from types import NoneType
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from reports.formats import chunks, faults, limits
from reports.formats.cells import NESTED, Cells, WrongValue, checked, nests_past
from reports.formats.columns import Column

BATCH_ROWS = 400
BATCH_CELLS = 20_000
BATCH_BYTES = limits.MIB
INDEX = re.compile("0|[1-9][0-9]{0,8}")
UNFIT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f]')
NOT_AN_OPENER = bytes(code for code in range(1, 256) if code not in b"[{")
PLAIN = {NoneType, str, int, bool}

Kinds = frozenset[type]
Record = Raw | bytes
as_values = msgspec.json.Decoder(float_hook=Raw).decode


class Batch(NamedTuple):
    records: Sequence[Record]
    columns: Sequence[Column]
    cells: list[Cells]
    declared: bool


@lru_cache(maxsize=64)
def _struct_decoder(
    fields: tuple[str, ...], kinds: tuple[Kinds | None, ...], only: bool
) -> Callable[[bytes], Any] | None:
    """Decodes rows of known fields at twice the speed of dicts, and holds each to its kinds."""
    if not fields or any(map(UNFIT_FOR_A_STRUCT.search, fields)):
        return None
    names = {f"f{index}": field for index, field in enumerate(fields)}
    spec = [
        (name, reduce(or_, found), None if NoneType in found else msgspec.NODEFAULT)
        if found
        else (name, Any, None)
        for name, found in zip(names, kinds, strict=True)
    ]
    row = msgspec.defstruct(
        "Row", spec, rename=names, kw_only=True, forbid_unknown_fields=only, gc=False
    )
    return msgspec.json.Decoder(list[row], float_hook=Raw).decode  # type: ignore[valid-type]


def _if_plain(kinds: Kinds) -> Kinds | None:
    return kinds if len(kinds - {NoneType}) <= 1 and kinds <= PLAIN else None


def _child(value: object, step: str) -> object:
    if isinstance(value, list) and INDEX.fullmatch(step) and int(step) < len(value):
        return value[int(step)]
    return None


class Reader:
    """Reads one page. With no declared columns, `columns` grows as fields are first seen."""

    def __init__(self, columns: Sequence[Column], page: int) -> None:
        self.columns = list(columns)
        self.declared = bool(columns)
        self.page = page
        self.rows = 0
        self.paths = [column.path for column in columns]
        self.fields = tuple(dict.fromkeys(path[0] for path in self.paths if path))
        self.kinds: dict[str, Kinds] = {}  # seen so far in each field, and expected from here on

    def read(self, records: Sequence[Record]) -> Iterator[Batch]:
        if len(records) > limits.CHUNK_ROWS:
            raise faults.too_large(f"a page can hold at most {limits.CHUNK_ROWS:,} rows", self.page)
        while self.rows < len(records):
            # With no field known yet, a few rows will do to learn them.
            size = min(BATCH_ROWS, BATCH_CELLS // len(self.columns)) if self.columns else 16
            some = records[self.rows : self.rows + size]
            while (length := sum(map(len, some))) > BATCH_BYTES and len(some) > 1:
                some = some[: len(some) // 2]
            if length > limits.ROW_BYTES:
                cause = f"a row can be at most {limits.ROW_BYTES >> 20} MiB"
                raise faults.too_large(cause, self.page, self.rows + 1)
            fields = self._decode(some)
            if len(records) * len(self.columns) > limits.CHUNK_CELLS:
                cause = f"a page can hold at most {limits.CHUNK_CELLS:,} cells; send fewer rows"
                raise faults.too_large(cause, self.page)
            pairs = zip(self.columns, self.paths, strict=True)
            cells = [self._cells(column, path, fields) for column, path in pairs]
            if any(NESTED & found.kinds for found in cells) and _may_be_deep(some):
                self._check_depth(cells)
            yield Batch(some, self.columns, cells, self.declared)
            self.rows += len(some)

    def _decode(self, records: Sequence[Record]) -> dict[str | None, Cells]:
        """Each field's values; under None, the whole rows if a column asks for them."""
        data = to_array(records)
        kinds = tuple(_if_plain(self.kinds.get(field, frozenset())) for field in self.fields)
        try:
            decoder = _struct_decoder(self.fields, kinds, not self.declared)
            if decoder and all(self.paths):
                try:
                    rows = map(astuple, chunks.decode(decoder, data))
                    found = zip(self.fields, kinds, zip(*rows, strict=True), strict=True)
                    return {
                        field: Cells(values, set(known)) if known else self._see(field, values)
                        for field, known, values in found
                    }
                except msgspec.ValidationError:
                    pass  # A new field or kind, or a fault that is named below.
            objects = chunks.decode(as_values, data)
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

    def _see(self, field: str, values: Sequence[Any]) -> Cells:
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

    def _cells(self, column: Column, path: list[str], fields: dict[str | None, Cells]) -> Cells:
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


def to_array(records: Sequence[Record]) -> bytes:
    return b"[%b]" % b",".join(records)
