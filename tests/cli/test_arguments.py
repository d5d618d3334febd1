"""Every command refuses a flag or variable that it cannot use, before it touches anything."""

import importlib

import pytest

from cronward.cli.help.declarations import declared
from cronward.cli.main import COMMANDS
from cronward.core.errors import CronwardError

# `run` reads its own line, so that it can still report a mistake through the job's channels.
PARSED = [name for name in COMMANDS if name != "run"]
WITH_PLACES = [name for name in PARSED if "--config" in (argument.flag for argument in declared(name).arguments)]


def read(name, *flags):
    needed = [argument for argument in declared(name).arguments if not (argument.flag or argument.is_optional)]
    required = [next(iter(argument.choices), "j") for argument in needed]
    return importlib.import_module(f"cronward.cli.{COMMANDS[name][0]}").parser().read([*required, *flags])


@pytest.fixture(autouse=True)
def _no_places_in_the_environment(monkeypatch):
    monkeypatch.delenv("CRONWARD_STATE_DIR", raising=False)
    monkeypatch.delenv("CRONWARD_CONFIG", raising=False)


@pytest.mark.parametrize("name", PARSED)
def test_an_empty_or_unexpanded_value_is_refused(name):
    for argument in declared(name).arguments:
        if argument.flag and argument.metavar and argument.flag != "--suggest":
            paths = ["~/staging", "$HOME/staging"] if argument.flag in ("--state-dir", "--config") else []
            for value in ("", " ", *paths):
                with pytest.raises(CronwardError, match=argument.flag):
                    read(name, f"{argument.flag}={value}")


@pytest.mark.parametrize("name", WITH_PLACES)
def test_a_config_that_cannot_be_read_is_refused(name, tmp_path, monkeypatch):
    (tmp_path / "broken").write_text("[defaults\n")
    (tmp_path / "tilde").write_text('[defaults]\nstate-dir = "~/staging"\n')
    for config in ("missing", "broken", "tilde"):
        with pytest.raises(CronwardError, match=config):
            read(name, "--config", str(tmp_path / config))
        with monkeypatch.context() as patch:
            patch.setenv("CRONWARD_CONFIG", str(tmp_path / config))
            with pytest.raises(CronwardError, match=config):
                read(name)


def test_watch_goes_on_with_a_config_that_it_can_read_in_part(tmp_path):
    (tmp_path / "config").write_text('[defaults]\ntimout = "1h"\nalert-command = "true"\n')
    assert read("watch", "--config", str(tmp_path / "config")).config
    with pytest.raises(CronwardError, match="timout"):
        read("forget", "--config", str(tmp_path / "config"))


@pytest.mark.parametrize("name", WITH_PLACES)
@pytest.mark.parametrize("variable", ["CRONWARD_STATE_DIR", "CRONWARD_CONFIG"])
def test_an_unexpanded_variable_is_refused(name, variable, monkeypatch):
    monkeypatch.setenv(variable, "~/staging")
    with pytest.raises(CronwardError, match=variable):
        read(name)


def test_forget_with_a_bad_flag_forgets_nothing(cronward):
    cronward("run", "j", "--", "true")
    for flag in ("--state-dir=~/staging", "--state-dir=", "--config=missing.toml"):
        assert cronward("forget", "j", flag).returncode == 2
    assert "success" in cronward("history", "j").stdout


def test_run_with_a_bad_flag_does_not_start_the_job(cronward):
    assert cronward("run", "j", "--state-dir=~/staging", "--", "touch", "ran").returncode != 0
    assert not (cronward.folder / "ran").exists()
