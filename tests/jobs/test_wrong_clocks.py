"""A stored time in the future never causes silence, and a duration never comes from the wall clock."""

import fcntl

import pytest

from cronward.core.times import DAY, HOUR
from tests.support.clock import set_to, shifted
from tests.support.runs import note_alerts

EVERY_FIVE = ("--schedule", "*/5 * * * *")


def at(time, year=2027):
    return set_to(f"{year}-01-10T{time}:02Z")


def call(cronward, time, year=2027):
    result = cronward("run", "j", *EVERY_FIVE, "--only-when-due", "--", "echo", "ran", env=at(time, year))
    return result.stdout.strip() or result.returncode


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
