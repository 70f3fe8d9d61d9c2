"""An organisation's files as a task sees them. Each change is conditional on the lane's lease."""

from typing import IO, BinaryIO

from django.db import transaction

from core import storage, work
from core.roles import SYSTEM
from workflows.definition.paths import clean_path
from workflows.models import File, Run
from workflows.services import files


class FileArea:
    """A missing file raises FileNotFoundError."""

    def __init__(self, run: Run, lease: work.Lease) -> None:
        self._organization, self._lease = run.organization, lease

    def list(self, folder: str = "") -> list[str]:
        found = files.under(self._organization.pk, clean_path(folder))
        return list(found.values_list("path", flat=True))

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def open(self, path: str) -> BinaryIO:
        """For reading."""
        return storage.open_file(self._get(path).stored_name)

    def read(self, path: str) -> bytes:
        return storage.read(self._get(path).stored_name)

    def write(self, path: str, content: bytes | str | IO[bytes]) -> None:
        """Add or replace a file, whole or not at all."""
        files.put(
            actor=SYSTEM,
            organization=self._organization,
            path=path,
            content=content.encode() if isinstance(content, str) else content,
            fence=self._lease.confirm,
        )

    @transaction.atomic
    def delete(self, path: str) -> None:
        self._lease.confirm()
        files.delete(self._get(path), actor=SYSTEM)

    def _find(self, path: str) -> File | None:
        return File.objects.filter(organization=self._organization, path=clean_path(path)).first()

    def _get(self, path: str) -> File:
        if not (file := self._find(path)):
            raise FileNotFoundError(f"The file area has no file {path}.")
        return file
