import pytest

from cronward.core.errors import CronwardError
from cronward.core.settings.config import parse_config, parse_copy
from cronward.core.settings.config_copy import DEFAULTS, ConfigCopier
from cronward.core.settings.resolve import resolve

CONFIG = r"""
# alert = ["slack://SECRET-old"]
[Defaults]
Alert = "slack://SECRET-a, slack://SECRET-b"
alert-command = "notify SECRET-c"
monitor = "https://m/ping/key/"
timeout = 1.5
env = { APP_ENV = "prod \"é\u007f😀\n" }

[channels.acme]
url = "slack://SECRET-a"
tags = "acme"

[maintenance."sunday night"]
schedule = "0 3 * * sun"
duration = "1h"

[jobs."plain.job"]
command = ["curl", "https://example.com/cron.php"]
tags = ["acme"]
alert-command = false

[jobs.locked]
lock = "redis://:SECRET-lock@db/0"
lock-key = "k"
heartbeat = "https://hc/SECRET-beat"

[jobs.dump]
shell = "mysqldump -pSECRET-db shop"
env = { API_TOKEN = "SECRET-token" }

[jobs.chatty]
command = ["apprise", "slack://SECRET-a"]

[jobs.misspelt]
alret = "slack://SECRET-d"

[jobs.broken]
alert = slack://SECRET-e
"""


def copy_of(text, *shared):
    names = {}
    copier = ConfigCopier(
        text, parse_config(text, "c.toml"), lambda target, _: names.setdefault(target, f"viaroot://{len(names)}")
    )
    return copier.copy(shared)


def resolved(copy, job):
    return resolve(job, [parse_copy(copy, "c.toml")])


def test_a_copy_has_the_settings_and_no_secret():
    copy = copy_of(CONFIG)
    assert "SECRET" not in copy
    (settings, problems), real = resolved(copy, "plain.job"), resolve("plain.job", [parse_config(CONFIG, "c")]).settings
    assert problems == []
    for name in ("command", "tag", "timeout", "env", "monitor", "alert_command"):
        assert getattr(settings, name) == getattr(real, name)
    assert settings.routing.windows == real.routing.windows
    assert len(settings.alert) == 2
    assert [table.target for table in settings.named_channels] == [settings.alert[0]]


@pytest.mark.parametrize(
    ("job", "why"), [("locked", "not shared"), ("dump", "not shared"), ("misspelt", "alret"), ("broken", "TOML")]
)
def test_a_job_never_runs_with_half_of_its_table_and_can_still_alert(job, why):
    settings, problems = resolved(copy_of(CONFIG), job)
    assert (why in problems[0], settings.has_channels) == (True, True)


def test_a_secret_reaches_the_users_of_its_own_job():
    copy = copy_of(CONFIG, "locked")
    settings, problems = resolved(copy, "locked")
    assert (settings.lock, problems, copy.count("SECRET")) == ("redis://:SECRET-lock@db/0", [], 2)


def test_a_default_lock_is_withheld_from_a_user_without_jobs():
    text = '[defaults]\nlock = "redis://:SECRET@db/0"\nlock-key = "{job}"\n'
    assert "SECRET" not in copy_of(text)
    assert "not shared" in resolved(copy_of(text), "any").problems[0]
    assert resolved(copy_of(text, DEFAULTS), "any").problems == []


@pytest.mark.parametrize("text", ["", "[copy]\nformat = 2\n", "[copy"])
def test_a_damaged_or_newer_copy_is_refused(text):
    with pytest.raises(CronwardError, match="setup --write"):
        parse_copy(text, "c.toml")
