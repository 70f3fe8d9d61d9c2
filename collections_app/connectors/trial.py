"""Tries one endpoint for the author of a connector file, and says what the engine made of it."""

import json
import time
from collections.abc import Iterator
from datetime import datetime

import msgspec

from collections_app.connectors.definition import EndpointDefinition
from collections_app.connectors.errors import NotReady
from collections_app.connectors.provider import Provider
from collections_app.connectors.records import marks_of, records_of

MAX_STEPS = 10
SHOWN_RECORDS = 3


def first_page(
    provider: Provider, endpoint: EndpointDefinition, *, since: datetime, until: datetime
) -> Iterator[str]:
    """Lines that describe each step up to the first page with records."""
    checkpoint, steps = None, 0
    while steps < MAX_STEPS:
        try:
            with provider.fetch(endpoint, since=since, until=until, checkpoint=checkpoint) as page:
                body = page.body.read()
        except NotReady as later:
            yield f"{later} Waiting {later.wait:g} s."
            time.sleep(later.wait)
            continue
        yield f"{page.method} {page.url}"
        following = "more follows" if page.next else "this is the last page"
        yield f"HTTP {page.status}: {page.records:,} records in {page.size:,} bytes; {following}."
        if page.records:
            yield from _describe(provider, endpoint, body)
        if page.records or page.next is None:
            return
        checkpoint, steps = page.next, steps + 1


def _describe(provider: Provider, endpoint: EndpointDefinition, body: bytes) -> Iterator[str]:
    marks = marks_of(endpoint, body)
    if endpoint.key:
        keys = [key for key, _ in marks if key is not None]
        yield f"{len(keys):,} have a key, and {len(set(keys)):,} of those differ."
    if endpoint.time is not None:
        times = [moment for _, moment in marks if moment]
        span = f", from {min(times):%F %T} to {max(times):%F %T} UTC" if times else ""
        yield f"{len(times):,} have a time{span}."
    for record in records_of(endpoint, body)[:SHOWN_RECORDS]:
        for line in provider.hide(msgspec.json.format(bytes(record)).decode()).split("\n"):
            yield line if line.isprintable() else json.dumps(line)[1:-1]
