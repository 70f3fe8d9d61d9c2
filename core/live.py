"""Tells open pages and event streams that something has changed. See `core.streams`."""

from django.db import models, transaction

from core import broker

CHANNEL = "bailee:live"


def publish(subject: models.Model) -> None:
    """Once the current transaction commits."""
    transaction.on_commit(lambda: announce(subject))


def announce(subject: models.Model) -> None:
    """At once, and with no use for the database."""
    with broker.best_effort():
        broker.client().publish(CHANNEL, str(subject.pk))
