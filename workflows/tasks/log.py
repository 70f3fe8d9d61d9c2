"""The log of an attempt: what its task prints and logs, without the secrets that it has read."""

import io
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from urllib.parse import quote, quote_plus

from core.text import storable

LONGEST = 64 << 10  # characters, of which the last are kept
CUT = "[The start of the log is left out.]\n"
MASK = "[secret]"
SHORTEST_SECRET = 4  # masking less would garble the text, and give the secret away


class Log(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0
        self._secrets: list[str] = []

    def begin(self, saved: str) -> None:
        self._parts, self._size = [saved], len(saved)

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # which is how click tells text streams from binary ones
            raise TypeError("The log takes text.")
        self._parts.append(text)
        self._size += len(text)
        if self._size > 2 * LONGEST:
            self.begin(self.text())
        return len(text)

    def text(self) -> str:
        if not self._size:
            return ""
        text = self.masked("".join(self._parts))
        return storable(text if len(text) <= LONGEST else CUT + text[-LONGEST:], limit=2 * LONGEST)

    def hide(self, secret: str) -> None:
        """Also as a URL, JSON or a traceback would spell it."""
        if len(secret := secret.strip()) >= SHORTEST_SECRET:
            quoted = [repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False)]
            forms = {secret, quote(secret), quote(secret, safe=""), quote_plus(secret)}
            forms.update(self._secrets, (text[1:-1] for text in quoted))
            self._secrets = sorted(forms, key=len, reverse=True)

    def masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def masked_within(self, value: object) -> object:
        if isinstance(value, dict):
            return {self.masked(key): self.masked_within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.masked_within(inner) for inner in value]
        return self.masked(value) if isinstance(value, str) else value

    @contextmanager
    def capturing(self) -> Iterator[None]:
        handler = logging.StreamHandler(self)
        handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        handler.addFilter(lambda record: not record.name.startswith(("core.", "rq.")))
        formatters = {other: other.formatter for other in logging.root.handlers}
        for other, formatter in formatters.items():  # the process's log gets the same records
            other.setFormatter(_Masking(self, formatter or logging.Formatter()))
        logging.root.addHandler(handler)
        try:
            with redirect_stdout(self), redirect_stderr(self):
                yield
        finally:
            logging.root.removeHandler(handler)
            for other, formatter in formatters.items():
                other.setFormatter(formatter)


class _Masking(logging.Formatter):
    def __init__(self, log: Log, plain: logging.Formatter) -> None:
        self._log, self._plain = log, plain

    def format(self, record: logging.LogRecord) -> str:
        return self._log.masked(self._plain.format(record))
