"""One turn of a collection's fetch job.

Threads fetch, hash and store pages. This thread deals out the slices and commits what has come
in, a few times a second, on condition that it still holds the lease.
"""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from django.utils import timezone

from collections_app.collector import providers
from collections_app.collector.lane import Got, Lane
from collections_app.connectors.errors import ProviderError
from collections_app.connectors.provider import Provider
from collections_app.models import Page, Slice
from core import storage
from core.work import Lease, LeaseLost
from core.work.lease import stopping

REQUESTS_AT_ONCE = 32
COMMIT_SECONDS = 0.1
LONGEST_IDLE = 1.0  # seconds; a longer wait gives the RQ worker back
STEP_SECONDS = 900  # a step's requests are bounded well within this

Outcome = Got | Exception


class Turn:
    def __init__(
        self,
        lease: Lease,
        provider: Provider,
        lanes: list[Lane],
        *,
        folder: str,
        save: Callable[[], None],
    ) -> None:
        self._lease, self._provider, self._lanes = lease, provider, lanes
        self._folder, self._save = folder, save
        self._outcomes: SimpleQueue[tuple[Lane, Slice, Outcome]] = SimpleQueue()
        self._in_flight = 0
        self._over = threading.Event()
        self._handover = threading.Lock()

    def run(self) -> float | None:
        """Returns the seconds until the next turn is due, or None if every slice has ended."""
        try:
            self._loop()
            self._save()
        except LeaseLost:  # the commit was undone, so no row will ever name these files
            for lane in self._lanes:
                for page in lane.pages:
                    storage.discard(page.file)
            raise
        finally:
            self._abandon()
        return 0 if self._in_flight else self._seconds_until_due()

    def _loop(self) -> None:
        saved = time.monotonic()
        while not stopping.is_set():
            self._lease.keep_going(STEP_SECONDS)
            giving_way = self._lease.should_give_way
            if not giving_way:
                self._launch()
            wait = self._seconds_until_due()
            if not self._in_flight and (giving_way or wait is None or wait > LONGEST_IDLE):
                return
            if time.monotonic() - saved >= COMMIT_SECONDS:
                self._save()
                saved = time.monotonic()
            self._gather(min(wait or COMMIT_SECONDS, COMMIT_SECONDS))

    def _launch(self) -> None:
        """Endpoints take turns, the least busy first."""
        now, lanes = timezone.now(), list(self._lanes)
        while lanes and self._in_flight < REQUESTS_AT_ONCE:
            lane = min(lanes, key=lambda lane: lane.in_flight)
            if slice := lane.take(now):
                self._in_flight += 1
                # A daemon, so that a stalled provider cannot delay a pause or a shutdown.
                threading.Thread(target=self._step, args=[lane, slice], daemon=True).start()
            else:
                lanes.remove(lane)

    def _gather(self, seconds: float) -> None:
        try:
            while True:
                lane, slice, outcome = self._outcomes.get(timeout=seconds)
                if not isinstance(outcome, Got | ProviderError):
                    raise outcome
                self._in_flight -= 1
                lane.settle(slice, outcome)
                seconds = 0
        except Empty:
            pass

    def _seconds_until_due(self) -> float | None:
        due = min((due for lane in self._lanes if (due := lane.due)), default=None)
        return None if due is None else max((due - timezone.now()).total_seconds(), 0)

    def _step(self, lane: Lane, slice: Slice) -> None:
        providers.begin_step(halt=self._over)
        outcome: Outcome
        try:
            outcome = self._fetch(lane, slice)
        except Exception as error:
            outcome = error
        with self._handover:
            if not self._over.is_set():
                self._outcomes.put((lane, slice, outcome))
                return
        _discard(outcome)

    def _fetch(self, lane: Lane, slice: Slice) -> Got:
        with self._provider.fetch(
            lane.definition, since=slice.since, until=slice.until, checkpoint=slice.checkpoint
        ) as fetched:
            file = storage.put(f"{self._folder}/{lane.endpoint.name}", ".json", fetched.body)
        page = Page(
            endpoint=lane.endpoint,
            slice_number=slice.number,
            file=file.name,
            size=file.size,
            sha256=file.sha256,
            method=fetched.method,
            url=fetched.url,
            status=fetched.status,
            request_id=fetched.request_id or "",
            fetched_at=fetched.fetched_at,
            records=fetched.records,
            skipped=fetched.skipped or "",
            echoes_secret=fetched.echoes_secret,
        )
        return Got(page, fetched.next)

    def _abandon(self) -> None:
        with self._handover:
            self._over.set()
        while not self._outcomes.empty():
            _discard(self._outcomes.get()[2])


def _discard(outcome: Outcome) -> None:
    if isinstance(outcome, Got):
        storage.discard(outcome.page.file)
