"""How a URL that answered 202 says that its item has ended."""

from typing import Any

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.urls import reverse

from core import live
from core.errors import NotFound, TooLarge, WrongState
from core.text import storable
from workflows import json_values
from workflows.models import Item
from workflows.services import items, locks, manager, waiting
from workflows.services.items import Ending, Held, Outcome

SALT = "bailee.callback"


def url_for(item: Held) -> str:
    """The same for each attempt, since the receiver may answer a repeated call only once."""
    token = signing.Signer(salt=SALT).sign(f"{item.id}:{item.round}")
    return settings.URL + reverse("api:workflow-callback", args=[token])


@transaction.atomic
def receive(token: str, *, result: Any = None, error: str | None = None) -> None:
    """Whoever holds the token was sent the item, and may say how it ended."""
    try:
        item_id, round = signing.Signer(salt=SALT).unsign(token).split(":")
        known = Item.objects.only("run", "worker").get(pk=item_id)
    except (signing.BadSignature, Item.DoesNotExist):
        raise NotFound("There is no such callback.") from None
    run, worker = locks.lock(known.run_id), known.worker
    item = next(items.held(worker, known.pk), None)
    if not item or str(item.round) != round:
        raise WrongState("This item no longer waits for a callback.")
    if error and not item.started_at:
        return  # a repeat: this failure is on record, and the item waits for its retry
    try:
        success = Outcome(Ending.SUCCESS, result=json_values.encode(result, "The result"))
    except ValueError as fault:
        raise TooLarge(str(fault)) from None
    waiting.settle(worker, item, Outcome(Ending.ERROR, error=storable(error)) if error else success)
    manager.proceed(run, worker)
    live.publish(run)
