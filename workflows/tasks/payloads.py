"""The payload that a task gets."""

from typing import Any

import msgspec

from workflows.definition import placeholders
from workflows.definition.spec import GROUPS
from workflows.models import Item, Run, Worker
from workflows.services.items import Held


def fields_of(item: Held | Item) -> dict[str, str | None]:
    values = {name: getattr(item, name) for name in placeholders.ITEM_FIELDS}
    return {name: None if value is None else str(value) for name, value in values.items()}


def payload_of(run: Run, worker: Worker, item: Held | Item, options: Any = None) -> dict[str, Any]:
    """A copy that a task may change. `options` are the filled-in ones, where they differ."""
    spec = msgspec.json.decode(worker.spec_json)
    return {
        "run": str(run.pk),
        "organization": run.organization.slug,
        "worker": worker.order,
        "params": msgspec.json.decode(msgspec.json.encode(run.params)),
        **{group: spec.get(group) for group in GROUPS},
        **({} if options is None else {"options": options}),
        "item": fields_of(item),
    }
