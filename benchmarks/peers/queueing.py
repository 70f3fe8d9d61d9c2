"""DBOS, at its best. A job is a workflow with no steps: the least that commits a result."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.synchronize import Event
from pathlib import Path
from threading import Semaphore
from typing import Any

from benchmarks.api import expect
from benchmarks.bench import Timer
from benchmarks.meter import Measure

VERSION = "bench"


def many(timed: Timer, folder: Path, url: str, number: int, concurrency: int) -> Measure:
    import sqlalchemy
    from dbos import DBOSClient

    queue, spawn = secrets.token_hex(4), get_context("spawn")
    ready, over = spawn.Event(), spawn.Event()
    second = spawn.Process(target=_serve, args=[url, queue, concurrency // 2, ready, over])
    unfinished = sqlalchemy.text(
        "SELECT 1 FROM dbos.workflow_status WHERE queue_name = :queue "
        "AND status IN ('ENQUEUED', 'PENDING') LIMIT 1"
    )
    with _launched(url, queue, concurrency // 2):
        second.start()
        try:
            expect("the second process being ready", ready.wait(120), True)
            client = DBOSClient(system_database_url=url)
            engine = sqlalchemy.create_engine(url.replace("://", "+psycopg://"))
            options: Any = {"queue_name": queue, "workflow_name": "nothing", "app_version": VERSION}
            with timed() as measure:
                with engine.begin() as transaction:
                    for key in range(number):
                        client.enqueue_in_transaction(transaction, options, key)
                with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as database:
                    while database.execute(unfinished, {"queue": queue}).first():
                        time.sleep(0.1)  # as often as Bailee's event stream looks
        finally:
            over.set()
            second.join()
        _check(queue, number)
    return measure


def chain(timed: Timer, folder: Path, url: str, number: int) -> Measure:
    from dbos import DBOS

    queue = secrets.token_hex(4)
    with _launched(url, queue, 1) as nothing:
        with timed() as measure:
            for key in range(number):
                handle = DBOS.enqueue_workflow(queue, nothing, key)
                DBOS.wake_queue(queue)
                _ran.acquire()  # so that it asks for the result only when that is about to be there
                handle.get_result(polling_interval_sec=0.001)
        _check(queue, number)
    return measure


_ran = Semaphore(0)


@contextmanager
def _launched(url: str, queue: str, concurrency: int) -> Iterator[Callable[[int], int]]:
    from dbos import DBOS

    def nothing(key: int) -> int:
        _ran.release()
        return key

    workflow = DBOS.workflow(name="nothing")(nothing)
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "application_version": VERSION,
            "executor_id": str(os.getpid()),
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.listen_queues([queue])
    DBOS.launch()
    try:
        polling = 0.01 if concurrency > 1 else 1  # a chain wakes the queue itself
        DBOS.register_queue(queue, worker_concurrency=concurrency, polling_interval_sec=polling)
        time.sleep(1.5)  # until its thread for the new queue has started
        yield workflow
    finally:
        DBOS.destroy()


def _serve(url: str, queue: str, concurrency: int, ready: Event, over: Event) -> None:
    with _launched(url, queue, concurrency):
        ready.set()
        over.wait()


def _check(queue: str, number: int) -> None:
    from dbos import DBOS

    done = DBOS.list_workflows(queue_name=queue, status="SUCCESS", load_input=False)
    expect("results", sorted(int(one.output or 0) for one in done), list(range(number)))
