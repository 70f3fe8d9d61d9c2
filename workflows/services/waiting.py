"""What ends an item's wait: a change to the thing that it began, an answer, or a callback."""

from typing import Any

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.urls import reverse

from core import events, live, work
from core.errors import NotFound, TooLarge, WrongState
from core.text import storable
from workflows import kinds
from workflows.models import Item, Worker
from workflows.services import items, locks, manager
from workflows.services.items import Ending, Held, Outcome

SALT = "bailee.callback"


def wake_items(event: events.Event) -> None:
    """Their tasks run again, and look at how things stand."""
    waiting = Item.objects.filter(subject=event.subject.pk).exclude(waiting="")
    for worker_id, lane in waiting.values_list("worker", "lane"):
        work.wake(kinds.LANE, kinds.lane_of(worker_id, lane))


def settle(worker: Worker, item: Held, outcome: Outcome) -> None:
    """End an attempt from outside its lane. Hold the run's lock, and `manager.proceed` after."""
    lane = kinds.lane_of(worker.pk, item.lane)
    work.cancel(lane, kinds.LANE)
    if items.will_retry(worker, item, outcome):
        work.add(kinds.LANE, lane, delay=items.back_off(worker, item, outcome, None))
    else:
        items.step(worker, item.lane, None, record=(item, outcome))


def callback_url(item: Held) -> str:
    """The same for each attempt, since the receiver may answer a repeated call only once."""
    token = signing.Signer(salt=SALT).sign(f"{item.id}:{item.round}")
    return settings.URL + reverse("api:workflow-callback", args=[token])


@transaction.atomic
def call_back(token: str, *, result: Any = None, error: str | None = None) -> None:
    """Whoever holds the token was sent the item, and may say how it ended."""
    try:
        item_id, round = signing.Signer(salt=SALT).unsign(token).split(":")
        known = Item.objects.get(pk=item_id)
    except (signing.BadSignature, Item.DoesNotExist):
        raise NotFound("There is no such callback.") from None
    run, worker = locks.lock(known.run_id), known.worker
    item = next((item for item in items.held(worker) if item.id == known.pk), None)
    if not item or str(item.round) != round:
        raise WrongState("This item no longer waits for a callback.")
    if error and not item.started_at:
        return  # a repeat: this failure is on record, and the item waits for its retry
    try:
        success = Outcome(Ending.SUCCESS, result=items.as_json(result, "The result"))
    except ValueError as fault:
        raise TooLarge(str(fault)) from None
    settle(worker, item, Outcome(Ending.ERROR, error=storable(error)) if error else success)
    manager.proceed(run, worker)
    live.publish(run)
