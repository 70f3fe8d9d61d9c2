"""The RQ worker process."""

import ctypes
import gc
import time

import redis
from django.conf import settings
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker import DequeueStrategy

from core.work import lease, presence, queues

LONG_JOB = 0.2  # seconds; a shorter one cannot have used much memory

# glibc keeps what each thread has freed, so one job's memory would add to the next one's.
_libc = ctypes.CDLL(None)
_give_memory_back = getattr(_libc, "malloc_trim", lambda spare: None)
_set_malloc_option = getattr(_libc, "mallopt", lambda option, value: None)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Worker(SimpleWorker):
    """Runs jobs in its own process, since a fork for each costs more than many jobs do."""

    def execute_job(self, job: Job, queue: Queue) -> None:
        began = time.monotonic()
        super().execute_job(job, queue)
        if time.monotonic() - began > LONG_JOB:
            _give_memory_back(0)

    def handle_warm_shutdown_request(self) -> None:
        lease.stopping.set()


def serve(*, short_only: bool) -> None:
    worker = Worker(
        queues.names(short_only=short_only),
        connection=redis.Redis.from_url(settings.REDIS_URL),
        serializer=JSONSerializer,
    )
    # Left to itself, glibc would let each thread keep as much as the largest page that it has read.
    _set_malloc_option(M_MMAP_THRESHOLD, 1 << 20)
    _set_malloc_option(M_TRIM_THRESHOLD, 4 << 20)
    gc.freeze()  # or each full collection would walk all that was imported
    with presence.announced("short worker" if short_only else "worker"):
        worker.work(logging_level="WARNING", dequeue_strategy=DequeueStrategy.ROUND_ROBIN)
