"""Tells open pages and event streams that something has changed. See `core.streams`."""

from django.db import models, transaction

from core import broker

CHANNEL = "bailee:live"


def publish(subject: models.Model) -> None:
    """Once the current transaction commits."""

    def nudge() -> None:
        with broker.best_effort():
            broker.client().publish(CHANNEL, str(subject.pk))

    transaction.on_commit(nudge)
