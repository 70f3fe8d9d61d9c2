"""A pytest plugin: gives the run a home, a PostgreSQL and a Redis of its own."""

import os
from contextlib import ExitStack

import pytest

from config.launcher import programs
from config.launcher.claim import claim
from config.launcher.errors import CannotStart
from config.launcher.folder import temporary_home
from config.launcher.servers import SERVERS, private_servers
from config.launcher.settings import is_setting


@pytest.hookimpl(tryfirst=True)  # before pytest-django reads the settings
def pytest_load_initial_conftests(early_config):
    # Nothing inherited may point the tests at a real installation.
    for name in [name for name in os.environ if is_setting(name)]:
        del os.environ[name]

    running = ExitStack()
    early_config.add_cleanup(running.close)
    try:
        programs.require(*SERVERS.values())
        home = running.enter_context(temporary_home())
        lock = running.enter_context(claim(home))
        urls = running.enter_context(private_servers(home, lock))
    except CannotStart as error:
        raise pytest.UsageError(error.message) from error
    os.environ.update(urls, BAILEE_HOME=str(home.path))
