"""Which events send an alert."""

import pytest

from cronward.core.alerts.policy import HEALTHY, AlertState, Policy, decide, next_tick
from cronward.core.errors import CronwardError
from cronward.core.health import default_warn_after
from cronward.core.run import Event
from cronward.core.times import DAY, HOUR, MINUTE, NEVER

OK, FAIL, TICK = Event("success"), Event("failed", "boom"), Event("tick")
HANG, MISS = Event("hang", "stuck", "run 1"), Event("missed", "no run", "slot 1")
FLAPS = [FAIL, OK] * 3 + [FAIL]


class Job:
    """Takes events a minute apart, and waits where it is given a number. Its state is stored after each."""

    def __init__(self, **policy):
        self.policy, self.state, self.now, self.decisions = Policy(**policy), HEALTHY, 1e9, []

    def __call__(self, *steps):
        kinds = []
        for step in steps:
            self.now += MINUTE if isinstance(step, Event) else step
            if isinstance(step, Event):
                state, decision = decide(self.state, step, self.now, self.policy)
                self.state = AlertState.from_json(state.to_json())
                assert self.state == state
                if decision:
                    self.decisions.append(decision)
                    kinds.append(decision.kind + " again" * decision.reminder)
        return kinds


@pytest.mark.parametrize(
    ("steps", "alerts"),
    [
        ([OK, TICK, OK], []),
        ([FAIL, FAIL, Event("timeout"), Event("crashed"), OK, OK], ["failed", "recovered"]),
        ([FAIL, DAY, FAIL, FAIL, DAY, TICK, TICK], ["failed", "failed again", "failed again"]),
        ([HANG, HANG, Event("timeout", key="run 1"), HANG._replace(key="run 2"), OK], ["hang", "recovered"]),
        ([HANG, DAY, HANG, HANG], ["hang", "hang again"]),
        ([HANG, OK, HANG, *[30 * MINUTE, HANG, OK] * 5], ["hang", "recovered"]),
        ([HANG, OK, HANG._replace(key="run 2")], ["hang", "recovered", "hang"]),
        ([FAIL, HANG, FAIL, MISS, FAIL, OK], ["failed", "hang", "missed", "recovered"]),
        ([MISS, MISS, MISS._replace(key="slot 2"), FAIL, OK], ["missed", "failed", "recovered"]),
        ([FAIL, -365 * DAY, FAIL, DAY, FAIL], ["failed", "failed again"]),
        ([FAIL, OK, 30 * MINUTE] * 5, ["failed", "recovered"] * 5),
    ],
)
def test_what_is_sent(steps, alerts):
    assert Job()(*steps) == alerts


def test_alert_after_counts_failures_in_a_row_but_holds_back_no_hang_or_miss():
    job = Job(alert_after=3)
    assert job(FAIL, FAIL, DAY, TICK, OK, FAIL, FAIL) == []
    assert job(FAIL, OK, HANG, OK, MISS) == ["failed", "recovered", "hang", "recovered", "missed"]
    assert (job.decisions[0].failures, job.decisions[0].repeats) == (3, 0)


def test_a_reminder_counts_what_stayed_quiet_and_gives_the_latest_reason():
    job = Job(remind_every=HOUR)
    job(FAIL, FAIL, HANG, HANG, Event("timeout", key="run 1"), FAIL, HOUR, Event("failed", "other"))
    reminder = job.decisions[-1]
    assert (reminder.reason, reminder.failures, reminder.repeats, reminder.since) == ("other", 5, 2, 1e9 + MINUTE)


def test_reminders_can_be_turned_off():
    job = Job(remind_every=NEVER)
    assert job(FAIL, 999 * DAY, FAIL, TICK) == ["failed"]
    assert next_tick(job.state, job.policy) == NEVER


def test_flapping_is_reported_once_and_ends_after_an_hour_without_failure():
    job = Job()
    assert job(*FLAPS) == ["failed", "recovered"] * 3 + ["flapping"]
    assert job(*[OK, 50 * MINUTE, FAIL] * 10, OK) == []
    assert next_tick(job.state, job.policy) == job.now - MINUTE + HOUR
    assert job(57 * MINUTE, OK) == []
    assert job(TICK, OK) == ["recovered"]
    assert not job.state


@pytest.mark.parametrize(
    ("steps", "alerts"),
    [
        ([OK, 50 * MINUTE, FAIL] * 30, ["flapping again"]),
        ([50 * MINUTE, FAIL] * 30, ["failed again"]),
        ([OK, HOUR, FAIL, OK], ["failed", "recovered"]),
        ([OK, HANG, OK, HANG._replace(key="run 2")], ["hang"]),
        ([OK, -DAY, OK, HOUR, OK], ["recovered"]),
    ],
)
def test_what_follows_flapping(steps, alerts):
    job = Job()
    job(*FLAPS)
    assert job(*steps) == alerts


def test_a_pause_with_no_end_is_recalled_weekly():
    job, paused = Job(), Event("paused", since=1e9)
    assert job(paused, 6 * DAY, paused) == []
    assert job(*[DAY, paused] * 15) == ["paused"] * 3


def test_a_notice_is_throttled_by_its_key_and_has_no_recovery():
    clash, other = Event("notice", "clash", "a"), Event("notice", "other", "b")
    assert Job()(clash, OK, clash, other, OK, DAY, clash) == ["notice"] * 3


def test_a_job_that_is_well_again_ends_up_with_nothing_to_store():
    job = Job()
    job(FAIL, HANG, MISS, Event("notice", key="a"), Event("paused"), OK, 7 * DAY, OK)
    assert job.state == HEALTHY
    assert not job.state


@pytest.mark.parametrize("text", ["{", "[]", "3", '{"format": 2}', '{"format": 1, "other": 1}'])
def test_a_state_that_cannot_be_read_is_an_error(text):
    with pytest.raises(CronwardError):
        AlertState.from_json(text)


def test_a_tick_raises_a_trouble_that_nobody_has_been_told_of():
    untold = AlertState("failed", "Disk full.", failures=2, since=5.0, troubled_at=9.0)
    assert decide(untold, TICK, 10.0, Policy(alert_after=3)) == (untold, None)
    told, decision = decide(untold, TICK, 10.0, Policy(alert_after=2))
    assert (decision.kind, decision.reason, decision.reminder) == ("failed", "Disk full.", False)
    assert decide(told, TICK, 11.0, Policy(alert_after=2))[1] is None


def test_the_default_limit_is_an_hour_or_three_times_the_longest_success():
    assert [default_warn_after(longest) for longest in (None, 60, HOUR)] == [HOUR, HOUR, 3 * HOUR]
