import stat

from config.home import Home


def test_a_running_launcher_tells_other_commands_its_settings_and_nobody_else(tmp_path):
    home = Home(tmp_path)
    assert home.running_environment() == {}
    with home.announce({"DATABASE_URL": "postgres://é"}):
        assert home.running_environment() == {"DATABASE_URL": "postgres://é"}
        assert stat.S_IMODE((tmp_path / "running.json").stat().st_mode) == 0o600
    assert home.running_environment() == {}


def test_settings_left_by_a_launcher_that_is_gone_are_ignored(tmp_path):
    (tmp_path / "running.json").write_text('{"DATABASE_URL": "postgres://gone"}')
    assert Home(tmp_path).running_environment() == {}
