"""The state rules, with time as an argument."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.alerts.ping import SKIPS, Details
from cronward.core.times import DAY, HOUR, MINUTE, NEVER
from cronward.monitor.limits import MOST_OPEN_RUNS
from cronward.monitor.rules import downtime, pauses, settings
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.passing_time import pass_time
from cronward.monitor.rules.ping import Ping, PingAddress
from cronward.monitor.rules.receiving import receive
from cronward.monitor.storage.check_transaction import new_check
from tests.support.clock import epoch

A, B = str(uuid.uuid4()), str(uuid.uuid4())
MIDNIGHT = epoch("2027-01-04T00:00Z")
EVERY_FIVE = {"schedule": "*/5 * * * *", "grace": MINUTE}


class Story:
    """One check, woken exactly when it asks to be. Times are seconds after its creation."""

    def __init__(self, created=MIDNIGHT, **given):
        self.zero = created
        self.check = new_check({"name": "job"} | given, created)
        self.change = Change(self.check)

    def until(self, second):
        while self.check.wake_at is not None and self.check.wake_at <= self.zero + second:
            woken = self.check.wake_at
            pass_time(self.change, woken)
            assert self.check.wake_at is None or self.check.wake_at > woken
        return self.told

    def ping(self, second, kind="success", rid=None, body=b"", **details):
        self.until(second)
        return receive(
            self.change, Ping(PingAddress(), self.zero + second, kind, rid=rid, details=Details(**details), body=body)
        )

    def run(self, start, end, kind="success", **details):
        rid = str(uuid.uuid4())
        self.ping(start, "start", rid, **details)
        return self.ping(end, kind, rid, **details)

    def gap(self, start, end):
        self.until(start)
        return downtime.excuse(self.check, self.zero + start, self.zero + end)

    @property
    def told(self):
        return [(alert.raised_at - self.zero, alert.kind) for alert in self.change.alerts]


def test_a_check_that_was_never_pinged_alerts():
    story = Story(period=HOUR, grace=MINUTE)
    assert story.until(2 * HOUR) == [(HOUR + MINUTE, "missed")]
    assert "never reported" in story.check.reason


def test_a_resumed_check_has_a_deadline():
    story = Story(period=HOUR, grace=MINUTE)
    pauses.pause(story.change, MIDNIGHT, "operator", None)
    assert story.until(DAY) == []
    pauses.resume(story.change, MIDNIGHT + DAY)
    assert story.until(DAY + 2 * HOUR) == [(DAY + HOUR + MINUTE, "missed")]


def test_starts_that_never_end_alert_however_close_they_are():
    story = Story(period=DAY, grace=100)
    for second in range(0, 150, 30):
        story.ping(second, "start")
    assert story.told == [(100, "hang")]


def test_a_late_success_does_not_erase_the_miss():
    story = Story(period=60, grace=10)
    receive(story.change, Ping(PingAddress(), MIDNIGHT + 500, "success"))
    assert story.told == [(500, "missed"), (500, "recovered")]
    assert [(flip.at - MIDNIGHT, flip.status) for flip in story.change.flips] == [
        (70, "down"),
        (70, "missed"),
        (500, "up"),
    ]


def test_a_later_success_does_not_hide_a_run_that_hangs():
    story = Story(period=DAY, grace=100)
    story.ping(0, "start", A)
    story.run(10, 20)
    story.run(200, 210)
    assert story.until(HOUR) == [(100, "hang"), (210, "recovered")]
    assert story.check.runs == []
    assert [(run.start, run.outcome) for run in story.change.abandoned] == [(1, "hung")]


def test_a_client_that_uses_one_id_for_every_run_has_each_hang_reported():
    story = Story(period=DAY, grace=100)
    for second in (0, 300):
        story.ping(second, "start", A)
        story.ping(second + 200)
    assert story.told == [(100, "hang"), (200, "recovered"), (400, "hang"), (500, "recovered")]


def test_a_start_that_comes_after_its_own_end_is_ignored():
    story = Story(period=DAY, grace=100)
    story.ping(0, "success", A)
    assert story.ping(1, "start", A).kind == "ign"
    assert story.until(HOUR) == []


def test_a_retried_start_or_failure_counts_once():
    story = Story(period=DAY, grace=100, alert_after=2)
    story.ping(0, "start", A)
    story.ping(1, "start", A)
    assert story.ping(5, "fail", A).duration == 5
    story.ping(6, "fail", A)
    assert story.until(HOUR) == []
    story.ping(HOUR, "fail", B)
    assert story.told == [(HOUR, "failed")]


@pytest.mark.parametrize(("early", "slot"), [(1, None), (8, None), (120, MIDNIGHT + HOUR)])
def test_a_fast_clock_raises_no_alarm(early, slot):
    story = Story(schedule="0 * * * *", grace=MINUTE)
    story.ping(HOUR - early, slot=slot)
    assert story.until(3 * HOUR) == [(2 * HOUR + MINUTE, "missed")]


def test_a_slot_far_in_the_future_buys_no_silence():
    story = Story(schedule="0 * * * *", grace=MINUTE)
    story.ping(60, slot=MIDNIGHT + 365 * DAY)
    assert story.until(2 * HOUR) == [(HOUR + MINUTE, "missed")]


@pytest.mark.parametrize(
    "firings",
    [
        ["2027-03-27T01:30Z", "2027-03-28T01:00Z", "2027-03-29T00:30Z"],
        ["2027-10-30T00:30Z", "2027-10-31T00:30Z", "2027-11-01T01:30Z"],
    ],
)
def test_clock_changes_raise_no_alarm(firings):
    times = [epoch(text) for text in firings]
    story = Story(times[0] - HOUR, schedule="30 2 * * *", tz="Europe/Berlin", grace=MINUTE)
    for at in times:
        story.ping(at + 5 - story.zero)
    assert story.until(times[-1] + DAY + MINUTE - story.zero) == [(times[-1] + DAY + MINUTE - story.zero, "missed")]


def test_a_daily_job_with_no_known_period_gets_through_a_day_of_25_hours():
    story = Story(grace=5 * MINUTE)
    story.ping(5)
    story.run(25 * HOUR, 25 * HOUR + 5, limit=HOUR)
    assert story.told == []
    story.until(3 * DAY)
    assert "no known period" in story.check.reason


def test_a_five_minute_job_that_takes_twelve_pages_nobody():
    story = Story(**EVERY_FIVE)
    story.run(300, 300 + 12 * MINUTE, limit=20 * MINUTE)
    story.run(1200, 1210, limit=20 * MINUTE)
    assert story.until(1559) == []


def test_lateness_and_run_time_have_separate_limits():
    late, hung = (Story(schedule="0 1 * * *", grace=MINUTE, run_limit=6 * HOUR) for _ in range(2))
    hung.ping(HOUR, "start", A)
    assert late.until(12 * HOUR) == [(HOUR + MINUTE, "missed")]
    assert hung.until(12 * HOUR) == [(7 * HOUR + MINUTE, "hang")]


def test_a_start_with_no_limit_does_not_extend_the_grace():
    story = Story(**EVERY_FIVE)
    story.ping(350, "start")
    assert story.until(360) == [(360, "missed")]


def test_a_hang_is_one_alert_with_the_slots_that_it_blocks_and_the_timeout_that_ends_it():
    story = Story(**EVERY_FIVE)
    story.run(300, 3010, "fail", limit=MINUTE)
    story.run(3300, 3301, limit=MINUTE)
    assert story.told == [(420, "hang"), (3301, "recovered")]


def test_a_lost_end_of_a_run_with_no_time_limit_does_not_silence_the_check():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=NEVER)
    story.run(600, 610, limit=NEVER)
    assert story.until(HOUR) == [(960, "missed")]


def test_a_worker_whose_machine_dies_is_missed_and_recovers_by_staying_up():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=NEVER, host="web1")
    for second in (600, 900, 1200):
        story.ping(second, "log", event="skip")
    story.ping(HOUR, "fail", A)
    story.ping(HOUR, "start", B, limit=NEVER, host="web1")
    story.ping(HOUR + 300, "log", event="skip")
    story.ping(HOUR + 600, "log", event="alive")
    assert story.told == [(1560, "missed"), (HOUR, "failed"), (HOUR + 600, "recovered")]
    assert "no sign of life" in story.change.alerts[0].reason
    assert [run.rid for run in story.check.runs] == [B]


def test_a_worker_that_dies_before_any_skip_is_missed():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=NEVER, host="web1")
    assert story.until(HOUR) == [(660, "missed")]


def test_a_worker_with_no_known_period_is_expected_only_once_cron_has_called_it_again():
    at_boot, kept_alive = Story(), Story()
    for story in (at_boot, kept_alive):
        story.ping(0, "fail", B)
        story.ping(1, "start", A, limit=NEVER, host="web1")
    kept_alive.ping(60, "log", event="skip")
    assert at_boot.until(30 * DAY) == [(0, "failed"), (601, "recovered")]
    assert kept_alive.until(26 * HOUR)[-1] == (25 * HOUR + 60, "missed")


def test_a_job_that_runs_at_boot_is_never_due_unless_it_has_a_schedule_too():
    at_boot, also_daily, worker = Story(), Story(schedule="@daily", grace=MINUTE), Story()
    for story in (at_boot, also_daily):
        story.run(0, 1, schedule="@reboot", limit=HOUR)
    worker.ping(0, "start", A, schedule="@reboot", limit=NEVER, host="web1")
    assert at_boot.until(30 * DAY) == worker.until(30 * DAY) == []
    assert worker.check.status == "up"
    assert also_daily.until(DAY + HOUR) == [(DAY + MINUTE, "missed")]


def test_skips_stand_for_their_slots_until_the_holder_is_overdue():
    story = Story(**EVERY_FIVE)
    for second in (300, 600, 900):
        story.ping(second, "log", event="skip")
    for second in (1200, 1500):
        story.ping(second, "log", event="blocked", body=b"Every run has been skipped for 15m.")
    assert story.told == [(1260, "missed")]
    assert story.check.reason.endswith("was skipped. Every run has been skipped for 15m.")


def test_an_open_run_keeps_its_own_deadline_whatever_the_skips_say():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=20 * MINUTE)
    for second in range(600, 3600, 300):
        story.ping(second, "log", event="skip" if second % 600 else "blocked")
    assert story.told == [(1560, "hang")]


def test_open_runs_are_bounded():
    story = Story(period=DAY, grace=DAY)
    for second in range(MOST_OPEN_RUNS + 5):
        story.ping(second, "start", str(uuid.uuid4()))
    assert len(story.check.runs) == MOST_OPEN_RUNS
    assert story.told == [(MOST_OPEN_RUNS, "hang")]


def test_trouble_that_lasts_is_recalled_though_no_ping_comes():
    story = Story(period=HOUR, grace=MINUTE, remind_every=6 * HOUR)
    assert story.until(14 * HOUR) == [(3660 + hours * HOUR, "missed") for hours in (0, 6, 12)]
    assert [alert.reminder for alert in story.change.alerts] == [False, True, True]


def test_a_job_that_fails_quietly_and_then_stops_is_reported():
    story = Story(**EVERY_FIVE, alert_after=3)
    story.ping(301, "fail")
    assert story.check.status == "down"
    assert story.until(HOUR) == [(660, "missed")]


def test_failures_flap_but_silence_after_them_is_news():
    flapping, dying = Story(**EVERY_FIVE), Story(**EVERY_FIVE)
    for story in (flapping, dying):
        for second in (10, 20, 30):
            story.ping(second, "fail")
            story.ping(second + 1)
    flapping.ping(40, "fail")
    dying.ping(400)
    assert flapping.told[6:] == [(40, "flapping")]
    assert dying.told[6:] == [(360, "missed"), (400, "recovered")]


def test_silence_that_recurs_flaps():
    story = Story(period=10, grace=1)
    for second in range(20, 1000, 20):
        story.ping(second)
    assert [kind for _, kind in story.told] == ["missed", "recovered"] * 3 + ["flapping"]


def test_a_stopped_run_takes_its_slot_and_alerts_nobody():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=HOUR)
    story.ping(320, "fail", A, limit=HOUR, event="stop")
    assert story.until(HOUR) == [(660, "missed")]


def test_a_new_schedule_owes_no_past_slots():
    story = Story(schedule="0 12 * * *", grace=MINUTE)
    settings.apply(story.check, {"schedule": "0 1,6 * * *"}, MIDNIGHT + 5 * HOUR)
    assert story.until(7 * HOUR) == [(6 * HOUR + MINUTE, "missed")]


def test_a_schedule_that_cannot_be_used_is_reported_once_and_the_ping_counts():
    story = Story(**EVERY_FIVE)
    for second in (1, 2):
        story.ping(second, schedule="0 3 * * *", tz="Mars/Olympus")
    assert (story.told, story.check.status, story.check.schedule) == ([(1, "notice")], "up", "*/5 * * * *")


def test_a_paused_job_stays_paused_past_the_run_that_was_under_way_and_its_failure_is_told():
    story = Story(**EVERY_FIVE)
    story.ping(300, "start", A, limit=HOUR)
    story.ping(310, "log", event="pause")
    story.ping(320, "fail", A)
    assert story.until(15 * DAY) == [(320, "failed"), (310 + 7 * DAY, "paused"), (310 + 14 * DAY, "paused")]


def test_a_run_ends_a_pause_whose_resume_was_lost():
    story = Story(**EVERY_FIVE)
    story.ping(10, "log", event="pause")
    story.run(3000, 3001, limit=HOUR)
    assert story.until(HOUR) == [(3360, "missed")]


def test_a_pause_with_an_end_mutes_failures_and_then_ends():
    story = Story(**EVERY_FIVE)
    pauses.pause(story.change, MIDNIGHT, "operator", MIDNIGHT + HOUR)
    story.run(300, 301, "fail", limit=MINUTE)
    story.ping(400, "log", event="resume")
    story.ping(600, "start", A, limit=MINUTE)
    assert story.until(2 * HOUR) == [(HOUR, "hang"), (HOUR + 360, "missed")]


@pytest.mark.parametrize(
    ("before", "during", "alert_after", "status", "told"),
    [
        ([], ["fail"], 1, "down", [(100, "failed")]),
        ([], ["fail"] * 5, 3, "down", [(100, "failed")]),
        (["fail"], ["fail"], 3, "down", []),
        ([], ["fail", "success"], 1, "new", []),
        (["fail"], [], 1, "down", [(1, "failed")]),
        (["fail"], ["fail"], 1, "down", [(1, "failed"), (100, "failed")]),
        (["fail"], ["success"], 1, "new", [(1, "failed"), (100, "recovered")]),
    ],
)
def test_what_is_still_wrong_when_a_pause_ends(before, during, alert_after, status, told):
    story = Story(period=DAY, alert_after=alert_after)
    for kind in before:
        story.ping(1, kind)
    pauses.pause(story.change, MIDNIGHT + 10, "operator", MIDNIGHT + 100)
    for second, kind in enumerate(during, 20):
        story.ping(second, kind)
    assert (story.until(200), story.check.status) == (told, status)


def test_a_run_that_was_open_when_a_pause_began_can_hang_after_it():
    story = Story(period=DAY, grace=1)
    story.ping(1, "start", A, limit=200)
    pauses.pause(story.change, MIDNIGHT + 10, "operator", MIDNIGHT + 100)
    assert story.until(HOUR) == [(202, "hang")]


def test_a_job_that_was_paused_while_down_is_down_again_with_no_second_alert():
    story = Story(period=DAY)
    story.ping(1, "fail")
    story.ping(2, "log", event="pause")
    story.ping(3, "log", event="resume")
    assert (story.until(HOUR), story.check.status) == ([(1, "failed")], "down")


@pytest.mark.parametrize(("period", "missed_at"), [(HOUR, 6 * HOUR), (DAY, DAY), (2 * DAY, 2 * DAY)])
def test_only_a_shorter_period_counts_from_the_edit(period, missed_at):
    story = Story(period=DAY, grace=1)
    settings.apply(story.check, {"period": period}, MIDNIGHT + 5 * HOUR)
    assert story.until(missed_at + 1) == [(missed_at + 1, "missed")]


def test_trouble_after_a_pause_is_news_again():
    story = Story(period=60, grace=1)
    story.until(100)
    pauses.pause(story.change, MIDNIGHT + 100, "operator", MIDNIGHT + 3 * DAY)
    assert story.until(3 * DAY + 100) == [(61, "missed"), (3 * DAY + 61, "missed")]


def test_downtime_excuses_the_slots_in_it_and_no_later_one():
    story = Story(**EVERY_FIVE)
    assert story.gap(200, 1000)
    assert story.until(HOUR) == [(1260, "missed")]


def test_a_long_run_whose_start_was_lost_in_the_downtime_is_waited_for():
    story = Story(**EVERY_FIVE)
    story.run(300, 300 + 12 * MINUTE, limit=HOUR)
    story.gap(1190, 1210)
    story.ping(1200 + 12 * MINUTE, rid=A, limit=HOUR)
    assert story.until(HOUR) == [(2160, "missed")]


def test_downtime_leaves_alone_a_check_that_was_not_due():
    story = Story(period=DAY, grace=HOUR)
    assert not story.gap(HOUR, 2 * HOUR)
    assert story.until(30 * HOUR) == [(25 * HOUR, "missed")]


def test_a_daily_job_that_was_due_in_the_downtime_is_doubted_after_its_grace_but_not_blamed():
    story = Story(schedule="0 3 * * *", grace=MINUTE)
    story.gap(2 * HOUR, 4 * HOUR)
    assert story.until(DAY) == [(4 * HOUR + MINUTE, "notice")]
    assert story.check.status == "new"
    assert story.until(28 * HOUR)[1:] == [(27 * HOUR + MINUTE, "missed")]


def test_a_run_whose_end_may_have_been_lost_is_not_called_hung():
    goes_on, stays_silent = Story(**EVERY_FIVE), Story(**EVERY_FIVE)
    for story in (goes_on, stays_silent):
        story.ping(300, "start", A, limit=400)
        story.gap(310, 320)
    goes_on.run(600, 610, limit=400)
    assert goes_on.until(950) == []
    assert stays_silent.until(950) == [(760, "notice"), (760, "missed")]


STEP = st.tuples(
    st.integers(0, 400),
    st.sampled_from(["start", "success", "fail", "log", "gap", "pause", *SKIPS]),
    st.sampled_from([None, A, B]),
)


@given(
    st.lists(STEP, max_size=30),
    st.sampled_from([None, 100.0, NEVER]),
    st.sampled_from([EVERY_FIVE, {"period": 300, "grace": 60}]),
)
def test_whatever_came_before_a_job_that_stops_is_reported_and_one_that_works_is_up(steps, limit, timing):
    story, second = Story(**timing), 0
    for delay, kind, rid in steps:
        if kind == "gap":
            story.gap(second, second + delay)
        elif kind == "pause":
            story.until(second)
            pauses.pause(story.change, MIDNIGHT + second, "operator", MIDNIGHT + second + 500)
        elif kind in SKIPS:
            story.ping(second + delay, "log", event=kind)
        else:
            story.ping(second + delay, kind, rid, limit=limit, host="web1")
        second += delay
    story.until(second + HOUR)
    assert story.check.status == "down"
    assert [kind for _, kind in story.told if kind != "notice"][-1] != "recovered"
    for later in range(HOUR, 3 * HOUR, 50):
        story.ping(second + later)
    assert (story.check.status, story.told[-1][1], story.check.runs) == ("up", "recovered", [])
