"""The Schedule options of `run`."""

import os

import pytest

from cronward.core.schedule.slots import jitter_wait
from tests.support.clock import set_to, shifted
from tests.support.runs import sql

NINE_IN_NEW_YORK = ("--schedule", "0 9 * * *", "--cron-tz", "America/New_York", "--only-when-due")
NIGHTLY = ("--schedule", "0 3 * * *", "--cron-tz", "UTC")


def slot_run(cronward, when, *options):
    """The slot that a call at this time runs, if any."""
    result = cronward("run", "j", *options, "--shell", "echo $CRONWARD_SLOT", env=set_to(when))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_nine_in_new_york_all_year_once(cronward):
    calls = {
        "2027-01-10T13:59Z": "",
        "2027-01-10T14:00Z": "2027-01-10T14:00:00Z",
        "2027-01-10T14:01Z": "",
        "2027-07-10T13:03Z": "2027-07-10T13:00:00Z",
        "2027-07-10T13:00Z": "",  # The clock has stepped back.
        "2027-07-10T14:00Z": "",
        "2027-07-11T13:06Z": "",
    }
    assert {when: slot_run(cronward, when, *NINE_IN_NEW_YORK) for when in calls} == calls
    assert len(cronward.history("j")) == 2
    assert len(cronward.log().splitlines()) == 4


def test_catch_up_makes_up_a_night_once_but_none_from_before_cronward(cronward):
    calls = {"2027-01-10T08:00Z": "", "2027-01-13T08:00Z": "2027-01-13T03:00:00Z", "2027-01-13T08:01Z": ""}
    assert {when: slot_run(cronward, when, *NIGHTLY, "--catch-up", "12h") for when in calls} == calls


@pytest.mark.parametrize(("first_seen", "runs"), [("03:04", True), ("03:06", False)])
def test_reaches_five_minutes_before_first_seen(cronward, first_seen, runs):
    assert bool(slot_run(cronward, f"2027-01-10T{first_seen}Z", *NIGHTLY, "--catch-up", "12h")) == runs


def test_slot_stays_used_after_a_failure_and_without_the_history(cronward):
    assert cronward("run", "j", *NIGHTLY, "--only-when-due", "--", "false", env=set_to("2027-01-10T03:00Z")).returncode
    (cronward.state / "history.db").unlink()
    assert slot_run(cronward, "2027-01-10T03:01Z", *NIGHTLY, "--only-when-due") == ""


def test_skip_for_the_lock_does_not_use_up_the_slot_and_force_does_not_override_it(cronward):
    holder = cronward.hold("j")
    for extra in ("--only-when-due", "--force"):
        cronward("run", "j", *NIGHTLY, extra, "--", *holder.args[-3:], env=set_to("2027-01-10T03:00Z"))
        assert cronward.last("j")["outcome"] == "skipped"
    cronward.release("j")
    holder.wait()
    assert slot_run(cronward, "2027-01-10T03:01Z", *NIGHTLY, "--only-when-due") == "2027-01-10T03:00:00Z"


def test_force_runs_what_is_not_due_or_has_run(cronward):
    options = (*NIGHTLY, "--only-when-due", "--force")
    assert slot_run(cronward, "2027-01-10T02:00Z", *options) == "2027-01-10T02:00:00Z"
    assert slot_run(cronward, "2027-01-10T03:00Z", *options[:-1]) == "2027-01-10T03:00:00Z"
    assert slot_run(cronward, "2027-01-10T03:01Z", *options) == "2027-01-10T03:00:00Z"


def test_calls_at_once_run_the_slot_once_even_without_a_lock(cronward, tmp_path):
    options = (*NIGHTLY, "--only-when-due", "--no-lock", "--jitter", "1s")
    clock = set_to("2027-01-10T03:00Z")
    calls = [cronward.start("run", "j", *options, "--shell", "echo x >> ran", env=clock) for _ in range(5)]
    assert [call.wait() for call in calls] == [0] * 5
    assert (tmp_path / "ran").read_text() == "x\n"
    assert len(cronward.history("j")) == 1


def test_job_goes_on_after_a_slot_far_in_the_future(cronward):
    for year in (2037, 2027):
        assert slot_run(cronward, f"{year}-01-10T03:00Z", *NIGHTLY, "--only-when-due") == f"{year}-01-10T03:00:00Z"


def test_schedule_alone_runs_whenever_called_and_declares_what_is_due(cronward):
    assert slot_run(cronward, "2027-01-10T12:34Z", *NIGHTLY) == "2027-01-10T12:34:00Z"
    in_grace, late = (cronward.status("j", env=set_to(f"2027-01-11T{time}Z")) for time in ("03:04", "03:06"))
    assert (in_grace["state"], late["state"], late["next_due"]) == ("ok", "missed", "2027-01-12T03:00:00Z")


def test_jitter_is_stable_and_spread():
    waits = [jitter_wait(60, f"web{n}", "sync") for n in range(600)]
    assert waits == [jitter_wait(60, f"web{n}", "sync") for n in range(600)]
    assert all(70 < sum(low <= wait < low + 10 for wait in waits) < 130 for low in range(0, 60, 10))


def test_jitter_comes_after_the_slot_is_fixed_and_is_no_lateness(cronward):
    share = jitter_wait(1, os.uname().nodename, "j")
    options = ("--schedule", "* * * * *", "--jitter", f"{6 / share:.2f}")
    assert slot_run(cronward, "2027-01-10T03:00:55Z", *options) == "2027-01-10T03:00:00Z"
    assert cronward.last("j")["started_at"] >= "2027-01-10T03:01:00Z"

    cronward.config.write_text(
        f'[jobs.k]\nschedule = "* * * * *"\ngrace = 0\njitter = {3600 / jitter_wait(1, os.uname().nodename, "k"):.0f}\n'
    )
    cronward("watch")
    assert sql(cronward, "SELECT count(*) FROM jobs WHERE job = 'k'") == [(1,)]
    assert [cronward.status("k", env=shifted(ahead))["state"] for ahead in (3000, 3800)] == ["new", "missed"]
