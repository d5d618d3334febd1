"""Which slot a run is for, and which slot was missed."""

import zlib
from datetime import tzinfo
from typing import TYPE_CHECKING, NamedTuple

from cronward.core.schedule.arithmetic import Schedule
from cronward.core.times import MINUTE

if TYPE_CHECKING:
    from cronward.core.schedule.on_calendar import Calendar

# The old crontab line may have run any slot from before cronward took over.
REACH_BEFORE_FIRST_SEEN = 5 * MINUTE
# A call that comes a moment early still counts for the slot.
_EARLY = 5.0


class Timetable(NamedTuple):
    schedule: "Schedule | Calendar"
    zone: tzinfo
    zone_name: str

    def next_slot(self, after: float) -> float | None:
        return self.schedule.next_slot(after, self.zone)

    def latest_slot(self, now: float, oldest: float) -> float | None:
        """The latest slot, if it is at most `oldest` seconds old."""
        slot = self.schedule.previous_slot(now, self.zone)
        return slot if slot is not None and now - slot <= oldest else None

    def open_until(self, now: float, duration: float) -> float | None:
        """For a window that opens at each slot and lasts `duration` of real time: its end, if it is open now."""
        slot = self.schedule.previous_slot(now, self.zone)
        return slot + duration if slot is not None and now < slot + duration else None

    def missed_slot(self, now: float, lateness: float, expected_since: float, last_called: float) -> float | None:
        """The latest slot that is more than `lateness` past, if no run started or skipped at or after it."""
        slot = self.schedule.previous_slot(now - lateness, self.zone)
        return slot if slot is not None and slot >= expected_since and slot > last_called + _EARLY else None

    def first_missed_slot(self, expected_since: float, last_called: float) -> float | None:
        """Where the spell began that `missed_slot` has found."""
        return self.next_slot(max(expected_since - 1, last_called + _EARLY))


def is_due(slot: float | None, first_seen: float, last_run: float) -> bool:
    return slot is not None and slot > last_run and slot >= first_seen - REACH_BEFORE_FIRST_SEEN


def jitter_wait(jitter: float, host: str, job: str) -> float:
    """A part of `jitter` that is the same every time, and spread evenly over hosts and jobs."""
    mixed = zlib.crc32(f"{host}/{job}".encode(errors="replace")) * 2654435761 % 2**32
    return jitter * mixed / 2**32
