"""The firings of a period, and what else to know about them, as `when` lists them."""

from datetime import tzinfo
from itertools import islice, takewhile

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import LAST_TIME, Schedule
from cronward.core.schedule.firings import Firing, clock_effects, firings
from cronward.core.schedule.moments import parse_moment
from cronward.core.schedule.on_calendar import Calendar
from cronward.core.schedule.surprises import surprises
from cronward.core.times import DAY, iso

MOST_FIRINGS = 200_000
_YEAR = 366 * DAY


def read_period(start_text: str, end_text: str | None, zone: tzinfo, now: float) -> tuple[float, float]:
    start = parse_moment(start_text, zone, now)
    end = LAST_TIME if end_text is None else parse_moment(end_text, zone, now, end=True)
    if end < start:
        raise CronwardError(
            f"--until {iso(end)} is before the start of the list, {iso(start)}. Give an earlier --from."
        )
    return start, end


def list_firings(
    schedule: Schedule | Calendar, zone: tzinfo, start: float, end: float, count: int | None
) -> list[Firing]:
    too_many = CronwardError(
        f"That period has more than {MOST_FIRINGS:,} firings. Give an earlier --until, or --count."
    )
    if count is None and isinstance(schedule, Schedule):
        # The calendar alone is much quicker to count, and no zone puts it out by more than a day at each end.
        walls = takewhile(lambda wall: wall < end - DAY, schedule.walls_from(int(start) + DAY))
        if next(islice(walls, 2 * MOST_FIRINGS, None), None) is not None:
            raise too_many
    in_period = takewhile(lambda firing: firing.at <= end, firings(schedule, zone, start))
    listed = list(islice(in_period, count or MOST_FIRINGS + 1))
    if len(listed) > MOST_FIRINGS:
        raise too_many
    return listed


def why_none(schedule: Schedule | Calendar, zone: tzinfo, start: float, end: float) -> str:
    following = schedule.next_slot(start, zone)
    if following is None:
        return f"It never fires after {iso(start)}."
    return f"It does not fire from {iso(start)} to {iso(end)}. The next firing is at {iso(following)}."


def notes(schedule: Schedule | Calendar, zone: tzinfo, start: float, last: float) -> list[str]:
    """Surprises in the expression, and the clock changes of the coming year, or of the list's first ten."""
    if isinstance(schedule, Calendar):
        return []
    end = min(max(last, start + _YEAR), start + 10 * _YEAR)
    return [
        *(f"{surprise.message} {surprise.fix}" for surprise in surprises(schedule)),
        *(effect.describe() for effect in clock_effects(schedule, zone, start, end)),
    ]
