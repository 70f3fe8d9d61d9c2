"""Names a fault by its key and its line."""

from core.errors import Invalid

WHOLE = "definition"  # the field that a fault of the whole file is reported under

Path = tuple[str | int, ...]


def invalid(faults: list[tuple[Path, str]], lines: dict[Path, int]) -> Invalid:
    fields: dict[str, list[str]] = {}
    for path, message in faults:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        known = (lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in lines)
        line = next(known, None)
        fields.setdefault(_shown(name.removeprefix(".")) or WHOLE, []).append(
            _shown(f"Line {line}: {message}" if line else message)
        )
    return Invalid(fields)


def _shown(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:500])
