"""CSV as RFC 4180 has it, in UTF-8 with the mark that makes Excel read it so.

Text is always quoted and nothing else is. A row is then its JSON array but for the brackets and
escapes, so msgspec writes the rows, several times faster than the `csv` module.
"""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from types import NoneType

import msgspec

from reports.formats.batches import Batch
from reports.formats.cells import Cells, flattened
from reports.formats.parts import Block, Rendered, Report, Sink

FORMULA_STARTS = frozenset("=+-@\t\r")
SIGN = re.compile(rb'"[-=+@]')
EMPTY = msgspec.Raw(b"")
CONTROL = re.compile(rb"\\(?:u00..|.)")
CONTROLS = {msgspec.json.encode(chr(code))[1:-1]: bytes([code]) for code in range(32)}

# No UTF-8 text holds these bytes, so they can stand in for others.
BACKSLASH, COMMA = b"\xfe", b"\xff"

encode_lines = msgspec.json.Encoder().encode_lines


def render(batch: Batch) -> Rendered:
    if not batch.columns:
        return Rendered(b"\r\n" * batch.rows)
    pairs = zip(batch.columns, batch.cells, strict=True)
    columns = [flattened(cells, column.type) for column, cells in pairs]
    data = _lines(batch, columns)
    if b"\\" in data or SIGN.search(data):  # the quickest sign that there may be a formula
        if any(map(_has_formula, columns)):
            data = _lines(batch, list(map(_guarded, columns)))
        data = _unescaped(data)
    return Rendered(data)


def _lines(batch: Batch, columns: Sequence[Cells]) -> bytes:
    filled = [
        [EMPTY if v is None else v for v in values] if NoneType in kinds else values
        for values, kinds in columns
    ]
    return _unbracketed(encode_lines(batch.zipped(filled)), batch.rows)


def _has_formula(cells: Cells) -> bool:
    return str in cells.kinds and not FORMULA_STARTS.isdisjoint(
        [v[:1] for v in cells.values if type(v) is str]
    )


def _guarded(cells: Cells) -> Cells:
    if not _has_formula(cells):
        return cells
    return Cells([_no_formula(v) if type(v) is str else v for v in cells.values], cells.kinds)


def _no_formula(text: str) -> str:
    return "'" + text if text[:1] in FORMULA_STARTS else text


def _unescaped(data: bytes) -> bytes:
    if b"\\" not in (quoted := data.replace(b'\\"', b'""')):
        return quoted
    data = data.replace(b"\\\\", BACKSLASH).replace(b'\\"', b'""').replace(b"\\n", b"\n")
    return CONTROL.sub(lambda escape: CONTROLS[escape[0]], data).replace(BACKSLASH, b"\\")


def _unbracketed(lines: bytes, rows: int) -> bytes:
    """Single bytes are replaced three times as fast, if no text holds a bracket."""
    data = lines.replace(b"[", b"").replace(b"]", b"\r", rows)
    if len(data) + rows == len(lines) and b"]" not in data:
        return data
    return (lines[1:] + b"[").replace(b"]\n[", b"\r\n")


def write(report: Report, out: Sink) -> None:
    names = report.names
    header = io.StringIO()
    if names:
        csv.writer(header).writerow(map(_no_formula, names))
    out.write(codecs.BOM_UTF8 + header.getvalue().encode())
    for block in report.blocks():
        # Readers skip a blank line, so a lone empty cell has to be written as "".
        fits = block.names == names and len(names) != 1
        out.write(block.data if fits else _rearranged(block, names))


def _rearranged(block: Block, names: list[str]) -> bytes:
    """A block that was rendered before all the columns, or their order, were known."""
    width = len(block.names)
    if 0 < width < len(names) and block.names == names[:width]:
        padded = block.data.replace(b"\r\n", b"," * (len(names) - width) + b"\r\n")
        if len(padded) == len(block.data) + block.rows * (len(names) - width):
            return padded  # The length shows that no cell held a line break of its own.
    pieces = block.data.split(b'"')
    unquoted = b'"'.join(pieces[::2])
    pieces[::2] = unquoted.replace(b",", COMMA).replace(b"\r\n", COMMA).split(b'"')
    cells = b'"'.join(pieces).split(COMMA)[:-1]
    found = {name: cells[index::width] for index, name in enumerate(block.names)}
    blank = [b""] * block.rows
    rows = zip(*(found.get(name, blank) for name in names), strict=True)
    return b"\r\n".join([line or b'""' for line in map(b",".join, rows)]) + b"\r\n"
