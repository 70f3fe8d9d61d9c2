"""The audit log."""

from collections.abc import Mapping
from typing import Any

from django.db import models

from core.models import Actor, AuditEntry


def record(
    subject: models.Model,
    action: str,
    *,
    actor: Actor,
    from_state: str = "",
    to_state: str = "",
    details: Mapping[str, Any] | None = None,
) -> None:
    """Call it in the transaction of the change."""
    AuditEntry.objects.create(
        subject_type=subject._meta.label_lower,
        subject_id=str(subject.pk),
        subject=str(subject),
        action=action,
        from_state=from_state,
        to_state=to_state,
        actor_type=actor.actor_type,
        actor=str(actor),
        details=dict(details or {}),
    )


def history(subject: models.Model) -> models.QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(
        subject_type=subject._meta.label_lower, subject_id=str(subject.pk)
    ).order_by("created_at")
