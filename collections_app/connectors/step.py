"""One step through an endpoint: which request comes next."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from collections_app.connectors import templates
from collections_app.connectors.checkpoint import Checkpoint, Place
from collections_app.connectors.definition import Definition
from collections_app.connectors.endpoint import Call, EndpointDefinition, Listing, span
from collections_app.connectors.errors import CursorRejected, Failed
from collections_app.connectors.paging import ByParameter, Counted, Linked
from collections_app.connectors.secrets import Secrets
from collections_app.connectors.session import Request, elsewhere
from core.epochs import EPOCH


class Step:
    def __init__(
        self,
        definition: Definition,
        endpoint: EndpointDefinition,
        values: dict[str, Any],
        secrets: Secrets,
        window: tuple[datetime | None, datetime],
        checkpoint: Checkpoint,
    ) -> None:
        self.endpoint, self.secrets, self.at = endpoint, secrets, checkpoint
        self.base = templates.address(endpoint.base_url or definition.base_url, values)
        self.throttle_when = (*endpoint.throttle_when, *definition.throttle_when)
        self.failure_when = (*endpoint.failure_when, *definition.failure_when)
        self.retry_when = definition.retry_when
        self.values = dict(values)
        self._choose_variant()
        if endpoint.windowed:
            self._choose_window(*window, endpoint.time_format or definition.time_format)
        if checkpoint.parents:
            self.values["parent"] = secrets.unseal(checkpoint.parents[0])
        if checkpoint.job is not None:
            self.values["job"] = secrets.unseal(checkpoint.job)

        self.job = None if checkpoint.ready else endpoint.job
        self.listing: Listing = endpoint
        self.place = checkpoint.place
        if endpoint.parent and "parent" not in self.values:
            self.listing, self.place = endpoint.parent, checkpoint.parent_place or Place()

    def _choose_variant(self) -> None:
        """A filter with many values is fetched value by value, unless a body takes the list."""
        parent = self.endpoint.parent
        named_by = parent.named_by if parent and parent.named_by in self.values else None
        calls = (self.endpoint, None if named_by else parent, self.endpoint.job)
        names = {named_by}.union(*(call.uses_singly for call in calls if call))
        lists = sorted(
            name for name, value in self.values.items() if isinstance(value, list) and name in names
        )
        self.variants = math.prod(len(self.values[name]) for name in lists)
        rest = self.at.variant
        for name in lists:
            rest, index = divmod(rest, len(self.values[name]))
            self.values[name] = self.values[name][index]
        if named_by:
            self.values["parent"] = self.values[named_by]

    def _choose_window(self, since: datetime | None, until: datetime, time_format: str) -> None:
        now, reach = datetime.now(UTC), span(self.endpoint.reach, self.values)
        if self.at.since:
            since = datetime.fromisoformat(self.at.since)
        elif since is None or (reach and since < now - reach):
            # Never left out: providers then choose a short window of their own, and say nothing.
            reach = reach or self.endpoint.retention_for(self.values)
            since = max(now - reach, EPOCH) if reach else EPOCH
            self.at = replace(self.at, since=since.isoformat())
        margin = templates.unit_of(time_format) * self.endpoint.excludes_ends
        since, until = max(since - margin, EPOCH), max(since, until) + margin
        self.values["since"] = templates.instant(since, time_format, round_up=False)
        self.values["until"] = templates.instant(until, time_format, round_up=True)

    def request(self) -> Request:
        if self.at.finished:
            raise Failed(self.at.shortfall)
        if self.job:
            return self._build(self.job if self.at.job is None else Call(path=self.job.poll))
        paging, position = self.listing.pagination, self.place.position
        if isinstance(position, str):
            position = self.secrets.unseal(position)
        if isinstance(paging, Linked) and position is not None:
            if other := elsewhere(str(position), self.base):  # the address has been corrected
                raise CursorRejected(f"The saved link leads to another origin, {other}.")
            return Request(str(position), self._build(self.listing).body)
        if isinstance(paging, Counted) and position is None:
            position = paging.start
        if isinstance(paging, ByParameter) and position is not None:
            return self._build(self.listing, {paging.param: position}, in_body=paging.in_body)
        return self._build(self.listing)

    def probe(self) -> Request:
        return self._build(Call(path=self.job.probe)) if self.job else self.request()

    def _build(
        self, call: Call, paging: dict[str, Any] | None = None, *, in_body: bool = False
    ) -> Request:
        params = templates.query(call.params, self.values)
        body = templates.body(call.body, self.values)
        (body if in_body else params).update(paging or {})
        url = templates.with_query(templates.join(self.base, call.path, self.values), params)
        return Request(url, None if body is None else msgspec.json.encode(body))

    @property
    def records_pointer(self) -> str | None:
        return None if self.job else self.listing.records
