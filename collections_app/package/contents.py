"""The files of the one bag in a ZIP, by their paths within it."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator
from posixpath import basename, dirname
from zipfile import ZipInfo

from collections_app.package import bag
from collections_app.package.archive import Archive
from collections_app.package.errors import Damaged


class Contents:
    """Refuses a ZIP that holds anything twice, or anything but the bag."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._files: dict[str, ZipInfo] = {}  # by the ZIP's own names, which are in memory already
        folders: dict[str, ZipInfo] = {}
        self._root = _root(archive.entries)
        for entry in archive.entries:
            name = entry.filename
            group = folders if name.endswith("/") else self._files
            if group is self._files and not name.startswith(self._root):
                raise Damaged(f"{name} was added outside the package's folder.")
            if group.setdefault(name, entry) is not entry:
                raise Damaged(f"{name} is in the ZIP twice.")
        self._check_folders(folders)

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self._root) for name in self._files)

    def size(self, path: str) -> int:
        return self.require(path).file_size

    def sha256(self, path: str) -> bytes:
        sha256 = hashlib.sha256()
        for block in self._archive.read(self.require(path)):
            sha256.update(block)
        return sha256.digest()

    def whole(self, path: str) -> bytes:
        if self.size(path) > bag.LONGEST:
            raise Damaged(f"{path} is larger than {bag.LONGEST >> 20} MiB.")
        return b"".join(self._archive.read(self.require(path)))

    def lines(self, path: str) -> Iterator[bytes]:
        """Each line without its line feed."""
        rest = b""
        for block in self._archive.read(self.require(path)):
            *lines, rest = (rest + block).split(b"\n")
            if len(rest) > bag.LONGEST:
                raise Damaged(f"{path} has a line longer than {bag.LONGEST >> 20} MiB.")
            yield from lines
        if rest:
            raise Damaged(f"{path} ends in the middle of a line.")

    def require(self, path: str) -> ZipInfo:
        if (entry := self._files.get(self._root + path)) is None:
            raise Damaged(f"{path} is missing.")
        return entry

    def _check_folders(self, folders: dict[str, ZipInfo]) -> None:
        """Zipping the bag again adds an entry for each of its folders, and no other."""
        used = sorted({f"{dirname(entry.filename)}/" for entry in self._files.values()})
        for name, entry in folders.items():
            within = bisect_left(used, name)
            if entry.file_size or within == len(used) or not used[within].startswith(name):
                raise Damaged(f"The folder {name} was added.")
            list(self._archive.read(entry))  # holds its records to the directory


def _root(entries: list[ZipInfo]) -> str:
    """The bag's folder with its slash. It may have been renamed, nested or left off."""
    landmarks = (bag.TAG_MANIFEST, bag.SIGNATURE)
    names = [entry.filename for entry in entries if basename(entry.filename) in landmarks]
    if not names:
        raise Damaged(f"This ZIP is not a Bailee package: it has no {bag.TAG_MANIFEST}.")
    name = min(names, key=lambda name: name.count("/"))
    if name.startswith("/") or ".." in name.replace("\\", "/").split("/"):
        raise Damaged(f"{name} would be unzipped outside the folder that it is unzipped in.")
    return name.removesuffix(basename(name))
