"""Leased work. PostgreSQL holds what is unfinished, and RQ workers run it."""

from core.work.kinds import Retry, backoff, duty, kind, log_and_drop
from core.work.lease import Lease, LeaseLost
from core.work.queues import add, cancel, has_idle_worker, wake

__all__ = [
    "Lease",
    "LeaseLost",
    "Retry",
    "add",
    "backoff",
    "cancel",
    "duty",
    "has_idle_worker",
    "kind",
    "log_and_drop",
    "wake",
]
