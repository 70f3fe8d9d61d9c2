"""How a command gets a working Django."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from core.errors import Refusal


def set_up() -> None:
    """Load the settings and the apps. It needs no database."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    gc.disable()
    import django
    from django.core.exceptions import ImproperlyConfigured

    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from error
    finally:
        gc.freeze()  # what was imported stays, so no collection need ever walk it
        gc.enable()


@contextmanager
def installation() -> Iterator[None]:
    """Set Django up on a database whose keys we hold, and word refusals for a terminal."""
    set_up()
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.db import OperationalError

    from core.installation import check_keys

    if not settings.HAS_SERVERS:
        raise click.ClickException(
            f"Bailee is not running in {settings.HOME}. Start `bailee up`, point BAILEE_HOME "
            "at the home of one that runs, or set DATABASE_URL and REDIS_URL."
        )
    try:
        check_keys()
        yield
    except (Refusal, ImproperlyConfigured, OperationalError) as error:
        raise click.ClickException(str(error).strip()) from error
