"""What is counted into a check's totals, with time as an argument."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.times import DAY, HOUR, MINUTE
from cronward.monitor.reports.report import sum_of
from cronward.monitor.rules import counting, pauses
from tests.monitor.rules.test_rules import EVERY_FIVE, MIDNIGHT, A, B, Story
from tests.support.clock import epoch

CRONWARD = {"host": "web1", "limit": MINUTE}


def counts(story):
    totals = sum_of(story.change.ledger.days.values())
    return totals.succeeded, totals.failed, totals.missed


def by_day(story, field):
    return {str(date.fromordinal(day)): getattr(totals, field) for day, totals in story.change.ledger.days.items()}


@pytest.mark.parametrize("timing", [EVERY_FIVE, {"period": 5 * MINUTE, "grace": MINUTE}])
def test_every_missed_slot_counts_and_each_day_keeps_one_reason(timing):
    story = Story(**timing)
    story.until(DAY + HOUR + MINUTE)
    assert by_day(story, "missed") == {"2027-01-04": 287, "2027-01-05": 13}
    assert [failure.at - MIDNIGHT for failure in story.change.ledger.failures] == [5 * MINUTE, DAY]


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.floats(0, 1))
def test_each_slot_is_one_success_or_one_miss(ran, fraction):
    story = Story(MIDNIGHT + fraction, **EVERY_FIVE)
    for slot, did_run in enumerate(ran, 1):
        if did_run:
            story.run(slot * 300 + 1, slot * 300 + 20, **CRONWARD)
    story.until(len(ran) * 300 + 2 * MINUTE)
    assert counts(story) == (sum(ran), 0, len(ran) - sum(ran))


@pytest.mark.parametrize(("day", "slots"), [("2027-03-28", 23), ("2027-10-31", 25)])
def test_a_day_is_as_long_as_in_the_checks_zone(day, slots):
    story = Story(epoch(f"{day}T00:00Z") - 12 * HOUR, schedule="0 * * * *", tz="Europe/Berlin", grace=MINUTE)
    story.until(2 * DAY)
    assert by_day(story, "missed")[day] == slots


def test_a_run_counts_on_the_day_that_it_started():
    story = Story(schedule="50 23 * * *", tz="America/New_York")
    story.run(4 * HOUR + 50 * MINUTE, 5 * HOUR + 20 * MINUTE)
    assert by_day(story, "total_duration") == {"2027-01-03": 30 * MINUTE}


def test_a_job_that_comes_back_has_missed_the_slots_still_in_their_grace():
    story = Story(schedule="*/5 * * * *", grace=HOUR)
    story.ping(2 * HOUR + 2)
    assert counts(story) == (1, 0, 23)


def test_nothing_is_missed_during_a_pause_or_the_monitors_downtime():
    story = Story(**EVERY_FIVE)
    story.until(11 * MINUTE)
    counting.pass_over_gap(story.change, MIDNIGHT + 11 * MINUTE, MIDNIGHT + 61 * MINUTE)
    story.until(66 * MINUTE)
    pauses.pause(story.change, MIDNIGHT + 67 * MINUTE, "operator", MIDNIGHT + DAY + 1)
    story.until(DAY + 6 * MINUTE)
    assert counts(story) == (0, 0, 4)


def test_with_no_known_period_a_silence_is_one_miss():
    story = Story()
    story.until(7 * DAY)
    assert counts(story) == (0, 0, 1)


@pytest.mark.parametrize("details", [{}, CRONWARD])
def test_a_hung_run_is_one_failure_and_the_later_slots_are_missed(details):
    story = Story(**EVERY_FIVE)
    story.ping(301, "start", A, **details)
    story.until(16 * MINUTE)
    assert counts(story) == (0, 1, 2)


@pytest.mark.parametrize("details", [{}, CRONWARD])
@pytest.mark.parametrize("kind", ["success", "fail"])
def test_a_repeated_end_counts_once(kind, details):
    story = Story(period=DAY)
    for second, rid in [(1, A), (2, A), (HOUR, A), (HOUR + 1, B), (HOUR + 2, A)]:
        story.ping(second, kind, rid, **details)
    assert sum(counts(story)) == 2


def test_runs_with_no_id_or_always_the_same_all_count():
    for rid in (None, A):
        story = Story(period=MINUTE)
        for minute in range(1, 6):
            story.ping(minute * MINUTE, rid=rid)
        story.ping(5 * MINUTE + 1, "fail", rid)
        assert counts(story) == (5, 1, 0)


def test_a_skip_is_no_miss_unless_the_holder_hangs():
    story = Story(**EVERY_FIVE)
    story.ping(300, "log", event="skip", host="web1")
    story.ping(600, "log", body=b"Its lock is held.", event="blocked", host="web1")
    story.until(700)
    assert (by_day(story, "skipped"), counts(story)) == ({"2027-01-04": 1}, (0, 0, 1))
    assert story.change.ledger.failures[0].reason == "The run was skipped. Its lock is held."
