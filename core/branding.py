"""The operator's logo, which the portal and email show."""

from pathlib import Path

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from core.errors import NotFound

TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".svg": "image/svg+xml"}


@login_not_required
@require_safe
@cache_control(public=True, max_age=3600)
def logo(request: HttpRequest) -> HttpResponse:
    if not (file := logo_file()):
        raise NotFound("There is no logo.")
    return HttpResponse(file.read_bytes(), content_type=TYPES[file.suffix.lower()])


def logo_file() -> Path | None:
    file = Path(settings.OPERATOR_LOGO).expanduser()
    return file if file.suffix.lower() in TYPES and file.is_file() else None
