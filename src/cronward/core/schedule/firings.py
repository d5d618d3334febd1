"""Each start of a job, and what clock changes do to them. Two starts in one minute are two firings, but one slot."""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import takewhile
from math import ceil
from typing import Literal, NamedTuple

from cronward.core.schedule.arithmetic import Schedule
from cronward.core.schedule.clock_changes import ClockChange, clock_changes, offset_at, offsets_around, wall_datetime
from cronward.core.schedule.english import join
from cronward.core.schedule.on_calendar import Calendar
from cronward.core.times import HOUR

Effect = Literal["moved", "dropped", "repeated"]


class Firing(NamedTuple):
    at: int
    wall: int  # The wall time that it is for.
    effect: Effect | None


class ClockEffect(NamedTuple):
    """What one clock change does to a schedule."""

    kind: Effect
    change: ClockChange
    walls: tuple[int, ...]  # The matching wall times that it skips or repeats.
    starts: int  # How often the job starts in the minute of the change.
    steady: bool  # The time between firings stays the same, as it does for `*/5 * * * *`.

    def describe(self) -> str:
        at, before, after = self.change
        day = wall_datetime(self.walls[0]).date()
        direction = "forward" if after > before else "back"
        event = f"On {day} the clock goes {direction} from {_clock(at + before)} to {_clock(at + after)}"
        times = [_clock(wall) for wall in self.walls]
        which = f"at {join(times)}" if len(times) <= 4 else f"from {times[0]} to {times[-1]}"
        text = f"{event}, so the {f'firing {which} is' if len(times) == 1 else f'firings {which} are'} {self.kind}"
        if self.kind == "moved":
            often = "twice" if self.starts == 2 else f"{self.starts} times"
            text += f" to {_clock(at + after)}{f', when the job starts {often}' if self.starts > 1 else ''}"
        return f"{text}. The time between firings stays the same." if self.steady else f"{text}."


def firings(schedule: Schedule | Calendar, zone: tzinfo, start: float) -> Iterator[Firing]:
    """Every firing at or after `start`, in order."""
    slot = schedule.next_slot(ceil(start) - 1, zone)
    while slot is not None:
        if isinstance(schedule, Schedule):
            yield from _firings_in(schedule, zone, int(slot))
        else:
            yield Firing(int(slot), int(slot) + offset_at(int(slot), zone), None)
        slot = schedule.next_slot(slot, zone)


def clock_effects(schedule: Schedule, zone: tzinfo, start: float, end: float) -> Iterator[ClockEffect]:
    """The clock changes from `start` to `end` that move, drop or repeat a firing.

    For a daemon that makes nothing up, such as busybox's, pass a schedule whose `wildcard` is true.
    """
    for change in clock_changes(zone, start, end):
        walls = _walls_between(schedule, *sorted((change.at + change.before, change.at + change.after)))
        if not walls:
            continue
        count = len(schedule.starts_for(walls[0], zone))
        if change.shift < 0 and count == 1:
            continue
        kinds: tuple[Effect, ...] = ("dropped", "moved", "repeated")
        steady = schedule.wildcard and len(schedule.hours) == 24 and _shift_keeps_minutes(schedule, change)
        yield ClockEffect(kinds[count], change, walls, len(_firings_in(schedule, zone, change.at)), steady)


def _firings_in(schedule: Schedule, zone: tzinfo, slot: int) -> list[Firing]:
    wall = slot + offset_at(slot, zone)
    earliest = min(wall, slot + offset_at(slot - 1, zone))  # Less than `wall` right after the clock went forward.
    second_pass = slot != wall - offsets_around(wall, zone)[0]
    return [
        Firing(slot, match, "moved" if match != wall else "repeated" if second_pass else None)
        for match in _walls_between(schedule, earliest, wall + 1)
        if slot in schedule.starts_for(match, zone)
    ]


def _walls_between(schedule: Schedule, first: int, end: int) -> tuple[int, ...]:
    return tuple(takewhile(lambda wall: wall < end, schedule.walls_from(first)))


def _shift_keeps_minutes(schedule: Schedule, change: ClockChange) -> bool:
    shift = change.shift % HOUR // 60
    return {(minute + shift) % 60 for minute in schedule.minutes} == set(schedule.minutes)


def _clock(wall: int) -> str:
    return f"{wall_datetime(wall):%H:%M}"
