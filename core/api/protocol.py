"""How the API reads a body and pages a list."""

import codecs
from collections.abc import Iterable, Mapping
from typing import IO, Any

import msgspec
from django.core.exceptions import ValidationError
from django_filters.rest_framework.backends import DjangoFilterBackend
from rest_framework.exceptions import NotFound
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from core.errors import Invalid, TooLarge

LARGEST_JSON = 1 << 20
DEEPEST_JSON = 50


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        body = stream.read(LARGEST_JSON + 1)
        if len(body) > LARGEST_JSON:
            raise TooLarge(f"The body can be at most {LARGEST_JSON >> 20} MiB.")
        try:
            data = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid({"body": f"It cannot be read as JSON: {error}"}) from None
        _check(data, "body", depth=0)
        return data


def _check(value: object, field: str, *, depth: int) -> None:
    if depth > DEEPEST_JSON:
        raise Invalid({field: f"It nests more than {DEEPEST_JSON} levels deep."})
    if isinstance(value, str) and "\0" in value:
        raise Invalid({field: "It holds a NUL character."})
    if isinstance(value, dict):
        for key, inner in value.items():
            _check(key, field, depth=depth)
            _check(inner, field if depth else key, depth=depth + 1)
    if isinstance(value, list):
        for inner in value:
            _check(inner, field, depth=depth + 1)


class AlwaysJson(DefaultContentNegotiation):
    """Whatever was asked for: an event stream or a download can still be refused in JSON."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class Filters(DjangoFilterBackend):
    """A misspelt filter is refused, since ignoring it would list what was not asked for."""

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> Any:
        filterset = DjangoFilterBackend.get_filterset_class(self, view, queryset)
        known = [*(filterset.base_filters if filterset else ()), "limit", "cursor"]
        if unknown := sorted(set(request.query_params) - set(known)):
            message = f"There is no such filter. The filters are: {', '.join(known)}."
            raise Invalid(dict.fromkeys(unknown, message))
        return DjangoFilterBackend.filter_queryset(self, request, queryset, view)


class Pages(CursorPagination):
    """Newest first. A cursor costs the same on any page, and skips no row as others arrive."""

    ordering: Any = ("-created_at", "-pk")
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError):
            raise Invalid({"cursor": "It is not one that a list gave out."}) from None

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is None and not cursor.offset:
            raise NotFound  # base64 skips what it cannot read, which would restart the list
        return cursor

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {
                "results": schema,
                "next": {"type": "string", "format": "uri", "nullable": True},
            },
        }
