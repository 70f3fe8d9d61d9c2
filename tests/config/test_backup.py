import shutil
import subprocess
from pathlib import Path

import pytest
from django.conf import settings

from collections_app.models import Page
from collections_app.services import retention
from config.backups import restoring, taking
from config.backups.folder import listed
from config.launcher.folder import temporary_home
from core import storage
from core.errors import Refusal
from core.models import Work
from tests import stores
from tests.collections_app.case import Case
from tests.drill.load import Load
from tests.drill.site import running
from tests.fleet import at_once, bailee, drain, eventually
from tests.reports.desk import Desk, rows
from tests.stand_in import StandIn


@pytest.fixture
def case(cast):
    shutil.rmtree(settings.HOME / "files", ignore_errors=True)  # what earlier tests left
    with StandIn() as provider:
        yield Case(cast, provider)


def in_home(home, *arguments, **environment):
    """Without the servers of the test run."""
    return bailee(
        *arguments, BAILEE_HOME=str(home.path), DATABASE_URL="", REDIS_URL="", **environment
    )


@pytest.mark.timeout(400)
def test_a_backup_under_load_restores_into_an_empty_home(tmp_path):
    with StandIn() as outside, temporary_home() as first, temporary_home() as second:
        with running(first, workers=1) as site:
            load = Load(site, outside)
            load.set_up()
            assert (scheduled := site.get(f"workflows/{load.workflow}/")["next_slot"])
            with load.going():
                eventually(lambda: site.get("collections/?state=delivered")["results"])
                before = {resource: set(ids) for resource, ids in load.accepted.items()}
                site.bailee("backup", tmp_path / "backup")
        subprocess.run(
            ["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd=tmp_path / "backup", check=True
        )
        assert not [path for path in (tmp_path / "backup").rglob("*") if path.stat().st_mode & 0o77]

        restored = in_home(second, "restore", tmp_path / "backup")
        assert restored.returncode == 0, restored.stderr
        with running(second, workers=1, token=site.token) as site:
            found = Load(site, outside).audit()
            path = f"workflows/{load.workflow}/"
            assert site.get(path)["next_slot"] is None
            assert site.post(f"{path}schedule/", on=True)["next_slot"] == scheduled
    for resource, ids in before.items():
        assert ids <= set(found[resource])


def test_nothing_is_deleted_until_a_backup_ends(case, api, tmp_path, monkeypatch):
    collection, desk = case.reach("delivered"), Desk(case.cast, api)
    desk.add_type()
    desk.put(report := desk.new(), 1, rows(1), total=1)
    needed, dump = list(taking.needed_files()), taking._dump

    def meanwhile():
        retention.purge(collection, actor=case.cast.admin, note="Acme asked for it.")
        drain(horizon=0)

    def dump_then_purge_and_combine(*arguments):
        moment = dump(*arguments)
        assert at_once(meanwhile) == [None]
        return moment

    monkeypatch.setattr(taking, "_dump", dump_then_purge_and_combine)
    assert taking.take(tmp_path).faults == []
    assert len(needed) == 7 + 1 + 1  # pages, a package and a chunk
    assert all((tmp_path / "files" / name).exists() for name, _ in needed)
    assert desk.get(report)["status"] == "SUCCESS"

    put_off = Work.objects.filter(last_error__contains="backup", attempts=0)
    assert put_off.update(not_before=collection.created_at) == 2
    drain()
    assert not {name for name, _ in needed}.intersection(storage.walk(""))


def test_a_backup_names_evidence_that_is_already_damaged(case, tmp_path):
    case.collect()
    lost, changed = Page.objects.all()[:2]
    storage.delete(lost.file)
    Path(settings.HOME / "files" / changed.file).write_bytes(b"[]")
    aside = storage.put("quarantine", ".json", b"{}")
    result = bailee("backup", tmp_path)
    assert result.returncode == 1
    assert f"{lost.file} is missing" in result.stderr
    assert f"{changed.file} has changed" in result.stderr
    assert f"{aside.sha256}  files/{aside.name}" in (tmp_path / "SHA256SUMS").read_text()


def test_nothing_is_overwritten_and_no_damaged_backup_is_restored(case, tmp_path):
    page = f"files/{case.collect().endpoints.first().evidence.first().file}"
    taking.take(good := tmp_path / "good")
    with pytest.raises(Refusal, match="not empty"):
        taking.take(good)
    with pytest.raises(Refusal, match="database is not empty"):
        restoring.restore(good)

    sums = (good / "SHA256SUMS").read_bytes()
    for name, content, cause in [
        (page, b"[]", "has changed"),
        ("keys/session.key", None, "is missing"),
        ("SHA256SUMS", None, "not a finished backup"),
        ("SHA256SUMS", sums[: sums.rindex(b"\n", 0, -1) + 1], "cut short"),
        ("SHA256SUMS", sums.replace(b"  files/", b"  files/../", 1), "Line 1"),
    ]:
        shutil.rmtree(bad := tmp_path / "bad", ignore_errors=True)
        shutil.copytree(good, bad)
        (bad / name).unlink() if content is None else (bad / name).write_bytes(content)
        with pytest.raises(Refusal, match=cause):
            restoring.check(bad)


def test_a_backup_goes_into_a_bucket_and_out_again_from_a_stopped_home(case, tmp_path):
    def files_in(backup):
        return sorted(entry for entry in listed(backup) if entry[0].startswith(("files", "keys")))

    case.reach("delivered")
    taking.take(first := tmp_path / "first")
    with stores.running("s3") as url, temporary_home() as home:
        assert "no installation" in in_home(home, "backup", tmp_path / "none").stderr
        for command in (["restore", first], ["backup", tmp_path / "second"]):
            result = in_home(home, *command, BAILEE_STORAGE_URL=url)
            assert result.returncode == 0, result.stderr
        assert not (home.path / "files").exists()
    assert files_in(tmp_path / "second") == files_in(first)
    assert len(files_in(first)) >= 7 + 1 + 3  # pages, a package and keys
