"""What a run can keep as JSON: its params, and an item's result, state and filled-in options."""

import math
from typing import Any

import msgspec

from core.definitions import Path

LARGEST = 1 << 20  # bytes
DEEPEST = 200  # so that every page and call can read it back


def encode(value: Any, what: str) -> str:
    """Raises ValueError, naming `what`, for a value that would not come back as it is."""
    try:
        encoded = msgspec.json.encode(value)
        read_back = msgspec.json.decode(encoded) if len(encoded) <= LARGEST else None
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{what} cannot be written as JSON: {error}.") from None
    if len(encoded) > LARGEST:
        raise ValueError(too_large(what))
    if _depth_of(read_back) > DEEPEST:
        raise ValueError(f"{what} is nested more than {DEEPEST} deep.")
    if read_back != value or b"\\u0000" in encoded:  # which spares most values the slow check
        _check(value, what, ())
    return encoded.decode()


def too_large(what: str) -> str:
    return f"{what} is larger than {LARGEST >> 20} MiB. Put it in a file."


def _depth_of(plain: Any) -> int:
    depth, level = 0, [plain]
    while level := [one for one in level if type(one) in (dict, list)]:
        depth += 1
        level = [inner for one in level for inner in (one.values() if type(one) is dict else one)]
    return depth


def _check(value: Any, what: str, path: Path) -> None:
    """For what msgspec would write as null, and what PostgreSQL would drop or refuse."""
    if isinstance(value, str):
        if "\0" in value:
            raise _refusal(what, "a NUL character", path)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _refusal(what, f"{value}, which is not a JSON number,", path)
    elif isinstance(value, dict | list | tuple):
        if isinstance(value, dict):
            _check_keys(value, what, path)
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _check(inner, what, (*path, key))
    elif (plain := msgspec.to_builtins(value)) is not value:  # a dataclass or a set, say
        _check(plain, what, path)


def _check_keys(mapping: dict[Any, Any], what: str, path: Path) -> None:
    keys = msgspec.to_builtins(dict.fromkeys(mapping), str_keys=True)
    if len(keys) < len(mapping):
        raise _refusal(what, "two keys that are the same as text", path)
    _check("".join(keys), what, path)


def _refusal(what: str, fault: str, path: Path) -> ValueError:
    place = f"{fault} at {'.'.join(map(str, path))[:200]}" if path else fault.rstrip(",")
    return ValueError(f"{what} holds {place}.")
