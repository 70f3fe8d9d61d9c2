"""Splits a chunk into its records, and finds the row and column of a fault in the JSON."""

import io
import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Raw

from reports.formats import faults, limits
from reports.formats.runs import Record, to_array

T = TypeVar("T")

STARTS_ARRAY = re.compile(rb"\s*\[")
TOKEN = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)(\s*:)?|[\[\]{}]', re.DOTALL)
ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))", re.IGNORECASE)
NOT_AN_OPENER = bytes(code for code in range(1, 256) if code not in b"[{")
AS_PARENTHESES = bytes.maketrans(b"[{]}", b"(())")
NOT_STRUCTURE = bytes(code for code in range(256) if code not in b'"[]{}')
DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Counted(msgspec.Struct, gc=False):
    """A row with none of its fields: the least memory in which rows can be counted."""


def decode(decoder: Callable[[bytes], T], data: bytes) -> T:
    """Half a surrogate pair is legal JSON but no character, so it becomes a visible escape."""
    try:
        return decoder(data)
    except msgspec.DecodeError:
        if not re.search(rb"\\u[dD][89a-fA-F]", data):
            raise
    mended, done = io.BytesIO(), 0  # a substitution would take 200 bytes for each escape
    for half in (found.start() for found in ESCAPE.finditer(data) if found[1]):
        mended.writelines([memoryview(data)[done:half], b"\\"])
        done = half
    mended.write(memoryview(data)[done:])
    return decoder(mended.getvalue())


def split(body: bytes, page: int) -> list[Raw]:
    if len(body) > limits.CHUNK_BYTES:
        raise faults.too_large(f"a chunk can be at most {limits.CHUNK_BYTES >> 20} MiB", page)
    if (encoding := json.detect_encoding(body)) != "utf-8":
        try:
            body = _as_utf_8(body, encoding)
        except UnicodeError:
            raise faults.invalid(f"the text is not valid {encoding.upper()}", page) from None
    if not body or body.isspace():
        # More often a failed export than NDJSON with no lines.
        raise faults.invalid("the chunk is empty; for a page with no rows, send []", page)
    is_array = bool(STARTS_ARRAY.match(body))

    def rows_as(kind: type[T]) -> list[T]:
        if is_array:
            return decode(msgspec.json.Decoder(list[kind]).decode, body)  # type: ignore[valid-type]
        return decode(msgspec.json.Decoder(kind).decode_lines, body)

    try:
        # Millions of tiny rows would take many times their size once split.
        if len(body) > 2 * limits.CHUNK_ROWS and (
            body.count(b"{") > 4 * limits.CHUNK_ROWS or len(rows_as(Counted)) > limits.CHUNK_ROWS
        ):
            raise faults.too_large(
                f"a chunk can hold at most {limits.CHUNK_ROWS:,} rows, "
                f"and {4 * limits.CHUNK_ROWS:,} objects in all",
                page,
            )
        return rows_as(Raw)
    except DECODING_ERRORS as error:
        raise explain(error, body, page, row_depth=int(is_array)) from None


def _as_utf_8(body: bytes, encoding: str) -> bytes:
    """In pieces, since one emoji makes a whole text take four bytes for each character."""
    text, out = io.TextIOWrapper(io.BytesIO(body), encoding, newline=""), io.BytesIO()
    while piece := text.read(limits.MIB):
        out.write(piece.encode())
    return out.getvalue()


def check_depth(records: Sequence[Record], page: int, rows_before: int) -> None:
    """Counting brackets, then pairing them off, is far quicker than walking the values."""
    openers = b"\0".join(records).translate(None, NOT_AN_OPENER).split(b"\0")
    if max(map(len, openers)) <= limits.NESTING:
        return
    data = text = to_array(records)
    if b"\\" in data:
        text = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(AS_PARENTHESES, NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(limits.NESTING + 2):  # a row and its list are levels too
        brackets = brackets.replace(b"()", b"")
    if brackets:
        raise explain(RecursionError(), data, page, rows_before=rows_before)


def explain(
    error: Exception, data: bytes, page: int, *, row_depth: int = 1, rows_before: int = 0
) -> Exception:
    """The refusal for `error`, which came of decoding `data`, whose rows are at `row_depth`."""
    cause, end = str(error), len(data)
    if "utf-8" in cause.lower():
        try:
            data.decode()
        except UnicodeDecodeError as located:
            cause, end = "the text is not UTF-8", located.start
    elif offset := re.search(r"\(byte (\d+)\)", cause):
        end = int(offset[1])
        if data.startswith((b"NaN", b"Infinity"), end):  # as Python's `json` writes them
            cause = "JSON has no NaN or Infinity; send null, or the word in quotes"
    elif cause.startswith("Expected `object`"):
        index = re.search(r"\$\[(\d+)\]", cause)
        return not_an_object(page, rows_before + int(index[1]) + 1 if index else None)

    row, depth, key = rows_before, 0, None
    for token in TOKEN.finditer(data, 0, end):
        if token[1]:
            if token[2] and depth == row_depth + 1:
                key = token[1][1:-1].decode(errors="replace")
        elif token[0] in b"[{":
            row += depth == row_depth
            depth += 1
            if isinstance(error, RecursionError) and depth > row_depth + 1 + limits.NESTING:
                return faults.too_deep(page, row, key)
        else:
            depth -= 1
            key = key if depth > row_depth else None
    return faults.invalid(cause, page, row + (depth <= row_depth), key)


def not_an_object(page: int, row: int | None) -> Exception:
    return faults.invalid("each row must be a JSON object", page, row)
