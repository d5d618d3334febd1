"""Which entries are due. The time is an argument, and may jump either way."""

from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.schedule.arithmetic import Schedule
from cronward.core.schedule.slots import Timetable
from cronward.core.times import HOUR, MINUTE, NEVER

# Both limits are cron's. A step beyond the first means that the clock was wrong, and has been corrected.
LARGEST_STEP = 3 * HOUR
_LATEST_WILDCARD = 5 * MINUTE


class DueEntry(NamedTuple):
    position: int
    slot: float
    too_late: bool


class Agenda:
    """Each slot after `since` comes up at most once."""

    def __init__(self, timetables: Sequence[Timetable], since: float) -> None:
        self._timetables = timetables
        self.reached = since
        self._next = self._slots_after(since)

    @property
    def next_slot(self) -> float:
        return min(self._next, default=NEVER)

    def take_due(self, now: float) -> list[DueEntry]:
        """Of several slots that have passed, as during a suspend, an entry gets only the latest."""
        if now < self.reached - LARGEST_STEP:
            self.reached, self._next = now, self._slots_after(now)
        self.reached = max(self.reached, now)
        due = []
        for position, timetable in enumerate(self._timetables):
            if self._next[position] <= now:
                slot = timetable.latest_slot(now, NEVER) or self._next[position]
                due.append(DueEntry(position, slot, now - slot > _allowed_lateness(timetable)))
                self._next[position] = timetable.next_slot(now) or NEVER
        return due

    def _slots_after(self, since: float) -> list[float]:
        return [timetable.next_slot(since) or NEVER for timetable in self._timetables]


def _allowed_lateness(timetable: Timetable) -> float:
    is_wildcard = isinstance(timetable.schedule, Schedule) and timetable.schedule.wildcard
    return _LATEST_WILDCARD if is_wildcard else LARGEST_STEP
