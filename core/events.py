"""Tells other apps what happened, inside the transaction in which it happens.

A subscriber adds work, and does no I/O itself. If it fails, the change is undone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from core.models import Actor, Owned


@dataclass(frozen=True)
class Event:
    name: str  # such as collection.delivered
    subject: Owned
    actor: Actor


Subscriber = Callable[[Event], None]
_subscribers: list[tuple[tuple[str, ...], Subscriber]] = []


def on(*patterns: str) -> Callable[[Subscriber], Subscriber]:
    """Subscribe to the events whose names match a pattern, such as `collection.*`."""

    def subscribe(subscriber: Subscriber) -> Subscriber:
        _subscribers.append((patterns, subscriber))
        return subscriber

    return subscribe


def emit(name: str, subject: Owned, *, actor: Actor) -> None:
    for patterns, subscriber in _subscribers:
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            subscriber(Event(name, subject, actor))
