import pytest

from cronward.core.errors import CronwardError
from cronward.core.settings.config import parse_config
from cronward.core.settings.resolve import resolve
from cronward.crontab.setup.config_edits import NEW_CONFIG, with_channel, with_monitor
from cronward.jobs.reporting.addressing import channels_of

URL = 'json://h/a"b\\c'
CONFIGS = [
    "",
    NEW_CONFIG,
    "[defaults]",
    '[Defaults] # ours\r\nTimeout = "1h"\r\n',
    '[defaults]\nalert = [\n  "json://old", # Bob\n]\n[Channels.alerts-1]\nurl = "json://tagged"\ntags = "a"',
    '[jobs.a]\nshell = """\n[defaults]\nmonitor = "no"\n"""\n\n[ "defaults" ]\ntimeout = "1h"\n',
    '[jobs.a]\nmonitor = "https://own/x"\n[jobs.A]\nquiet = true\n',
]


def settings(text, job=""):
    found, problems = resolve(job, [parse_config(text, "c.toml")])
    assert problems == []
    return found


@pytest.mark.parametrize("text", CONFIGS)
def test_an_edit_adds_its_setting_and_keeps_every_line(text):
    edited = with_monitor(with_channel(text, URL), "https://m/ping/k/")
    before = [channel.target for channel in channels_of(settings(text))]
    assert [channel.target for channel in channels_of(settings(edited))] == [*before, URL]
    assert settings(edited).monitor == "https://m/ping/k/"
    assert settings(edited, "a").shell == settings(text, "a").shell
    lines = iter(edited.splitlines())
    assert all(line in lines for line in text.splitlines())
    assert "\r" not in text or edited.count("\r\n") == edited.count("\n")


def test_only_the_default_monitor_is_replaced():
    text = "[jobs.a]\nmonitor = 'https://own'\n[defaults]\nMONITOR='https://old' # Ours.\n"
    expected = "[jobs.a]\nmonitor = 'https://own'\n[defaults]\nmonitor = \"https://new\" # Ours.\n"
    assert with_monitor(text, "https://new") == expected


def test_defaults_on_one_line_take_a_channel_and_refuse_a_monitor():
    text = 'defaults = { timeout = "1h" }\n'
    assert [channel.target for channel in channels_of(settings(with_channel(text, URL)))] == [URL]
    with pytest.raises(CronwardError, match=r"in \[defaults\]"):
        with_monitor(text, "https://new")
