"""A stored time in the future never causes silence, and a duration never comes from the wall clock."""

import fcntl
import sqlite3
import struct
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from cronward.core.settings.layers import Layer
from cronward.core.times import DAY, HOUR
from cronward.jobs.catalog import Catalog
from cronward.jobs.watch import watch_once
from tests.support.clock import after, set_to, shifted
from tests.support.runs import note_alerts, sql
from tests.support.system import wait_for

EVERY_FIVE = ("--schedule", "*/5 * * * *")


def at(time, year=2027):
    return set_to(f"{year}-01-10T{time}:02Z")


def call(cronward, time, year=2027):
    result = cronward("run", "j", *EVERY_FIVE, "--only-when-due", "--", "echo", "ran", env=at(time, year))
    return result.stdout.strip() or result.returncode


def test_no_slot_runs_again_while_the_mark_is_a_year_ahead_and_the_history_is_locked(cronward):
    assert [call(cronward, "03:00"), call(cronward, "03:00", 2028)] == ["ran", "ran"]
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert call(cronward, "03:01") == 0
    assert call(cronward, "03:05") == "ran"


def test_no_slot_runs_again_after_a_slow_clock_while_the_history_is_locked(cronward):
    assert {call(cronward, time) for time in ("03:00", "03:05", "01:00", "00:00")} == {"ran"}
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert [call(cronward, "03:01"), call(cronward, "03:10")] == [0, "ran"]


def test_job_first_seen_a_year_ahead_is_missed_but_not_at_once(cronward):
    alerts = note_alerts(cronward)
    cronward("run", "j", *EVERY_FIVE, "--", "true", env=at("03:00", 2028))
    assert [cronward("watch", env=at(time)).returncode for time in ("03:01", "03:20")] == [0, 1]
    assert alerts() == ["missed j"]


def test_run_under_a_slow_clock_does_not_hide_the_one_before_it(cronward):
    right = at("04:00")
    for clock in (at("02:00"), right, at("02:01")):
        cronward("run", "j", "--schedule", "0 * * * *", "--grace", "1", "--", "true", env=clock)
    assert cronward("status", env=right).returncode == 0
    assert cronward("status", env=at("05:00")).returncode == 1


def test_run_under_a_slow_clock_does_not_hide_one_from_before_a_reboot(cronward):
    line, right = ("run", "j", "--schedule", "0 * * * *", "--grace", "1", "--", "true"), at("04:00")
    for clock in (at("02:00"), right):
        cronward(*line, env=clock)
    sql(cronward, "UPDATE runs SET realm = 'another boot'")
    cronward(*line, env=at("02:01"))
    assert cronward("status", env=right).returncode == 0


def titles(cronward):
    path = cronward.folder / "titles"
    cronward.config.write_text(f"[defaults]\nalert-command = 'echo $CRONWARD_KIND $CRONWARD_REASON >> {path}'\n")
    return lambda: path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("jobs", ["j", "jk"])
def test_miss_by_a_fast_clock_says_so_is_taken_back_and_hides_no_real_one(cronward, jobs):
    alerts = titles(cronward)
    for job in jobs:
        cronward("run", job, *EVERY_FIVE, "--", "true")
    clocks = (shifted(365 * DAY), shifted(365 * DAY), {}, {}, after(HOUR))
    assert [cronward("watch", env=clock).returncode for clock in clocks] == [1, 1, 0, 0, 1]
    doubted, taken_back, real = alerts()
    assert (doubted.split()[0], "clock has stepped forward by 365d" in doubted) == ("missed", True)
    assert taken_back.startswith("recovered The last alert is taken back")
    assert (real.split()[0], "clock" in real) == ("missed", False)


def test_reminder_by_a_fast_clock_says_so_and_delays_no_other(cronward):
    alerts = titles(cronward)
    for clock in ({}, shifted(365 * DAY), shifted(365 * DAY), {}, after(DAY + HOUR)):
        cronward("run", "j", "--", "false", env=clock)
    assert ["clock has stepped forward by 365d" in alert for alert in alerts()] == [False, True, False]


def test_real_miss_is_not_taken_back_under_a_slow_clock(cronward):
    alerts = note_alerts(cronward)
    cronward("run", "j", *EVERY_FIVE, "--", "true")
    for clock in (after(HOUR), after(HOUR) | shifted(0), after(HOUR)):
        cronward("watch", env=clock)
    assert alerts() == ["missed j"]


def test_job_that_was_failing_still_is_when_its_miss_is_taken_back(cronward):
    alerts = note_alerts(cronward)
    cronward("run", "j", *EVERY_FIVE, "--", "false")
    for clock in (shifted(2 * HOUR), {}, {}):
        cronward("watch", env=clock)
    assert cronward.status("j")["state"] == "failing"
    cronward("run", "j", *EVERY_FIVE, "--", "true")
    assert alerts() == ["failed j", "missed j", "notice j", "recovered j"]


@pytest.mark.parametrize("jobs", ["a", "abc"], ids=["a miss", "a dead cron"])
def test_watch_drops_what_it_found_if_the_clock_returns_before_it_alerts(cronward, monkeypatch, jobs):
    alerts = note_alerts(cronward)
    for job in jobs:
        cronward("run", job, *EVERY_FIVE, "--", "true")
    for name, value in cronward.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("cronward.jobs.status.time", SimpleNamespace(time=lambda: time.time() + DAY))
    with closing(Catalog(Layer(""), print)) as catalog:
        assert [concern.state for concern in watch_once(catalog)] == ["missed"] * len(jobs)
    assert alerts() == []


@pytest.mark.parametrize("step", [2 * HOUR, -2 * HOUR])
def test_a_step_does_not_send_again_an_alert_that_is_being_sent(cronward, step):
    channel = "echo sent >> heard; echo $$ > channel.pid; until [ -e go ]; do sleep 0.05; done"
    failing = cronward.start("run", "j", "--alert-command", channel, "--", "false")
    cronward.pid_in("channel.pid")
    other = cronward.start("run", "k", "--", "true", env=shifted(step))
    wait_for(lambda: other.poll() is not None or (cronward.folder / "heard").read_text().count("sent") > 1)
    (cronward.folder / "go").touch()
    assert (failing.wait(), other.wait()) == (1, 0)
    assert (cronward.folder / "heard").read_text() == "sent\n"


def test_unattended_watch_waits_out_a_short_step_and_follows_one_that_lasts(cronward):
    alerts, step = note_alerts(cronward), cronward.folder / "step"
    cronward("run", "j", *EVERY_FIVE, "--", "true")
    cronward("watch", "--unattended")
    step.write_bytes(struct.pack("q", int(DAY)))
    watch = cronward.start("watch", "--unattended", env=shifted(0) | {"TEST_CLOCK_STEP_FILE": str(step)})
    with pytest.raises(subprocess.TimeoutExpired):
        watch.wait(1.5)
    with step.open("r+b") as file:
        file.write(bytes(8))
    assert (watch.wait(), alerts()) == (0, [])
    cronward("watch", "--unattended", env=shifted(DAY))
    assert alerts() == ["missed j"]


def test_job_goes_on_after_one_call_with_a_fast_clock(cronward):
    calls = {"03:00": "ran", "15:01": "ran", "03:02": 0, "03:05": "ran", "03:06": 0, "03:10": "ran"}
    assert {time: call(cronward, time) for time in calls} == calls


def test_slot_is_not_repeated_after_one_call_with_a_slow_clock(cronward):
    line, right = ("run", "j", "--schedule", "0 * * * *", "--only-when-due", "--", "echo", "ran"), at("04:00")
    clocks = (at("01:30"), right, at("02:00"), right)
    assert [cronward(*line, env=clock).stdout for clock in clocks] == ["", "ran\n", "ran\n", ""]


def test_job_goes_on_after_a_first_call_with_a_fast_clock(cronward):
    assert [call(cronward, time) for time in ("15:00", "03:05", "03:06")] == ["ran", "ran", 0]


def test_slots_that_have_run_are_not_repeated_and_not_passed_over_in_silence(cronward):
    alerts = note_alerts(cronward)
    assert [call(cronward, time) for time in ("03:00", "03:05", "03:30")] == ["ran"] * 3
    assert [call(cronward, time) for time in ("03:02", "03:03", "03:07", "03:10")] == [0, 0, 0, "ran"]
    assert [run["outcome"] for run in cronward.history("j")].count("skipped") == 2
    assert alerts() == ["notice j"]


def test_slot_that_a_fast_clock_ran_early_is_neither_repeated_nor_missed(cronward):
    alerts = note_alerts(cronward)
    line = ("run", "j", "--schedule", "0 * * * *", "--only-when-due", "--", "echo", "ran")
    assert [cronward(*line, env=at(time)).stdout for time in ("05:00", "04:00", "05:02")] == ["ran\n", "ran\n", ""]
    assert cronward("watch", env=at("05:30")).returncode == 0
    assert alerts() == ["notice j"]


@pytest.mark.parametrize(("year", "outcome", "told"), [(2027, 0, ["notice j"]), (2028, "ran", [])])
def test_without_its_history_a_job_waits_for_its_mark_for_at_most_a_day(cronward, year, outcome, told):
    alerts = note_alerts(cronward)
    assert [call(cronward, "03:00"), call(cronward, "03:30", year)] == ["ran", "ran"]
    (cronward.state / "history.db").unlink()
    assert (call(cronward, "03:05"), alerts()) == (outcome, told)


def test_step_forward_is_no_hang(cronward):
    alerts, holder = note_alerts(cronward), cronward.hold("j")
    cronward(*holder.args[1:], env=shifted(2 * HOUR))
    assert "started 2h" not in cronward.last("j")["reason"]
    assert cronward("watch", env=shifted(2 * HOUR)).returncode == 0
    with (cronward.folder / "foreign").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for step in (0, 2 * HOUR):
            cronward("run", "k", "--lock-file", file.name, "--", "true", env=shifted(step))
    assert alerts() == []


def test_hang_is_seen_although_it_began_in_the_future(cronward):
    cronward.hold("j", "--warn-after", "0.01", env=shifted(DAY))
    assert cronward.status("j")["state"] == "overdue"


def test_pause_set_by_a_fast_clock_is_told_once(cronward):
    alerts = note_alerts(cronward)
    cronward("pause", "j", "--for", "1h", env=shifted(365 * DAY))
    for _ in range(2):
        cronward("run", "j", "--", "true")
    assert alerts() == ["notice j"]
