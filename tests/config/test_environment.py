import runpy
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured

import config.settings
from tests.fleet import bailee


@pytest.fixture
def settings_with(monkeypatch):
    def read(**variables):
        for name, text in variables.items():
            monkeypatch.setenv(name, text)
        return runpy.run_path(config.settings.__file__)

    return read


def test_settings_from_a_file_saved_on_windows_mean_the_same(settings_with):
    found = settings_with(
        BAILEE_URL="HTTPS://Bailee.Firm.example/\r",
        BAILEE_RETENTION_DAYS=" 1825\r",
        BAILEE_CREDENTIAL_DAYS="Never",
        BAILEE_REQUIRE_MFA="false\r",
        BAILEE_OPERATOR_NAME="$mith & Co\r",
        EMAIL_URL="\r",
    )
    assert found["CSRF_TRUSTED_ORIGINS"] == [found["URL"]] == ["https://bailee.firm.example"]
    assert (found["RETENTION"], found["CREDENTIAL_LIFE"]) == (timedelta(days=1825), None)
    assert (found["REQUIRE_MFA"], found["SENDS_EMAIL"]) == (False, False)
    assert found["OPERATOR_NAME"] == "$mith & Co"


WRONG = {
    "BAILEE_RETENTION_DAYS": ["0", "-1", "7y", "1.825", "1,825", "1e9", "false"],
    "BAILEE_LEASE_SECONDS": ["30s", "0", "-1", "nan", "inf"],
    "BAILEE_URL": ["firm.example", "https://firm.example/bailee", "http://firm:80a", "https://"],
    "BAILEE_ALLOWED_NETWORKS": ["lan"],
    "EMAIL_URL": ["mail.firm.example", "smtp://me:hush@mail.firm.example:tls"],
    "DATABASE_URL": ["postgres://me:hush@db.firm.example:port/bailee"],
}


@pytest.mark.parametrize(("name", "text"), [(n, text) for n in WRONG for text in WRONG[n]])
def test_a_setting_that_cannot_be_used_is_named_and_not_quoted(settings_with, name, text):
    with pytest.raises(ImproperlyConfigured, match=f"^{name} must be") as refusal:
        settings_with(**{name: text})
    assert "hush" not in str(refusal.value)


def test_a_command_says_so_in_one_line():
    result = bailee("manage", "migrate", BAILEE_TICK_SECONDS="5s")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith("Error: BAILEE_TICK_SECONDS must be")) == (1, True)


def test_only_commands_that_meet_workflows_need_the_task_modules(cast):
    elsewhere = {"BAILEE_TASK_MODULES": "on_another_path"}
    assert bailee("token", "create", cast.admin.email, **elsewhere).stdout.startswith("bailee_")
    assert "BAILEE_TASK_MODULES names on_another_path" in bailee("worker", **elsewhere).stderr
