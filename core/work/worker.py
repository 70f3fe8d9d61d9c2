"""The RQ worker process."""

import redis
from django.conf import settings
from rq import SimpleWorker
from rq.serializers import JSONSerializer
from rq.worker import DequeueStrategy

from core.work import lease, presence, queues


class Worker(SimpleWorker):
    """Runs jobs in its own process, since a fork for each costs more than many jobs do."""

    def handle_warm_shutdown_request(self) -> None:
        lease.stopping.set()


def serve(*, short_only: bool) -> None:
    worker = Worker(
        queues.names(short_only=short_only),
        connection=redis.Redis.from_url(settings.REDIS_URL),
        serializer=JSONSerializer,
    )
    with presence.announced("short worker" if short_only else "worker"):
        worker.work(logging_level="WARNING", dequeue_strategy=DequeueStrategy.ROUND_ROBIN)
