import pytest

from cronward.core.settings.config import parse_config
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import OPTIONS, Settings
from cronward.core.settings.remembered import Remembered
from cronward.core.settings.resolve import resolve

DEFAULTS = """
[defaults]
alert = ["json://example.com/alert"]
alert-command = "mail root"
heartbeat = "https://example.com/beat/SECRET"
monitor = "https://example.com/ping/key/"
lock = "redis://:SECRET@example.com"
lock-key = "shop/{job}"
schedule = "@daily"
no-alert-output = true
log-file = "/var/log/jobs.log"
"""
CONFIGS = [parse_config(DEFAULTS, "config.toml")]


def remember(configs, **keywords):
    above = [table_layer(keywords, "in the test")]
    return Remembered.of(resolve("j", configs, *above).settings, above, "/srv").to_json()


@pytest.mark.parametrize("name", sorted(CONFIGS[0].defaults.given.keys() - {"lock_key"}))
def test_an_opt_out_of_any_option_is_remembered(name):
    assert Remembered.from_json(remember(CONFIGS)).current("j", CONFIGS).has(OPTIONS[name])
    assert not Remembered.from_json(remember(CONFIGS, **{name: False})).current("j", CONFIGS).has(OPTIONS[name])


def test_of_a_secret_that_is_not_needed_only_its_presence_is_kept():
    stored = remember(
        [], lock="redis://:SECRET@example.com", lock_key="shop/{job}", heartbeat="https://a.example/SECRET"
    )
    settings = Remembered.from_json(stored).current("j", [])
    assert "SECRET" not in stored
    assert (settings.shared_key, settings.has(Settings.heartbeat), settings.urls) == ("shop/j", True, [])


def test_a_relative_path_is_remembered_with_its_directory():
    assert Remembered.from_json(remember([], log_file="job.log")).current("j", []).log_file == "/srv/job.log"
