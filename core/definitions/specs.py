"""From plain data to a pydantic model, with faults that a person can act on."""

import difflib
import json
import math
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from core.definitions.faults import Path, invalid
from core.definitions.files import (
    MAX_BYTES,
    MAX_DEPTH,
    TOO_DEEP,
    Document,
    text_of,
    without_repeats,
)
from core.errors import Invalid
from core.text import UNSTORABLE

MAX_VALUES = 200_000

Model = TypeVar("Model", bound=BaseModel)

_WORDING = {
    "missing": "This key is required.",
    "extra_forbidden": "This is not a known key.",
    "union_tag_not_found": "This needs the key {discriminator}.",
    "union_tag_invalid": "{discriminator} must be one of {expected_tags}, not '{tag}'.",
    "string_type": "This should be text. In YAML, put quotes around text that starts with {{ or [.",
    **dict.fromkeys(("tuple_type", "list_type"), "This should be a list."),
    **dict.fromkeys(
        ("model_type", "dict_type", "model_attributes_type"), "This should hold keys and values."
    ),
}


class Fault(ValueError):
    """Raised by a validator to point at a key below the value that it checks."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Spec(BaseModel):
    """The base of every part of a definition: frozen, and strict about its keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    close = difflib.get_close_matches(str(key).lower(), known, n=1)
                    hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                    raise Fault(f"This is not a known key. {hint}", key)
        return data

    @classmethod
    def whereabouts(cls, data: Any, path: Path) -> str:
        """Words to put before a fault's message, where its path would tell a reader too little."""
        return ""


def parse(model: type[Model], source: bytes | str, context: object = None) -> Model:
    """The model that a YAML or JSON file describes. `Invalid` names the key and its line.

    `context` goes to the model's validators.
    """
    text = text_of(source)
    document = Document()
    try:
        data = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError):
        data = document.read(text)  # which also finds the line of a fault in JSON
    result = _check(model, data, context)
    if not isinstance(result, list):
        return result
    if not document.lines:
        with suppress(Invalid):  # the rare JSON that is not YAML goes without line numbers
            document.read(text)
    raise invalid(result, document.lines)


def validate(model: type[Model], data: object, context: object = None) -> Model:
    """The same for a definition that arrives already decoded."""
    result = _check(model, data, context)
    if isinstance(result, list):
        raise invalid(result, {})
    return result


def _check(model: type[Model], data: object, context: object) -> Model | list[tuple[Path, str]]:
    """The model, or else the faults."""
    if fault := _past_limits(data):
        return [fault]
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        faults = [explain(details, data) for details in error.errors()[:20]]
    spec = model if issubclass(model, Spec) else Spec
    return [(path, spec.whereabouts(data, path) + message) for path, message in faults]


def _past_limits(data: object) -> tuple[Path, str] | None:
    # Counted on the data and not the file, since anchors can multiply a small one.
    waiting: list[tuple[Path, object]] = [((), data)]
    values = size = 0
    while waiting:
        path, value = waiting.pop()
        if len(path) > MAX_DEPTH:
            return path, TOO_DEEP
        if isinstance(value, dict | list):
            values += len(value)
            if values > MAX_VALUES:
                return (), f"This holds more than {MAX_VALUES:,} values."
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*path, key), item) for key, item in items]
        elif isinstance(value, float) and not math.isfinite(value):
            return path, "This is not a finite number."
        for text in (*path[-1:], value):
            if isinstance(text, str):
                size += len(text)
                if size > MAX_BYTES:
                    return (), f"This holds more than {MAX_BYTES >> 20} MiB of text."
                if UNSTORABLE.search(text):
                    return path, "This holds NUL or half of a surrogate pair."
    return None


def explain(details: ErrorDetails, data: Any) -> tuple[Path, str]:
    """Where in `data` one of pydantic's errors lies, and what to tell a person."""
    context, location = details.get("ctx", {}), details["loc"]
    path: list[str | int] = []
    is_missing = details["type"] == "missing"
    # A location also names the branches of unions, unlike the file.
    for part in location[:-1] if is_missing else location:
        if (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and isinstance(part, int) and part < len(data)
        ):
            path.append(part)
            data = data[part]  # type: ignore[index]
    if is_missing:
        path.append(location[-1])
    if isinstance(cause := context.get("error"), ValueError):
        return (*path, *getattr(cause, "path", ())), str(cause)
    if details["type"] in _WORDING:
        return tuple(path), _WORDING[details["type"]].format(**context)
    return tuple(path), details["msg"].replace("Input should", "This should") + "."
