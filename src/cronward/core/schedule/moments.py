"""A point in time as a person types it, for the two ends of a period."""

import re
from datetime import datetime, time, timedelta, tzinfo

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import FIRST_TIME, LAST_TIME
from cronward.core.schedule.clock_changes import change_between, offsets_around, wall_datetime

_FORMS = "Write 2027-03-28, '2027-03-28 02:30' or 2027-03-28T01:30:00Z."


def parse_moment(text: str, zone: tzinfo, now: float, *, end: bool = False) -> float:
    """Without an offset, the text is read in `zone`.

    The period takes in all that the text can mean: its `end` covers the whole of a date, and both passes of a
    repeated hour.
    """
    words = text.strip().upper()
    if words == "NOW":
        return now
    moment = _read(words, text)
    if not 1970 <= moment.year <= 8999:
        raise CronwardError(f"{text[:64]!r} is out of range. Write a year from 1970 to 8999.")
    if moment.tzinfo:
        at = moment.timestamp()
    else:
        if end and re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", words):
            moment = datetime.combine(moment, time(23, 59, 59))
        at = _in_zone(moment, zone, end)
    return min(max(at, FIRST_TIME), LAST_TIME)


def _read(words: str, text: str) -> datetime:
    # fromisoformat alone takes any character between date and time, and so would misread 2027-03-28+02:00.
    if len(words) <= 64 and re.fullmatch(r"(\d{4}-\d\d-\d\d|\d{8})([T ].+)?", words):
        try:
            return datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "Z", words))
        except ValueError:
            pass
    raise CronwardError(f"{text[:64]!r} is not a date or time. {_FORMS}")


def _in_zone(moment: datetime, zone: tzinfo, end: bool) -> float:
    wall = (moment - wall_datetime(0)) // timedelta(seconds=1)
    before, after = offsets_around(wall, zone)
    if after > before:
        return change_between(wall - after, wall - before, zone).at  # Where cron moves a skipped time to.
    return wall - (after if end else before) + moment.microsecond / 1e6
