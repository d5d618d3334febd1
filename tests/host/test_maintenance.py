import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cronward.core.routing import Window
from cronward.core.times import DAY, HOUR, MINUTE
from cronward.host.maintenance import open_window
from tests.support.clock import epoch

CHANGES = {
    "Europe/Berlin": ("2027-03-28T01:00Z", "2027-10-31T01:00Z"),
    "America/New_York": ("2027-03-14T07:00Z", "2027-11-07T06:00Z"),
    "Australia/Lord_Howe": ("2027-10-02T15:30Z", "2027-04-03T15:00Z"),
    "Asia/Beirut": ("2027-03-27T22:00Z", "2027-10-30T21:00Z"),
}


def until(window, now):
    opening = open_window([window], [], "host", now)
    return opening and opening.until


@pytest.mark.parametrize(
    ("schedule", "opens"),
    [
        ("0 3 * * sun", "2027-01-03T02:00Z"),
        ("30 2 * * *", "2027-03-28T01:00Z"),  # That time is skipped, so it opens at the change.
        ("30 2 * * *", "2027-10-31T00:30Z"),  # That time comes twice, and it opens at the first.
        ("30 1 * * *", "2027-03-28T00:30Z"),  # It lasts a real hour across the change.
        ("0 3 * * 2#2", "2027-01-12T02:00Z"),
    ],
)
def test_a_window_is_open_from_its_slot_for_exactly_its_duration(schedule, opens):
    window, start = Window("w", schedule, HOUR, "Europe/Berlin"), epoch(opens)
    seen = [until(window, start + offset) for offset in (-0.001, 0, HOUR - 0.001, HOUR, 1.5 * HOUR)]
    assert seen == [None, start + HOUR, start + HOUR, None, None]


@pytest.mark.parametrize("zone", CHANGES)
@pytest.mark.parametrize("season", [0, 1])
def test_a_daily_window_agrees_with_the_wall_clock_around_a_change(zone, season):
    """It opens at the first moment of each day at which the clock shows its time, or a later one."""
    chance, change = random.Random(f"{zone} {season}"), int(epoch(CHANGES[zone][season]))
    minutes = range(change - 3 * DAY, change + 2 * DAY, MINUTE)
    walls = [(at, datetime.fromtimestamp(at, ZoneInfo(zone))) for at in minutes]
    assert len({wall.utcoffset() for _, wall in walls}) == 2
    for _ in range(15):
        hour, minute = chance.choice((0, 1, 2, 2, 3, 23)), chance.randrange(60)
        window = Window("w", f"{minute} {hour} * * *", chance.randrange(1, 30 * 60) * MINUTE, zone)
        starts = {wall.date(): at for at, wall in reversed(walls) if (wall.hour, wall.minute) >= (hour, minute)}
        for now in (change + chance.uniform(-8 * HOUR, DAY) for _ in range(40)):
            end = max(start for start in starts.values() if start <= now) + window.duration
            assert until(window, now) == (end if now < end else None), (window, now)


def test_of_several_open_windows_the_last_to_end_counts():
    windows = [Window(name, "0 3 * * *", hours * HOUR, "UTC") for name, hours in (("a", 1), ("b", 3), ("c", 2))]
    windows += [Window("other", "0 3 * * *", DAY, "UTC", tags=["x"]), Window("faulty", "0 3 * * *", DAY, "Nowhere")]
    assert open_window(windows, [], "host", epoch("2027-01-03T03:30Z")).window.name == "b"
