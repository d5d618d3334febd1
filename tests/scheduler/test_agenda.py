"""Which slots the scheduler starts, as the clock runs, changes and jumps."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.times import DAY, HOUR, MINUTE
from cronward.host.zones import load_timetable
from cronward.scheduler.agenda import Agenda
from cronward.scheduler.claims import claim
from cronward.scheduler.lines import parse_lines, schedule_of
from tests.support.command import ROOT

NIGHTS = json.loads((ROOT / "tests/core/schedule/dst-observed.json").read_text())["nights"]
NOON = datetime.fromisoformat("2027-01-04T12:00Z").timestamp()


def agenda(*schedules, since=NOON):
    return Agenda([load_timetable(schedule, "UTC") for schedule in schedules], since)


@pytest.mark.parametrize("night", NIGHTS, ids=lambda night: f"{night['zone']}-{night['direction']}")
def test_it_fires_in_the_minutes_that_the_daemon_did_but_once_in_each(night):
    def epoch(text):
        return datetime.fromisoformat(text).timestamp()

    crontab, _ = parse_lines("".join(f"{each} true\n" for each in night["firings"]).encode(), system=False)
    timetables = [load_timetable(schedule_of(entry), night["zone"]) for entry in crontab.entries]
    due, fired = Agenda(timetables, epoch(night["window_start_utc"]) - 1), [[] for _ in timetables]
    while due.next_slot <= epoch(night["window_end_utc"]):
        for position, slot, too_late in due.take_due(due.next_slot + 0.01):
            assert not too_late
            fired[position].append(slot)
    assert fired == [sorted(set(map(epoch, starts))) for starts in night["firings"].values()]


@pytest.mark.parametrize(
    ("schedule", "woken", "expected"),
    [
        ("* * * * *", 59.9, []),
        ("* * * * *", HOUR + 20, [(HOUR, False)]),
        ("*/30 * * * *", 40 * MINUTE, [(30 * MINUTE, True)]),
        ("30 12 * * *", 3 * HOUR, [(30 * MINUTE, False)]),
        ("30 12 * * *", 4 * HOUR, [(30 * MINUTE, True)]),
        ("@reboot", DAY, []),
    ],
)
def test_after_a_suspend_only_the_latest_slot_is_made_up(schedule, woken, expected):
    assert [(due.slot - NOON, due.too_late) for due in agenda(schedule).take_due(NOON + woken)] == expected


def test_a_clock_that_was_far_ahead_does_not_silence_the_jobs(tmp_path):
    due = agenda("* * * * *", since=NOON + DAY)
    assert due.take_due(NOON) == []
    assert due.next_slot == NOON + MINUTE
    assert [claim(str(tmp_path), "job", NOON + at) for at in (DAY, 0, 0, -HOUR, 60)] == [True, True, False, False, True]


@given(st.lists(st.floats(0, 3 * HOUR), max_size=30))
def test_no_slot_comes_twice_however_the_clock_jumps(times):
    due = agenda("*/5 * * * *")
    slots = [each.slot for at in times for each in due.take_due(NOON + at)]
    assert slots == sorted(set(slots))
