"""Leased work. PostgreSQL holds what is unfinished, and RQ workers run it."""

from core.work.kinds import Retry, backoff, duty, kind, log_and_drop
from core.work.lease import Lease, LeaseLost
from core.work.queues import add, cancel, wake

__all__ = [
    "Lease",
    "LeaseLost",
    "Retry",
    "add",
    "backoff",
    "cancel",
    "duty",
    "kind",
    "log_and_drop",
    "wake",
]
