"""A zone's clock: what it reads at a time, and when it is put forward or back.

A *wall* time is what the clock reads, counted in seconds as if that were UTC.
"""

from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from cronward.core.times import DAY

_EPOCH = datetime(1970, 1, 1)


class ClockChange(NamedTuple):
    at: int  # The first second of the new offset.
    before: int  # Offsets from UTC, in seconds.
    after: int

    @property
    def shift(self) -> int:
        """Positive when the clock goes forward."""
        return self.after - self.before


def wall_datetime(wall: int) -> datetime:
    return _EPOCH + timedelta(0, wall)


def offset_at(at: int, zone: tzinfo) -> int:
    return _seconds(datetime.fromtimestamp(at, zone).utcoffset())


def offsets_around(wall: int, zone: tzinfo) -> tuple[int, int]:
    """The offsets before and after the change that skips or repeats this wall time; equal if none does."""
    reading = wall_datetime(wall)
    return _seconds(zone.utcoffset(reading)), _seconds(zone.utcoffset(reading.replace(fold=1)))


def change_between(earlier: int, later: int, zone: tzinfo) -> ClockChange:
    """The one change between two times whose offsets differ."""
    before = offset_at(earlier, zone)
    while later - earlier > 1:
        middle = (earlier + later) // 2
        if offset_at(middle, zone) == before:
            earlier = middle
        else:
            later = middle
    return ClockChange(later, before, offset_at(later, zone))


@lru_cache(maxsize=16)
def clock_changes(zone: tzinfo, start: float, end: float) -> tuple[ClockChange, ...]:
    """The changes from `start` to `end`, both included. No zone changes twice in one day."""
    changes = []
    offset = offset_at(int(start) - 1, zone)
    for day in range(int(start) - 1, int(end), DAY):
        next_day = min(day + DAY, int(end))
        if offset_at(next_day, zone) != offset:
            changes.append(change_between(day, next_day, zone))
            offset = changes[-1].after
    return tuple(changes)


def _seconds(offset: timedelta | None) -> int:
    return int(offset.total_seconds()) if offset else 0
