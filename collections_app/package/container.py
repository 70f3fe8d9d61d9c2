"""The records of a ZIP file (PKWARE's APPNOTE, section 4.3), written front to back.

`zipfile` and `stream-zip` insist on doing the compression themselves, on one thread, and keep
the directory in memory. This takes data that is already deflated and spools the directory.
"""

import struct
from collections.abc import Iterator
from datetime import datetime
from typing import IO, BinaryIO, NamedTuple
from zipfile import ZIP_DEFLATED

LOCAL = struct.Struct("<4s 3H 4L 2H")
CENTRAL = struct.Struct("<4s 4H 4L 5H 2L")
END = struct.Struct("<4s 4H 2L H")
END_64 = struct.Struct("<4s Q 2H 2L 4Q")
END_64_LOCATOR = struct.Struct("<4s L Q L")

MAX_16, MAX_32 = 0xFFFF, 0xFFFF_FFFF
PLAIN, ZIP64 = 20, 45  # the version of the format that a reader needs
SIZES_FOLLOW = 0x08
MADE_ON_UNIX = 3 << 8
REGULAR_FILE = 0o100644 << 16
BLOCK = 1 << 20


class Entry(NamedTuple):
    name: bytes
    crc: int = 0
    compressed_size: int = 0
    size: int = 0


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK), b"")


class Container:
    def __init__(self, out: BinaryIO, *, scratch: IO[bytes], modified: datetime) -> None:
        self._out, self._directory = out, scratch
        self._buffer = bytearray()
        self._offset = self._start = self._count = 0
        date = (modified.year - 1980) << 9 | modified.month << 5 | modified.day
        time = modified.hour << 11 | modified.minute << 5 | modified.second // 2
        self._modified = date << 16 | time  # as MS-DOS packed it

    def add(self, entry: Entry, deflated: bytes) -> None:
        """Write a whole file."""
        self._header(entry, flags=0)
        self.write(deflated)
        self._list(entry, flags=0)

    def begin(self, name: bytes) -> None:
        """Start a file whose size is not yet known; `write` its data, then `end` it."""
        self._header(Entry(name), flags=SIZES_FOLLOW)

    def end(self, entry: Entry) -> None:
        sizes = "2Q" if max(entry.size, entry.compressed_size) > MAX_32 else "2L"
        self.write(struct.pack(f"<4s L {sizes}", b"PK\7\x08", *entry[1:]))
        self._list(entry, flags=SIZES_FOLLOW)

    def write(self, data: bytes) -> None:
        self._buffer += data
        self._offset += len(data)
        if len(self._buffer) >= BLOCK:
            self._flush()

    def close(self) -> None:
        start, count = self._offset, self._count
        self._directory.seek(0)
        for block in blocks(self._directory):
            self.write(block)
        size = self._offset - start
        if count >= MAX_16 or max(start, size) >= MAX_32:
            locator = END_64_LOCATOR.pack(b"PK\6\7", 0, self._offset, 1)
            head = (b"PK\6\6", END_64.size - 12, MADE_ON_UNIX | ZIP64, ZIP64, 0, 0)
            self.write(END_64.pack(*head, count, count, size, start) + locator)
        count = min(count, MAX_16)
        size, start = min(size, MAX_32), min(start, MAX_32)
        self.write(END.pack(b"PK\5\6", 0, 0, count, count, size, start, 0))
        self._flush()

    def _header(self, entry: Entry, *, flags: int) -> None:
        self._start = self._offset
        head = (b"PK\3\4", PLAIN, flags, ZIP_DEFLATED, self._modified)
        self.write(LOCAL.pack(*head, *entry[1:], len(entry.name), 0) + entry.name)

    def _list(self, entry: Entry, *, flags: int) -> None:
        compressed_size, size, start = entry.compressed_size, entry.size, self._start
        version, extra = PLAIN, b""
        if max(compressed_size, size, start) >= MAX_32:
            version, extra = ZIP64, struct.pack("<2H 3Q", 1, 24, size, compressed_size, start)
            compressed_size = size = start = MAX_32
        head = (b"PK\1\2", MADE_ON_UNIX | version, version, flags, ZIP_DEFLATED, self._modified)
        tail = (len(entry.name), len(extra), 0, 0, 0, REGULAR_FILE, start)
        record = CENTRAL.pack(*head, entry.crc, compressed_size, size, *tail)
        self._directory.write(record + entry.name + extra)
        self._count += 1

    def _flush(self) -> None:
        self._out.write(bytes(self._buffer))
        self._buffer.clear()
