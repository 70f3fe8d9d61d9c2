from collections.abc import Mapping

from django.db import models


class Status(models.TextChoices):
    """Of an item or a worker."""

    TO_DO = "to-do", "To do"
    IN_PROGRESS = "in-progress", "In progress"
    SUCCESS = "success"
    ERROR = "error"
    SKIP = "skip", "Skipped"


class RunStatus(models.TextChoices):
    TO_DO = "to-do", "To do"
    IN_PROGRESS = "in-progress", "In progress"
    PAUSED = "paused"
    DONE = "done"
    ERROR = "error"
    CANCELLED = "cancelled"


UNFINISHED = [Status.TO_DO, Status.IN_PROGRESS]
FINISHED = [Status.SUCCESS, Status.ERROR, Status.SKIP]
UNDER_WAY = [RunStatus.TO_DO, RunStatus.IN_PROGRESS, RunStatus.PAUSED]


def outcome(counts: Mapping[str, int], *, allow_empty: bool) -> Status | None:
    """What a worker's items make of it. None while any is left to run."""
    if counts[Status.TO_DO] or counts[Status.IN_PROGRESS]:
        return None
    if counts[Status.ERROR] or not (allow_empty or any(counts.values())):
        return Status.ERROR
    return Status.SUCCESS if counts[Status.SUCCESS] else Status.SKIP
