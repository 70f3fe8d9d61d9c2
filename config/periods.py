"""Reads the settings after which something is deleted, where a guess could destroy evidence."""

import re
from collections.abc import Mapping
from datetime import timedelta

from django.core.exceptions import ImproperlyConfigured


def period(environment: Mapping[str, str], name: str, *, default: str) -> timedelta | None:
    """Whole days, or None for never. 0 could mean either "at once" or "never"."""
    text = environment.get(name, "").strip().lower() or default
    if text == "never":
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,4}", text):
        raise ImproperlyConfigured(f"{name} must be 1 to 99999 days or never, not {text!r}.")
    return timedelta(days=int(text))
