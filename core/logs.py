"""Log lines that say which request or job they came from, and hold no signed link."""

import logging
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponseBase

requests = logging.getLogger("bailee.requests")

HEADER = "X-Request-ID"
GOOD_ID = re.compile(r"[\w-]{8,64}", re.ASCII)
UNLOGGED = ("/healthz", "/readyz", "/static/")

_context: ContextVar[dict[str, str] | None] = ContextVar("log_context", default=None)


@contextmanager
def about(**fields: str) -> Iterator[None]:
    """Add fields to every line that is logged in the block."""
    reset = _context.set(fields)
    try:
        yield
    finally:
        _context.reset(reset)


class Context(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        vars(record).update(_context.get() or {})
        # Django's own lines carry the request and quote its path, which can be a signed link.
        if isinstance(request := vars(record).pop("request", None), HttpRequest):
            record.msg = record.getMessage().replace(request.path, _route(request))
            record.args, record.request_id = (), getattr(request, "id", None)
        return True


class RequestMiddleware:
    """Gives each request an id, or keeps the proxy's, and logs one line about it."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        given, began = request.headers.get(HEADER, ""), time.monotonic()
        request_id = vars(request)["id"] = given if GOOD_ID.fullmatch(given) else uuid.uuid4().hex
        with about(request_id=request_id):
            response = self.get_response(request)
            response[HEADER] = request_id
            if requests.isEnabledFor(logging.INFO) and not request.path.startswith(UNLOGGED):
                facts = {
                    "status": response.status_code,
                    "ms": round((time.monotonic() - began) * 1000),
                    "address": request.META.get("REMOTE_ADDR"),
                    "user": _user_id(request),
                }
                requests.info("%s %s", request.method, _route(request), extra=facts)
        return response


def _route(request: HttpRequest) -> str:
    """The path, without the parts that would let its reader in."""
    if not (match := request.resolver_match):
        return "(no route)"
    path = request.path
    for name in {"token", "key"} & set(match.kwargs):
        path = path.replace(str(match.kwargs[name]), f"<{name}>")
    return path


def _user_id(request: HttpRequest) -> str | None:
    """Only if the view already knew, since the database may be what failed."""
    user = vars(request).get("user")
    user = vars(user).get("_wrapped", user) if user is not None else None
    return str(pk) if (pk := getattr(user, "pk", None)) else None
