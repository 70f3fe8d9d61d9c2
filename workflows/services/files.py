"""An organisation's file area. Bytes that a change leaves unnamed go in the next sweep."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from core import access, audit, downloads, storage, sweeping, work
from core.errors import Invalid
from core.models import Actor, Organization, User
from core.roles import STAFF
from workflows.definition.paths import clean_path
from workflows.models import File


def path_of(written: str) -> str:
    try:
        path = clean_path(written)
    except ValueError as error:
        raise Invalid({"path": str(error)}) from None
    if not path:
        raise Invalid({"path": "Give the file a name."})
    return path


def under(organization_id: UUID, folder: str) -> QuerySet[File]:
    """By name, the files in a folder and its subfolders, or the one file with that path."""
    inside = Q(path__startswith=f"{folder}/") | Q(path=folder) if folder else Q()
    return File.objects.filter(inside, organization=organization_id).order_by("path")


def put(
    *,
    actor: Actor,
    organization: Organization,
    path: str,
    content: bytes | IO[bytes],
    fence: Callable[[], None] = lambda: None,
) -> File:
    """Add or replace a file. A job passes a `fence` that confirms its lease."""
    access.require(actor, STAFF, "upload files")
    organization, path = access.get(Organization, actor, pk=organization.pk), path_of(path)
    stored = storage.put(f"{File.FOLDER}/{organization.pk}", "", content)
    values = {"stored_name": stored.name, "size": stored.size, "sha256": stored.sha256}
    with transaction.atomic():
        fence()
        file, _ = File.objects.update_or_create(
            organization=organization, path=path, defaults=values | {"changed_at": timezone.now()}
        )
        if isinstance(actor, User):
            audit.record(file, "upload", actor=actor, details={"sha256": file.sha256})
    return file


@transaction.atomic
def delete(file: File, *, actor: Actor) -> None:
    file = access.lock(file, actor)
    audit.record(file, "delete", actor=actor)
    file.delete()


def download(file: File, *, actor: Actor) -> str:
    """A short-lived link. Handing it out goes on record."""
    file = access.get(File, actor, pk=file.pk)
    audit.record(file, "download", actor=actor)
    name = PurePosixPath(file.path).name
    again = reverse("admin:workflows_file_download", args=[file.pk])
    return downloads.link(
        file.stored, filename=name, content_type="application/octet-stream", again=again
    )


def sweep(lease: work.Lease) -> None:
    def named(names: list[str]) -> list[str]:
        lease.extend(300)
        kept = File.objects.filter(stored_name__in=names)
        return list(kept.values_list("stored_name", flat=True))

    sweeping.sweep(File.FOLDER, named=named, evidence=False)


def were_ever_used() -> bool:
    return next(storage.walk(File.FOLDER), None) is not None
