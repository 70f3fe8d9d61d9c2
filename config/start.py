"""How a command gets a working Django."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from core.errors import Refusal


def configure() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"


@contextmanager
def installation() -> Iterator[None]:
    """Set Django up on a database whose keys we hold, and word refusals for a terminal."""
    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.db import OperationalError

    configure()
    try:
        if not settings.HAS_SERVERS:
            raise click.ClickException(
                f"Bailee is not running in {settings.HOME}. Start `bailee up`, point BAILEE_HOME "
                "at the home of one that runs, or set DATABASE_URL and REDIS_URL."
            )
        django.setup()
        from core.installation import check_keys

        check_keys()
        yield
    except (Refusal, ImproperlyConfigured, OperationalError) as error:
        raise click.ClickException(str(error).strip()) from error
