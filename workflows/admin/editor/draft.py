"""A definition while it is being edited, when it need not be valid."""

import json
import re
from typing import Any

import msgspec

from core.definitions import Path
from core.errors import Invalid
from workflows.definition.spec import GROUPS, MOST_WORKERS

Document = dict[str, Any]

_REFERENCE = re.compile(r"(\{\s*workers\.)([0-9]+)(?=\.)")


def read(text: str) -> Document:
    """Only as strict as the editor's own code needs."""
    try:
        draft = msgspec.json.decode(text, type=Document)
        workers = msgspec.convert(draft.get("workers"), list[Document])
        msgspec.convert([worker.get("order") for worker in workers], list[int])
        msgspec.convert([worker.get("user_code") for worker in workers], list[str])
        groups = [draft.get("params"), *(w.get(group) for w in workers for group in GROUPS)]
        msgspec.convert(groups, list[Document | None])
    except (msgspec.DecodeError, RecursionError):
        raise Invalid({"draft": "The page was not sent whole. Open the editor again."}) from None
    return draft


def get(document: Any, path: Path) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def put(document: Document, path: Path, value: Any) -> None:
    key, *rest = map(str, path)
    if rest and not isinstance(document.get(key), dict):
        document[key] = {}
    if rest:
        put(document[key], tuple(rest), value)
    else:
        document[key] = value


def drop(document: Document, path: Path) -> None:
    """Remove a key, and any group that this leaves empty."""
    if isinstance(holder := get(document, path[:-1]), dict) and path[-1] in holder:
        del holder[path[-1]]
        if not holder and len(path) > 1:
            drop(document, path[:-1])


def add_worker(draft: Document, task: str) -> int:
    workers = draft["workers"]
    if len(workers) < MOST_WORKERS:
        last = max((worker["order"] for worker in workers), default=0)
        workers.append({"order": last + 1, "user_code": task})
    return len(workers) - 1


def swap(draft: Document, first: int, second: int) -> None:
    """Two workers change places, and the placeholders that name them follow."""
    workers = draft["workers"]
    one, other = workers[first], workers[second]
    renamed = {str(one["order"]): str(other["order"]), str(other["order"]): str(one["order"])}
    one["order"], other["order"] = other["order"], one["order"]
    workers[first], workers[second] = other, one
    for worker in workers:
        if worker.get("options"):
            text = json.dumps(worker["options"])
            text = _REFERENCE.sub(lambda match: match[1] + renamed.get(match[2], match[2]), text)
            worker["options"] = json.loads(text)
