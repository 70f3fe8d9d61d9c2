"""JSON values as the text of a form field, and back. Text that is unchanged keeps its value."""

import json
from contextlib import suppress
from typing import Any

import msgspec

KINDS = {
    "text": "Text",
    "number": "Number",
    "flag": "Yes or no",
    "lines": "List, one to a line",
    "json": "JSON",
}
_FLAGS = {"yes": True, "on": True, "true": True, "no": False, "false": False, "": False}


def kind_of(value: Any) -> str:
    match value:
        case bool():
            return "flag"
        case int() | float():
            return "number"
        case str():
            return "text"
        case list() if all(isinstance(one, str) and one and "\n" not in one for one in value):
            return "lines"
    return "json"


def text_of(value: Any, kind: str) -> str:
    if value is None and kind != "json":
        return ""
    if kind == "flag" and isinstance(value, bool):
        return "yes" if value else "no"
    if kind == "lines" and isinstance(value, list):
        return "\n".join(map(str, value))
    if kind != "json" and isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def is_unchanged(text: str, value: Any, kind: str) -> bool:
    if kind == "flag" and not isinstance(value, str):
        return _FLAGS.get(text.strip().lower()) == bool(value)
    return text.splitlines() == text_of(value, kind).splitlines()


def value_of(text: str, kind: str) -> Any:
    """Raises ValueError if the text is not of that kind."""
    text = text.replace("\r\n", "\n").strip()
    match kind:
        case "lines":
            return [line.strip() for line in text.split("\n") if line.strip()]
        case "flag" if text.lower() in _FLAGS:
            return _FLAGS[text.lower()]
        case "text":
            return text
        case "number" | "json":
            with suppress(msgspec.DecodeError, RecursionError):
                return msgspec.json.decode(text, type=int | float if kind == "number" else Any)
    wanted = {"flag": "yes or no", "number": "a number such as 1234.5"}.get(kind, "JSON")
    raise ValueError(f"This should be {wanted}.")
