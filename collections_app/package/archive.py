"""Reads a ZIP that nobody has vouched for yet.

What is verified must be what an unzipper extracts, and `zipfile` forgives what others obey: data
past a file's declared size, files that the directory leaves out, links, second names. So it
supplies only the directory, and each file's own records are held to that.
"""

import stat
import struct
import threading
from bisect import bisect_left
from collections.abc import Iterator
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from isal import igzip_lib, isal_zlib

from collections_app.package.container import BLOCK, LOCAL, MAX_32, SIZES_FOLLOW
from collections_app.package.errors import Damaged

ENCRYPTED = 0x01
UNICODE_NAME = 0x7075
DESCRIPTOR_LENGTHS = (12, 16, 20, 24)  # with or without a marker, for 32- or 64-bit sizes


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        try:
            with ZipFile(file, metadata_encoding="utf-8") as directory:
                self.entries = sorted(directory.infolist(), key=lambda entry: entry.header_offset)
        except (BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
            raise Damaged(f"This is not a ZIP file, or not a whole one ({error}).") from None
        self._file, self._lock = file, threading.Lock()
        starts = [*(entry.header_offset for entry in self.entries), directory.start_dir]
        if starts[0] != 0 or max(starts) != directory.start_dir:
            raise Damaged("The ZIP file does not begin and end where its directory says.")
        self._starts = starts

    def read(self, entry: ZipInfo) -> Iterator[bytes]:
        """The content of `entry` in blocks, never more of it than was declared."""
        start = self._data_start(entry)
        end = start + entry.compress_size
        blocks = (self._at(at, min(BLOCK, end - at)) for at in range(start, end, BLOCK))
        crc = size = 0
        for block in _inflate(entry, blocks) if entry.compress_type == ZIP_DEFLATED else blocks:
            size += len(block)
            if size > entry.file_size:
                raise _fault(entry, "is larger than the ZIP declares")
            crc = isal_zlib.crc32(block, crc)
            yield block
        if (crc, size) != (entry.CRC, entry.file_size):
            raise _fault(entry, "is corrupt")

    def _data_start(self, entry: ZipInfo) -> int:
        if entry.flag_bits & ENCRYPTED or entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise _fault(entry, "is encrypted, or compressed by a method other than deflate")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _fault(entry, "is a link or a device, not a file")

        header = self._at(entry.header_offset, LOCAL.size)
        marker, _, flags, method, _, _, *sizes, name_length, extra_length = LOCAL.unpack(header)
        rest = self._at(entry.header_offset + LOCAL.size, name_length + extra_length)
        names = {rest[:name_length], *_second_names(rest[name_length:])}
        names.update(_second_names(entry.extra))
        declared = [entry.compress_size, entry.file_size]
        if (
            (marker, method, names) != (b"PK\3\4", entry.compress_type, {entry.filename.encode()})
            or entry.filename != entry.orig_filename
            or not (flags & SIZES_FOLLOW or sizes == declared or MAX_32 in sizes)
        ):
            raise _fault(entry, "has a header that differs from the ZIP's directory")

        start = entry.header_offset + LOCAL.size + len(rest)
        # From the left, so that two entries with one start leave each other no room.
        following = self._starts[bisect_left(self._starts, entry.header_offset) + 1]
        slack = following - start - entry.compress_size
        if slack not in (DESCRIPTOR_LENGTHS if flags & SIZES_FOLLOW else (0,)):
            raise _fault(entry, "overlaps another file, or is followed by one that is hidden")
        return start

    def _at(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(length)
        if len(data) != length:
            raise Damaged("The ZIP file ends before its directory says it does.")
        return data


def _inflate(entry: ZipInfo, blocks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
    try:
        for block in blocks:
            yield inflater.decompress(block, BLOCK)
            while not (inflater.eof or inflater.needs_input):
                yield inflater.decompress(b"", BLOCK)
    except (isal_zlib.error, EOFError):  # type: ignore[misc]  # isal's stubs mistype its error
        raise _fault(entry, "is corrupt") from None
    if not inflater.eof or inflater.unused_data:
        raise _fault(entry, "is corrupt")


def _second_names(extra: bytes) -> Iterator[bytes]:
    """The names in Info-ZIP's Unicode fields, which `unzip` prefers to the real one."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        if kind == UNICODE_NAME:
            yield extra[9 : 4 + length]
        extra = extra[4 + length :]


def _fault(entry: ZipInfo, what: str) -> Damaged:
    return Damaged(f"{entry.orig_filename} {what}.")
