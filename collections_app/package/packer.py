"""Puts files into the ZIP, reading each once to hash, checksum and deflate it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import IO, NamedTuple

from isal import isal_zlib

from collections_app.package.container import Container, Entry, blocks
from collections_app.package.errors import Damaged
from collections_app.package.pipeline import batches, in_order

LEVEL = 1  # on logs, the slower levels gain under one per cent
RAW_DEFLATE = -15
LAST_BLOCK = b"\3\0"  # an empty deflate block, marked final
HELD_WHOLE = 4 << 20  # a larger file, or one of unknown size, goes through in blocks


class Source(NamedTuple):
    """A file to pack, with the hash and size that it must have, where those are known."""

    path: str
    open: Callable[[], IO[bytes]]
    sha256: str | None = None
    size: int | None = None


class Packed(NamedTuple):
    path: str
    sha256: str
    size: int


class Packer:
    def __init__(self, container: Container, pool: ThreadPoolExecutor, *, folder: str) -> None:
        self._container, self._pool, self._folder = container, pool, folder

    def pack(self, sources: Iterable[Source]) -> Iterator[Packed]:
        """Write `sources` in order, yielding each once it is in."""
        for small, run in groupby(sources, _is_small):
            if not small:
                yield from map(self._stream, run)
                continue
            groups = batches(run, lambda source: source.size or 0)
            for group in in_order(self._pool, self._deflate_whole, groups):
                for packed, entry, deflated in group:
                    self._container.add(entry, deflated)
                    yield packed

    def _deflate_whole(self, sources: list[Source]) -> list[tuple[Packed, Entry, bytes]]:
        results = []
        for source in sources:
            data = b"".join(_read(source))
            packed = _checked(source, hashlib.sha256(data).hexdigest(), len(data))
            deflated = isal_zlib.compress(data, LEVEL, RAW_DEFLATE)
            entry = Entry(self._name(source), isal_zlib.crc32(data), len(deflated), len(data))
            results.append((packed, entry, deflated))
        return results

    def _stream(self, source: Source) -> Packed:
        sha256 = hashlib.sha256()
        crc = size = 0

        def measured() -> Iterator[bytes]:
            nonlocal crc, size
            for block in _read(source):
                sha256.update(block)
                crc = isal_zlib.crc32(block, crc)
                size += len(block)
                yield block

        self._container.begin(self._name(source))
        compressed_size = len(LAST_BLOCK)
        for deflated in in_order(self._pool, _deflate_block, measured()):
            self._container.write(deflated)
            compressed_size += len(deflated)
        self._container.write(LAST_BLOCK)
        self._container.end(Entry(self._name(source), crc, compressed_size, size))
        return _checked(source, sha256.hexdigest(), size)

    def _name(self, source: Source) -> bytes:
        return f"{self._folder}/{source.path}".encode("ascii")


def _is_small(source: Source) -> bool:
    return source.size is not None and source.size <= HELD_WHOLE


def _read(source: Source) -> Iterator[bytes]:
    size = 0
    with source.open() as file:
        for block in blocks(file):
            size += len(block)
            if source.size is not None and size > source.size:
                raise _changed(source)
            yield block


def _deflate_block(block: bytes) -> bytes:
    # A full flush ends on a byte boundary, so blocks deflated apart join into one stream.
    compressor = isal_zlib.compressobj(LEVEL, wbits=RAW_DEFLATE)
    return compressor.compress(block) + compressor.flush(isal_zlib.Z_FULL_FLUSH)


def _checked(source: Source, sha256: str, size: int) -> Packed:
    if source.sha256 not in (None, sha256) or source.size not in (None, size):
        raise _changed(source)
    return Packed(source.path, sha256, size)


def _changed(source: Source) -> Damaged:
    return Damaged(f"{source.path} has changed since it was stored: it does not match its hash.")
