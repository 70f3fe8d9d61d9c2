"""Text from outside, made fit to keep."""

import re

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, *, limit: int = 2000) -> str:
    """`text`, cut to `limit`, with a visible escape for what PostgreSQL and UTF-8 cannot hold."""
    cut = text if len(text) <= limit else text[: limit - 1] + "…"
    return UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], cut)
