"""What the scheduler makes of a crontab and a config."""

import os
import shlex

import pytest

from cronward.scheduler.reading import read_roster
from cronward.scheduler.roster import Reading


@pytest.fixture
def read(cronward, monkeypatch):
    monkeypatch.delenv("TZ", raising=False)
    for name in ("CRONWARD_STATE_DIR", "CRONWARD_CONFIG"):
        monkeypatch.setenv(name, cronward.env[name])

    def read_text(text, *, system=False, name="crontab"):
        path = cronward.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Reading.from_json(read_roster(str(path), system, "/bin/cronward").to_json())

    return read_text


def names(reading):
    return [entry.name for entry in reading.roster.entries]


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("0 3 * * * /srv/backup", "run backup --schedule '0 3 * * *' -- /srv/backup # adopted"),
        ("@hourly /bin/cronward run mine -- /srv/x", "run --schedule @hourly mine -- /srv/x"),
        ("@hourly /bin/cronward run mine || /srv/else", "run mine || /srv/else"),
        (
            "CRON_TZ=Asia/Tokyo\n@daily /bin/cronward run j --schedule @daily",
            "run --cron-tz Asia/Tokyo j --schedule @daily",
        ),
        ("0 3 ? * ? /srv/backup 'a?'", "run backup --schedule '0 3 * * *' -- /srv/backup 'a?' # adopted"),
        ("0 0 L * * /srv/bill", "run bill --schedule '0 0 L * *' --only-when-due -- /bin/sh -c /srv/bill"),
        ("@daily /srv/x $(date +%F)", "run x --schedule @daily -- /bin/sh -c '/srv/x $(date +%F)' # adopted"),
        ("@daily /srv/x; test -f a && /srv/y || test -f b", None),
    ],
)
def test_each_kind_of_line_runs_under_cronward(read, line, command):
    (entry,) = read(line).roster.entries
    text = entry.argv[2] if entry.argv[0] == "/bin/sh" else shlex.join(entry.argv)
    assert text == f"/bin/cronward {command}" if command else text.startswith("/bin/cronward run x ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@daily true\n61 * * * * true", "Line 2: In the minute field"),
        ("*/2 * * * * * * true", "a field for seconds or years"),
        ("0 0 * * * 2030 true", "a field for seconds or years"),
        ("0\xa03 * * * true", "no-break space"),
        ("@DAILY true", "lower case"),
        ("export A=b", "a word of the shell"),
        ("@daily echo 'open", "The shell cannot read it"),
        ("@daily", "no command"),
        ("SHELL=/no/bash\n@daily true", "is not installed"),
        ("CRON_TZ=Europe/Berln\n@daily true", "Did you mean Europe/Berlin?"),
        ("@daily www-data php x.php", "add --system"),
        ("@daily cronward run j --timout 5m -- true", "Did you mean --timeout?"),
        ("@daily true".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_fault_is_named(read, text, cause):
    roster, fault, _ = read(text)
    assert roster is None
    assert cause in fault


def test_a_file_from_windows_reads_as_a_clean_one(read):
    clean = read("A=b\n@daily /srv/x\n").roster
    assert read("\ufeffA=b\r\n\r\n@daily /srv/x").roster == clean


def test_the_containers_variables_reach_the_options_and_its_zone_the_schedules(read, cronward, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    monkeypatch.setenv("LIMIT", "5m")
    cronward.config.write_text(
        '[jobs.own]\nschedule = "@daily"\ncron-tz = "Asia/Tokyo"\nshell = "true"\n'
        '[jobs.lined]\nschedule = "@daily"\nshell = "true"\n[jobs.by-hand]\nshell = "true"\n'
        '[jobs.x]\ncatch-up = "1h"\n'
    )
    entries = read("@daily cronward run lined --timeout $LIMIT\n@daily /srv/x\n0 0 30 2 * /srv/never").roster.entries
    assert [(each.name, each.zone, each.catches_up) for each in entries] == [
        ("lined", "Europe/Berlin", False),
        ("x", "Europe/Berlin", True),
        ("own", "Asia/Tokyo", False),
    ]


def test_a_name_outlasts_edits_unless_replicas_must_agree_on_it(read, cronward):
    assert names(read("@daily /srv/sync --full")) == ["sync"]
    edited = "@hourly /srv/sync --quick\n@weekly /srv/sync --full"
    assert names(read(edited)) == names(read(edited)) == ["sync-quick", "sync"]
    cronward.config.write_text('[defaults]\nlock = "redis://127.0.0.1:1"\nlock-key = "shop/{job}"\n')
    assert names(read(edited)) == ["sync-quick", "sync-full"]


def test_a_job_is_gone_when_its_line_is_but_not_when_the_whole_file_is_empty(read):
    read("@daily /srv/a\n@daily /srv/b")
    assert read("# Nothing.").roster.gone == []
    assert [name for name, *_ in read("@daily /srv/b").roster.gone] == ["a"]
    assert read("@daily /srv/c", name="another").roster.gone == []


def test_without_root_a_user_column_is_only_warned_of(read, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    roster = read("@daily root /srv/x", system=True).roster
    assert roster.entries[0].user is None
    assert "It runs as 54321, not as root" in roster.warnings[0]


@pytest.mark.parametrize("line", ["@daily root /srv/x", "@daily /srv/x"])
def test_in_a_system_crontabs_place_the_file_shows_whether_it_has_a_user_column(read, line):
    assert names(read(line, name="cron.d/app")) == ["x"]
