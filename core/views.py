"""The addresses that need no sign-in."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from redis import RedisError

from core import broker, keys
from core.signing import to_pem


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return _text("ok\n")


@login_not_required
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        broker.client().ping()
    except Error:
        return _text("PostgreSQL is not answering\n", status=503)
    except RedisError:
        return _text("Redis is not answering\n", status=503)
    return _text("ready\n")


@login_not_required
@require_safe
def signing_keys(request: HttpRequest) -> HttpResponse:
    """The current key first, since `openssl` reads only the first in a file."""
    return _text(to_pem(reversed(keys.current().public.values())).decode())


def _text(content: str, *, status: int = 200) -> HttpResponse:
    return HttpResponse(content, content_type="text/plain; charset=utf-8", status=status)
