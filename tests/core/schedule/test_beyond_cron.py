import calendar
import contextlib
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import cron_objection, parse_any, parse_expression, parse_schedule
from cronward.core.schedule.english import explain

BERLIN = ZoneInfo("Europe/Berlin")
SEEDED = settings(derandomize=True, max_examples=60, deadline=None)
TIMES = st.integers(946_684_800, 4_000_000_000)


def slots(text, start, count, zone=UTC):
    schedule, at, found = parse_any(text), datetime.fromisoformat(start).timestamp(), []
    while len(found) < count and (at := schedule.next_slot(at, zone)):
        found.append(f"{datetime.fromtimestamp(at, UTC):%m-%d %H:%M}")
    return ", ".join(found)


@pytest.mark.parametrize(
    ("text", "expected", "english"),
    [
        ("0 9 L * *", "01-31 09:00, 02-29 09:00, 03-31 09:00", "At 09:00 on the last day of every month"),
        ("0 9 lw 4,9 *", "04-28 09:00, 09-29 09:00", "At 09:00 on the last working day of April and September"),
        ("0 9 15,L * *", "01-15 09:00, 01-31 09:00", "At 09:00 on the 15th and the last day of every month"),
        ("0 9 * * 5L", "01-28 09:00, 02-25 09:00", "At 09:00 on the last Friday of every month"),
        ("0 9 * * 1#2", "01-10 09:00, 02-14 09:00", "At 09:00 on the 2nd Monday of every month"),
        ("0 9 * * 7#5", "01-30 09:00, 04-30 09:00", "At 09:00 on the 5th Sunday of every month"),
        ("0 9 L * MON#1", "01-03 09:00, 01-31 09:00", "At 09:00 on the last day and the 1st Monday of every month"),
        (
            "0 9 L * */7",
            "04-30 09:00, 12-31 09:00",
            "At 09:00 on the last day of every month, but only when that is a Sunday",
        ),
        ("5/15 * * * *", "01-01 00:05, 01-01 00:20", "At minutes 5, 20, 35 and 50 of every hour"),
        ("Mon..Fri  09:30", "01-03 09:30, 01-04 09:30", "OnCalendar Mon..Fri 09:30"),
        ("*-*~1 02:00 Asia/Tokyo", "01-30 17:00, 02-28 17:00", "OnCalendar *-*~1 02:00 Asia/Tokyo"),
        ("weekly\r\nSat 12:00", "01-01 12:00, 01-03 00:00", "OnCalendar weekly; Sat 12:00"),
    ],
)
def test_each_kind_has_its_slots_and_its_words_and_no_cron_takes_it(text, expected, english):
    assert slots(text, "2028-01-01T00:00Z", expected.count(",") + 1) == expected
    assert explain(parse_any(text)) == english
    assert parse_any(parse_any(text).text) == parse_any(text)
    assert cron_objection(text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("0 0 * * 1#6", "needs 1 to 5 after the #"),
        ("0 0 * * 9L", "out of range"),
        ("0 0 15W * *", "Quartz"),
        ("61 0 L * *", "In the minute field"),
        ("5/0 * * * *", "bad step"),
        ("0 0 */30 * 1#2", "No day is both"),
        ("0 9 * *", "only 4 of cron's five fields"),
        ("0 0 9 * * *", "sixth field"),
        ("@daly", "Did you mean"),
        ("", "no fields"),
        ("Mon 25:00", r"not an OnCalendar expression \(bad hour\)"),
        ("12:00 Europe", "not an OnCalendar expression"),
        ("*-02-30", "never comes"),
        ("1:00;" * 21, "from 1 to 20"),
    ],
)
def test_a_mistake_is_named_in_the_terms_of_what_was_meant(text, problem):
    with pytest.raises(CronwardError, match=problem):
        parse_any(text)


def test_a_job_s_step_must_still_fit_its_field():
    with pytest.raises(CronwardError, match="does not mean every 90 minutes"):
        parse_any("*/90 * L * *", parse_schedule)


def test_clock_changes_follow_cron_for_five_fields_and_systemd_for_a_calendar():
    assert slots("30 2 * 3 0L", "2027-03-01T00:00Z", 1, BERLIN) == "03-28 01:00"
    assert slots("02:30", "2027-03-27T12:00Z", 1, BERLIN) == "03-29 00:30"
    assert slots("02:30", "2027-10-30T12:00Z", 2, BERLIN) == "10-31 00:30, 11-01 01:30"
    assert slots("02:30", "2027-10-31T01:10Z", 1, BERLIN) == "11-01 01:30"


def test_a_single_date_has_one_slot():
    once, at = parse_any("2030-01-01 12:00"), datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp()
    assert [once.next_slot(at - 1, UTC), once.next_slot(at, UTC), once.next_slot(1e18, UTC)] == [at, None, None]
    assert [once.previous_slot(t, UTC) for t in (at - 1, at, 1e18, -5)] == [None, at, at, None]


@SEEDED
@given(TIMES, st.integers(0, 7), st.sampled_from(["L", "#1", "#2", "#3", "#4", "#5"]))
def test_a_counted_weekday_is_the_one_in_the_month_s_calendar(at, weekday, which):
    def is_it(day):
        weeks = calendar.monthcalendar(day.year, day.month)
        same = [week[(weekday - 1) % 7] for week in weeks if week[(weekday - 1) % 7]]
        return [day.day] == (same[-1:] if which == "L" else same[int(which[1]) - 1 :][:1])

    expected = next(filter(is_it, (date(1970, 1, 2) + timedelta(at // 86400 + n) for n in range(200))))
    assert datetime.fromtimestamp(parse_any(f"0 0 * * {weekday}{which}").next_slot(at, UTC), UTC).date() == expected


@SEEDED
@given(st.integers(0, 59), st.integers(1, 60))
def test_a_start_with_a_step_runs_to_the_end_of_its_field(start, step):
    assert parse_any(f"{start}/{step} * * * *")[1:] == parse_expression(f"{start}-59/{step} * * * *")[1:]


@SEEDED
@given(
    TIMES,
    st.sampled_from(
        [
            ("5/15 * * * *", "*:5/15"),
            ("0 9 L * *", "*-*~1 09:00"),
            ("0 9 * * 1#2", "Mon *-*-8..14 09:00"),
            ("0 0 * 2 5L", "Fri *-02~1..7"),
        ]
    ),
)
def test_the_same_schedule_in_both_notations_has_the_same_slots(at, pair):
    fields, event = map(parse_any, pair)
    assert fields.next_slot(at, UTC) == event.next_slot(at, UTC)
    assert fields.previous_slot(at, UTC) == event.previous_slot(at, UTC)


@SEEDED
@given(
    st.builds(
        lambda change, away: change + away, st.sampled_from([1_806_195_600, 1_824_944_400]), st.floats(-9000, 9000)
    ),
    st.sampled_from(["*:0/20", "02:30", "*:*:0/50", "02:15; 01:45 UTC", "quarterly", "30 2 * * 0L", "0/20 * L * *"]),
)
def test_no_slot_lies_between_the_previous_and_the_next_around_a_clock_change(at, text):
    schedule = parse_any(text)
    before, after = schedule.previous_slot(at, BERLIN), schedule.next_slot(at, BERLIN)
    assert before <= at < after
    assert (schedule.next_slot(before - 1, BERLIN), schedule.next_slot(before, BERLIN)) == (before, after)


@settings(SEEDED, max_examples=300)
@given(st.lists(st.sampled_from([*"*/-,:~#Ll 0157;\n", "..", "Mon", "UTC", "daily", "* * ", "é", "\0"]), max_size=14))
def test_any_text_is_a_schedule_with_slots_or_a_clear_error(pieces):
    with contextlib.suppress(CronwardError):
        assert parse_any("".join(pieces)).next_slot(0, UTC) is not None
