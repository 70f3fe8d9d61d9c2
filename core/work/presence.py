"""Which processes are alive. RQ's own register remembers a killed worker for minutes."""

import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from core import broker

PREFIX = "bailee:alive:"
EVERY, SILENCE = 2, 10  # seconds


@contextmanager
def announced(role: str) -> Iterator[None]:
    key, ended = f"{PREFIX}{role}:{secrets.token_hex(8)}", threading.Event()

    def announce() -> None:
        while not ended.is_set():
            with suppress(RedisError):
                broker.client().set(key, "", ex=SILENCE)
            ended.wait(EVERY)

    threading.Thread(target=announce, name="presence", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        with suppress(RedisError):
            broker.client().delete(key)


def alive() -> Counter[str]:
    """How many processes of each role there are: worker, short worker, tick."""
    keys = set(broker.client().scan_iter(f"{PREFIX}*", count=1000))
    return Counter(key.decode().split(":")[2] for key in keys)
