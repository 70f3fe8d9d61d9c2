"""From a YAML or JSON file, as people save it, to plain data."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from core.definitions.faults import WHOLE, Path, invalid
from core.errors import Invalid

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep."

_NOT_JSON = "JSON has no comments, and has quotes around text."
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_HINTS = {
    "\u00a0": ". There is a no-break space here, as in text copied from a web page",
    r"(?m)^\s*/[/*]": ". JSON has no comments",
    "```": ". Remove the lines of backticks",
}


def text_of(source: bytes | str) -> str:
    """A file as its editor showed it."""
    if len(source) > MAX_BYTES:
        raise Invalid({WHOLE: f"The file is larger than {MAX_BYTES >> 20} MiB."})
    if isinstance(source, bytes):
        try:
            source = source.decode(json.detect_encoding(source))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise Invalid({WHOLE: f"Line {line}: This is not UTF-8. Save it as UTF-8."}) from None
    text = re.sub(r"\r+\n?", "\n", source.lstrip("\ufeff"))
    return re.sub(r"(?m)(?<![ \t])[ \t]++$", "", text)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


class Document:
    """Builds plain data from YAML's events, noting the line of every key."""

    def __init__(self) -> None:
        self.lines: dict[Path, int] = {}
        self._anchors: dict[str, Any] = {}

    def read(self, text: str) -> Any:
        self._is_json = bool(re.match(r'\s*\{\s*"', text))
        if text.lstrip().startswith("{"):
            text = text.replace("\t", " ")  # JSON may be indented with tabs
        try:
            self._events = iter(YAML(typ="safe", pure=True).parse(text))
            found = [
                self._value(next(self._events), ())
                for event in self._events
                if isinstance(event, events.DocumentStartEvent)
            ]
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1
            problem = str(error.problem).replace("character '\\t'", "a tab")
            nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
            problem += "".join(hint for sign, hint in _HINTS.items() if re.search(sign, nearby))
            raise Invalid({WHOLE: f"Line {line}: This is not YAML or JSON: {problem}."}) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise Invalid({WHOLE: f"Line {line}: There is a control character here."}) from None
        except (YAMLError, ValueError, AssertionError):  # as ruamel meets a bad escape or %YAML
            raise Invalid({WHOLE: "This is not YAML or JSON."}) from None
        found = [document for document in found if document is not None]
        if len(found) != 1:
            raise Invalid({WHOLE: f"The file must hold one definition; it has {len(found)}."})
        return found[0]

    def _value(self, event: Any, path: Path) -> Any:
        self.lines.setdefault(path, event.start_mark.line + 1)
        if len(path) > MAX_DEPTH:
            raise self._refuse(path, TOO_DEEP)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(path, f"No anchor &{event.anchor} is defined above this.")
            return self._anchors[event.anchor]
        if event.tag:
            raise self._refuse(path, "YAML tags are not used. Put quotes around text with a !.")
        value: Any
        if isinstance(event, events.ScalarEvent) and self._is_json and not event.style:
            try:  # YAML would read `5 // five` as text
                value = json.loads(event.value)
            except ValueError:
                raise self._refuse(path, _NOT_JSON) from None
        elif isinstance(event, events.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, (*path, n)) for n, item in enumerate(self._children())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, events.ScalarEvent):
                raise self._refuse(path, "A key must be plain text.")
            place = (*path, key.value)
            self.lines[place] = key.start_mark.line + 1
            if self._is_json and not key.style:
                raise self._refuse(place, _NOT_JSON)
            if key.value in mapping:
                raise self._refuse(place, "This key is given twice.")
            mapping[key.value] = self._value(next(self._events), place)
        merged = mapping.pop("<<", {})
        if not isinstance(merged, dict) or len(merged) > 100:
            raise self._refuse((*path, "<<"), "This must name one anchor of up to 100 keys.")
        return merged | mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _refuse(self, path: Path, message: str) -> Invalid:
        return invalid([(path, message)], self.lines)


def _scalar(event: Any) -> object:
    """Text stays as typed (no, 007, 1.10, 12:30, dates) unless nothing is lost by converting."""
    text: str = event.value
    if event.style:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"-?[0-9]{1,100}(\.[0-9]+)?", text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text
