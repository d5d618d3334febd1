"""systemd's OnCalendar expressions, as Healthchecks reads them: through the `oncalendar` library."""

import re
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from oncalendar import OnCalendarError, TzIterator

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import FIRST_TIME
from cronward.core.times import DAY, MINUTE

MOST_EVENTS = 20
_END = 7_258_118_400 + DAY  # The library has no slots after 2199.


class Calendar(NamedTuple):
    text: str
    events: tuple[str, ...]  # A time that matches any of them is a slot.

    def next_slot(self, after: float, zone: tzinfo) -> float | None:
        """The first slot strictly after this time."""
        if after >= _END:
            return None
        now = max(after, FIRST_TIME - 1) // 1
        slots = []
        for event in self.events:
            # In the second pass of a repeated hour, the library first gives the times of the first.
            times = (moment.timestamp() for moment in TzIterator(event, datetime.fromtimestamp(now, zone)))
            if (slot := next((at for at in times if at > now), None)) is not None:
                slots.append(slot)
        return min(slots, default=None)

    def previous_slot(self, at: float, zone: tzinfo) -> float | None:
        """The last slot at or before this time. The library only looks forward, so this searches by halves."""
        end, reach = min(at, _END) // 1, MINUTE
        while (found := self.next_slot(end - reach, zone)) is None or found > end:
            if end - reach < FIRST_TIME:
                return None
            reach *= 8
        while (later := self.next_slot(found, zone)) is not None and later <= end:
            middle = (later + end) // 2
            beyond = self.next_slot(middle, zone)
            found, end = (later, middle) if beyond is None or beyond > end else (beyond, end)
        return found


def parse_calendar(text: str) -> Calendar:
    """Several events stand on lines of their own, or with `;` between them."""
    events = tuple(" ".join(event.split()) for event in re.split("[;\n]", text) if event.strip())
    if not 0 < len(events) <= MOST_EVENTS:
        raise CronwardError(f"An OnCalendar schedule has from 1 to {MOST_EVENTS} expressions.")
    for event in events:
        try:
            fires = next(TzIterator(event, datetime.fromtimestamp(FIRST_TIME, UTC)), None)
        except (OnCalendarError, OSError) as error:  # OSError: its zone is a folder, such as Europe.
            problem = str(error).lower() if isinstance(error, OnCalendarError) else "bad time zone"
            raise CronwardError(
                f"{event[:80]!r} is not an OnCalendar expression ({problem}). Write one such as 'Mon..Fri 09:30' or "
                "'*-*-01 02:00 Europe/Berlin', or cron's five fields, as in '30 2 * * *'."
            ) from None
        if not fires:
            raise CronwardError(f"{event[:80]!r} never comes. Correct its date.")
    return Calendar("; ".join(events), events)
