"""The one RQ job: claims a row of work, runs its kind, and deals with how that ended."""

import faulthandler
import logging
from contextlib import suppress

from django.conf import settings
from django.db import InterfaceError, OperationalError, close_old_connections
from redis import RedisError

from core import logs
from core.keys import KeysMissing
from core.storage import BackupRunning, StorageUnavailable
from core.text import storable
from core.work import heartbeat
from core.work.kinds import KINDS, Kind, Retry, backoff
from core.work.lease import Lease, LeaseLost

logger = logging.getLogger(__name__)

MOST_LOST_LEASES = 5
OUTAGES = (OperationalError, InterfaceError, StorageUnavailable, RedisError, KeysMissing)


def run(work_id: str) -> None:
    close_old_connections()
    if not (lease := Lease.claim(work_id)):
        return
    kind = KINDS[lease.kind]
    lease.extend(kind.seconds)
    try:
        with logs.about(work=lease.kind, subject=lease.subject), heartbeat.keeping_alive(lease):
            _attempt(kind, lease)
        lease.row.delete()  # still there only if the job neither finished nor released it
    except LeaseLost:
        pass
    except OUTAGES as error:
        delay = settings.RETRY_BASE_SECONDS
        if isinstance(error, BackupRunning):
            delay = settings.LEASE_SECONDS
        else:
            logger.warning("%s %s will run again: %s", lease.kind, lease.subject, error)
        close_old_connections()
        with suppress(LeaseLost, *OUTAGES):  # failing that, the lease runs out
            lease.release(delay=delay, error=storable(str(error)))
    finally:
        faulthandler.cancel_dump_traceback_later()


def _attempt(kind: Kind, lease: Lease) -> None:
    if lease.lost_leases >= MOST_LOST_LEASES:
        kind.give_up(
            lease, f"Its RQ worker died or hung {lease.lost_leases} times in a row on this work."
        )
        return
    try:
        kind.run(lease)
    except (LeaseLost, *OUTAGES):
        raise
    except Retry as error:
        _failed(kind, lease, str(error))
    except Exception as error:
        logger.exception("%s %s failed", lease.kind, lease.subject)
        _failed(kind, lease, f"{type(error).__name__}: {error}")


def _failed(kind: Kind, lease: Lease, reason: str) -> None:
    if lease.attempts < kind.retries:
        lease.release(delay=backoff(lease.attempts + 1), error=storable(reason), failed=True)
    else:
        kind.give_up(lease, storable(reason))
