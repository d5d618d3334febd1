"""`install` on files. test_real_cron.py has it under the daemon."""

import pytest

from cronward.host.users import user_name
from tests.support.command import CRONWARD

CONFIG = """
[jobs.sync]
schedule = "*/5 * * * *"
command = ["/bin/true"]

[jobs.report]
schedule = "0 9 * * mon"
cron-tz = "Pacific/Chatham"
shell = "date +%F"

[jobs.by-hand]
command = ["/bin/true"]
"""
BEGIN = "# BEGIN cronward: written by cronward install. Edit the config file, not these lines.\n"


@pytest.fixture
def tab(cronward):
    cronward.config.write_text(CONFIG)
    return cronward.folder / "tab"


def test_the_block_follows_the_config_and_nothing_else_changes(cronward, tab):
    before, after = b"# Caf\xe9\n@daily /bin/mine\n", b"\n@daily /bin/later  \n"
    tab.write_bytes(before)
    places = f"--config {cronward.config} --state-dir {cronward.state}"
    sync = f"*/5 * * * * {CRONWARD} run sync {places}\n"
    report = f"* * * * * {CRONWARD} run report {places} --only-when-due\n"

    assert f"+{sync}" in cronward("install", "tab").stdout
    assert tab.read_bytes() == before
    assert cronward("install", "tab", "--write").returncode == 0
    assert tab.read_bytes() == before + f"{BEGIN}{sync}{report}# END cronward\n".encode()

    tab.write_bytes(tab.read_bytes() + after)
    written = tab.stat().st_ino
    assert "up to date" in cronward("install", "tab", "--write").stdout
    assert tab.stat().st_ino == written

    cronward.config.write_text(CONFIG.partition("[jobs.report]")[0])
    assert "without report" in cronward("install", "tab", "--write").stdout
    assert tab.read_bytes() == before + f"{BEGIN}{sync}# END cronward\n".encode() + after

    cronward.config.write_text("")
    cronward("install", "tab", "--write")
    assert tab.read_bytes() == before + after


def test_a_new_file_in_cron_d_has_a_user_column_and_passes_check(cronward, tab):
    (cronward.folder / "cron.d").mkdir()
    assert cronward("install", "cron.d/shop", "--write", umask=0).returncode == 0
    made = cronward.folder / "cron.d/shop"
    assert f"*/5 * * * * {user_name()} {CRONWARD} run sync" in made.read_text()
    assert made.stat().st_mode & 0o777 == 0o644
    assert cronward("check", "--static", "--config", cronward.config, "cron.d").returncode == 0
    assert "would ignore" in cronward("install", "cron.d/shop.cron", "--write").stderr


def test_named_blocks_leave_each_other_alone(cronward, tab):
    other = cronward.folder / "100% other.toml"
    other.write_text('[jobs.other]\nschedule = "@reboot"\ncommand = ["/bin/true"]\n')
    cronward("install", "tab", "--write")
    first = tab.read_text()
    cronward("install", "tab", "--write", "--block", "other", "--config", other)
    assert tab.read_text().startswith(first + "# BEGIN cronward other:")
    assert f"@reboot {CRONWARD} run other --config '{cronward.folder}/100\\% other.toml'" in tab.read_text()


@pytest.mark.parametrize(
    ("dialect", "above", "schedule", "fires"),
    [
        ("cronie", "CRON_TZ=Pacific/Chatham\n", "0 9 * * mon", "0 9 * * mon"),
        ("debian", "CRON_TZ=Pacific/Chatham\n", "0 9 * * mon", "* * * * *"),
        ("busybox", "", "@reboot", "@reboot"),
    ],
)
def test_cron_fires_a_job_itself_only_in_its_own_zone(cronward, tab, dialect, above, schedule, fires):
    cronward.config.write_text(CONFIG.replace("0 9 * * mon", schedule))
    tab.write_text(above)
    assert f"+{fires} {CRONWARD} run report" in cronward("install", "tab", "--dialect", dialect).stdout


def test_a_schedule_that_busybox_reads_otherwise_is_left_to_cronward(cronward, tab):
    cronward.config.write_text(CONFIG.replace("*/5 * * * *", "0 0 */2 * *"))
    assert f"+* * * * * {CRONWARD} run sync" in cronward("install", "tab", "--dialect", "busybox").stdout


@pytest.mark.parametrize(
    ("config", "text", "cause"),
    [
        (CONFIG + "timout = 5", "", "Did you mean timeout?"),
        (CONFIG + "oops", "", "not valid TOML"),
        (CONFIG.replace("Pacific/", ""), "", "Unknown time zone"),
        (CONFIG, BEGIN + "@daily /bin/mine\n", "BEGIN on line 1"),
        (CONFIG, "@daily /bin/cronward run sync\n", "would fire twice"),
    ],
    ids=["key", "syntax", "zone", "markers", "twice"],
)
def test_a_fault_stops_the_install_and_changes_nothing(cronward, tab, config, text, cause):
    cronward.config.write_text(config)
    tab.write_text(text)
    result = cronward("install", "tab", "--write")
    assert (result.returncode, tab.read_text()) == (2, text)
    assert cause in result.stderr
