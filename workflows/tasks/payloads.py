"""The payload that a task gets, and the values of the placeholders in its options."""

from typing import Any

import msgspec

from workflows.definition import placeholders
from workflows.definition.placeholders import Unknown, descend, shown
from workflows.definition.spec import GROUPS
from workflows.models import Item, Run, Status, Worker
from workflows.services import items
from workflows.services.items import Held
from workflows.tasks.endings import Skip

MOST_RESULTS = 10_000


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


class Filler:
    """Fills in one worker's options, for one item after another."""

    def __init__(self, run: Run, worker: Worker) -> None:
        self._run, self._options = run, worker.spec.options
        self._is_needed = any(placeholders.found_in(self._options))
        self._sources: dict[str, tuple[Worker, dict[str, Any]]] = {}

    def options_for(self, item: Held) -> str | None:
        """As JSON, or None if they hold no placeholder. Raises ValueError or `Skip`."""
        if not self._is_needed:
            return None
        filled = placeholders.fill(self._options, lambda parts: self._look_up(parts, item))
        return items.as_json(filled, "The options, once filled in,")

    def _look_up(self, parts: list[str], item: Held) -> Any:
        run = self._run
        match parts[0]:
            case "item":
                return descend(fields_of(item), parts, 1)
            case "params":
                return descend(run.params, parts, 1)
            case "run":
                facts = {"id": str(run.pk), "name": run.name, "date": str(run.today)}
                return descend(facts, parts, 1)
        if parts[1] not in self._sources:
            source = run.workers.get(order=parts[1])
            self._sources[parts[1]] = source, dict(source.items.values_list("key", "pk"))
        source, ids = self._sources[parts[1]]
        if parts[2] == "results":
            done = source.items.filter(status=Status.SUCCESS).order_by("position")
            results = list(done.values_list("result", flat=True)[: MOST_RESULTS + 1])
            if len(results) > MOST_RESULTS:
                raise Unknown(f"{shown(parts)} would hold more than {MOST_RESULTS:,} results.")
            return [descend(result, parts, 3) for result in results]
        if source.status == Status.SKIP:  # perhaps with no items
            raise Skip(f"Worker {parts[1]} was skipped.")
        return descend(_result_for(item, ids, parts), parts, 3)


def _result_for(item: Held, ids: dict[str, Any], parts: list[str]) -> Any:
    """That of the earlier worker's item with the same key, or of its only item."""
    key = next(iter(ids)) if len(ids) == 1 else item.key
    if key not in ids:
        raise Unknown(
            f"{shown(parts)} has no value: worker {parts[1]} has {len(ids):,} items, and none with "
            f"the key {key}. For all of their results, write .results."
        )
    status, result = Item.objects.values_list("status", "result").get(pk=ids[key])
    if status == Status.SKIP:
        raise Skip(f"The item {key} of worker {parts[1]} was skipped.")
    if status != Status.SUCCESS:
        raise Unknown(f"{shown(parts)} has no value: that worker's item {key} is {status}.")
    return result
