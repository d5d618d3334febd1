"""When Debian's cron fires an expression.

The fields pick wall times (see `clock_changes`), found by calendar arithmetic alone. `Schedule.starts_for` then
says when the daemon starts the job for a wall time, which is where clock changes come in.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.schedule.clock_changes import change_between, offset_at, offsets_around
from cronward.core.schedule.fields import (
    FIELDS,
    MONTH_NAMES,
    Objection,
    ScheduleError,
    field_error,
    parse_field,
    parse_spans,
)
from cronward.core.times import DAY, HOUR, MINUTE

if TYPE_CHECKING:
    from cronward.core.schedule.on_calendar import Calendar

REBOOT = "@reboot"
MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
LONGEST_EXPRESSION = 1000
LAST = -1  # Of the Fridays of a month, or another weekday.
LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)

# There are slots from 1970 to 8999, which keeps every search inside the years that `datetime` has.
FIRST_TIME = 0
LAST_TIME = 221_845_391_999

# The daemon takes a smaller step forward for a late wake-up, and a larger step for a corrected clock.
_SMALL_SHIFT = 5 * MINUTE
_LARGE_SHIFT = 3 * HOUR
# The rarest date, 29 February on a given weekday, comes at least every 40 years.
_HORIZON_DAYS = 41 * 366
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


class Schedule(NamedTuple):
    text: str
    minutes: tuple[int, ...]  # All five are sorted.
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]  # Sunday is 0.
    either_day: bool  # One of the two day fields is enough; otherwise both must match.
    wildcard: bool  # It follows the clock through a change: no skipped time is made up, and a repeated one fires again.
    # No cron reads these: see `beyond_cron`.
    month_ends: tuple[str, ...] = ()  # "l" is the last day, and "lw" the last from Monday to Friday.
    nth_weekdays: tuple[tuple[int, int], ...] = ()  # A weekday, and which of the month: 1 to 5, or LAST.

    @classmethod
    def from_values(cls, text: str, values: Iterable[Iterable[int]], *, either_day: bool, wildcard: bool) -> "Schedule":
        """A schedule from the values of its five fields, however they were parsed. A field may be empty."""
        minutes, hours, days, months, weekdays = (tuple(sorted(set(field))) for field in values)
        weekdays = tuple(sorted({weekday % 7 for weekday in weekdays}))
        return cls(text, minutes, hours, days, months, weekdays, either_day, wildcard)

    @property
    def at_reboot(self) -> bool:
        return self.text == REBOOT

    @property
    def ever_fires(self) -> bool:
        """Whether any time in the calendar matches."""
        if not (self.minutes and self.hours and self.months):
            return False
        date_exists = bool(self.days) and any(self.days[0] <= LONGEST_MONTHS[month - 1] for month in self.months)
        by_date, by_weekday = date_exists or bool(self.month_ends), bool(self.weekdays or self.nth_weekdays)
        return (by_date or by_weekday) if self.either_day else (by_date and by_weekday)

    def next_slot(self, after: float, zone: tzinfo) -> float | None:
        """The first slot strictly after this time."""
        if after >= LAST_TIME:
            return None
        now = int(max(after, FIRST_TIME - 1) // 1)
        offset = offset_at(now, zone)
        # In the first pass of a repeated hour, wall times that are already behind us come again.
        offsets = {offset, offsets_around(now + offset, zone)[1]}
        slots = [slot for each in offsets if (slot := self._first_start(now + each, now, zone)) is not None]
        return float(min(slots)) if slots and min(slots) <= LAST_TIME else None

    def previous_slot(self, at: float, zone: tzinfo) -> float | None:
        """The last slot at or before this time."""
        if at < FIRST_TIME:
            return None
        now = int(min(at, LAST_TIME))
        offset = offset_at(now, zone)
        # In the second pass of a repeated hour, later wall times have already occurred once.
        offsets = {offset, offsets_around(now + offset, zone)[0]}
        slots = [slot for each in offsets if (slot := self._last_start(now + each, now, zone)) is not None]
        return float(max(slots)) if slots and max(slots) >= FIRST_TIME else None

    def starts_for(self, wall: int, zone: tzinfo) -> tuple[int, ...]:
        """When the daemon starts the job for a matching wall time: once, unless a clock change skips or repeats it."""
        before, after = offsets_around(wall, zone)
        shift = after - before
        if shift > 0:
            made_up = shift < _SMALL_SHIFT or (not self.wildcard and shift < _LARGE_SHIFT)
            return (change_between(wall - after, wall - before, zone).at,) if made_up else ()
        if shift < 0 and (self.wildcard or -shift > _LARGE_SHIFT):
            return (wall - before, wall - after)
        return (wall - before,)

    def walls_from(self, wall: int) -> Iterator[int]:
        """The matching wall times from this one on."""
        first_day, minutes = divmod(-(-wall // MINUTE), DAY // MINUTE)
        first_hour, first_minute = divmod(minutes, 60)
        for day in self._matching_days(first_day, 1):
            today = day == first_day
            for hour in self.hours[bisect_left(self.hours, first_hour) if today else 0 :]:
                passed = bisect_left(self.minutes, first_minute) if today and hour == first_hour else 0
                for minute in self.minutes[passed:]:
                    yield day * DAY + hour * HOUR + minute * MINUTE

    def walls_back_from(self, wall: int) -> Iterator[int]:
        """The matching wall times up to this one, latest first."""
        last_day, minutes = divmod(wall // MINUTE, DAY // MINUTE)
        last_hour, last_minute = divmod(minutes, 60)
        for day in self._matching_days(last_day, -1):
            today = day == last_day
            for hour in reversed(self.hours[: bisect_right(self.hours, last_hour) if today else None]):
                passed = bisect_right(self.minutes, last_minute) if today and hour == last_hour else None
                for minute in reversed(self.minutes[:passed]):
                    yield day * DAY + hour * HOUR + minute * MINUTE

    def _first_start(self, wall: int, now: int, zone: tzinfo) -> int | None:
        for match in self.walls_from(wall + 1):
            for start in self.starts_for(match, zone):
                if start > now:
                    return start
        return None

    def _last_start(self, wall: int, now: int, zone: tzinfo) -> int | None:
        for match in self.walls_back_from(wall):
            for start in reversed(self.starts_for(match, zone)):
                if start <= now:
                    return start
        return None

    def _matching_days(self, origin: int, direction: int) -> Iterator[int]:
        """The days since the epoch that match, from `origin` forwards (1) or backwards (-1)."""
        if not self.ever_fires:
            return
        day = origin
        while abs(day - origin) <= _HORIZON_DAYS:
            today = date.fromordinal(_EPOCH_ORDINAL + day)
            if today.month not in self.months:
                day += max(29 - today.day, 1) if direction > 0 else -today.day
                continue
            by_date, by_weekday = today.day in self.days, today.isoweekday() % 7 in self.weekdays
            if self.month_ends:
                by_date |= any(_ends_month(today, end) for end in self.month_ends)
            if self.nth_weekdays:
                by_weekday |= any(_is_nth(today, *nth) for nth in self.nth_weekdays)
            if (by_date or by_weekday) if self.either_day else (by_date and by_weekday):
                yield day
            day += direction


def _ends_month(day: date, end: str) -> bool:
    if end == "lw" and day.isoweekday() > 5:
        return False
    following = 3 if end == "lw" and day.isoweekday() == 5 else 1
    return (day + timedelta(following)).month != day.month


def _is_nth(day: date, weekday: int, nth: int) -> bool:
    in_place = (day + timedelta(7)).month != day.month if nth == LAST else (day.day + 6) // 7 == nth
    return in_place and day.isoweekday() % 7 == weekday


@lru_cache(maxsize=4096)
def parse_schedule(text: str) -> Schedule:
    """A job's schedule. An expression that never fires, or that cron reads other than it looks, is an error."""
    schedule = parse_expression(text)
    for field, word in zip(FIELDS, field_texts(schedule.text), strict=False):
        for item, span in zip(word.split(","), parse_spans(field, word), strict=True):
            if span.step > field.size:
                raise field_error(
                    field,
                    item,
                    f"does not mean every {span.step} {field.unit}s: a step never leaves its field, so cron reads it "
                    f"as {span.first}.",
                    f"Write {span.first} if that is meant, or a step of at most {field.size}.",
                )
    return schedule


def parse_expression(text: str) -> Schedule:
    """As `parse_schedule`, but a step too large for its field, such as `*/90`, means what it does to cron."""
    if len(text) > LONGEST_EXPRESSION:
        problem = f"The schedule has {len(text):,} characters, and the limit is {LONGEST_EXPRESSION:,}."
        raise ScheduleError(Objection(problem, ""))
    words = [word for word in text.strip(" \t\r\n").replace("\t", " ").split(" ") if word]
    text = " ".join(words)
    if text == REBOOT:
        return Schedule.from_values(text, [()] * 5, either_day=False, wildcard=False)
    fields = field_texts(text)
    if not fields:
        raise ScheduleError(_shape_problem(text, words))
    minute, hour, day, _, weekday = fields
    schedule = Schedule.from_values(
        text,
        map(parse_field, FIELDS, fields),
        # The daemon looks at the first character only, so `*/2` counts and `1-31` does not.
        either_day=not day.startswith("*") and not weekday.startswith("*"),
        wildcard=minute.startswith("*") or hour.startswith("*"),
    )
    if not schedule.ever_fires:
        months = " or ".join(MONTH_NAMES[month - 1] for month in schedule.months)
        last = max(LONGEST_MONTHS[month - 1] for month in schedule.months)
        problem = f"never comes: there is no {schedule.days[0]} {months}."
        raise field_error(FIELDS[2], day, problem, f"Write a day up to {last}, or another month.")
    return schedule


def parse_any(text: str, parse_cron: Callable[[str], Schedule] = parse_expression) -> "Schedule | Calendar":
    """For where cronward keeps the time itself, and so can take more than cron reads."""
    try:
        return parse_cron(text)
    except CronwardError:
        from cronward.core.schedule.beyond_cron import parse_beyond_cron

        if schedule := parse_beyond_cron(text, parse_cron):
            return schedule
        raise


def cron_objection(text: str) -> str:
    """Why no crontab line can have a schedule that `parse_any` takes; empty if one can."""
    try:
        parse_expression(text)
    except CronwardError as error:
        return str(error)
    return ""


def field_texts(text: str) -> list[str]:
    """The five fields of an expression or macro; none for `@reboot`, or for anything of another shape."""
    words = MACROS.get(text, text).split(" ")
    return words if len(words) == len(FIELDS) and not words[0].startswith("@") and "=" not in words[0] else []


def _shape_problem(text: str, words: list[str]) -> Objection:
    """Why this is neither a macro nor five fields."""
    five = "Write five: minute, hour, day of month, month and day of week, as in '30 2 * * *'."
    shown = repr(" ".join(words[:6])[:80])  # Not the rest, which may be a command with a password in it.
    if not words:
        return Objection("The schedule has no fields.", five)
    if odd := [character for character in text if not character.isprintable()]:
        return Objection(
            f"{shown} holds the character U+{ord(odd[0]):04X}, which cron does not read.", "Type it again with spaces."
        )
    if text.startswith("@"):
        return _macro_problem(words)
    if "=" in words[0]:
        return Objection(
            f"{words[0][:80]!r} is not part of a schedule.", "Give the five fields alone, and a zone with --cron-tz."
        )
    if len(words) < len(FIELDS):
        macro = f"Did you mean @{text.lower()}? " if f"@{text.lower()}" in (*MACROS, REBOOT) else ""
        return Objection(f"{shown} has only {len(words)} of cron's five fields.", macro + five)
    if ", " in text or " ," in text or " /" in " ".join(words[:5]):
        return Objection(
            f"{shown} has a space inside a list or step, which makes a sixth field.", "Write 0,30 or */5 without one."
        )
    return Objection(
        f"{shown} has a sixth field, {words[5][:40]!r}, and cron has no field for seconds or years.",
        f"{five} Leave out any user or command.",
    )


def _macro_problem(words: list[str]) -> Objection:
    macro, known = words[0][:40], [*MACROS, REBOOT]
    if macro in known:
        return Objection(f"{words[1][:40]!r} follows {macro}, which is a whole schedule.", f"Write {macro} alone.")
    if macro.lower() == "@every":
        return Objection("Cron has no macro '@every'.", "Write a step: '*/5 * * * *' is every 5 minutes.")
    if macro.lower() in known:
        return Objection(f"Cron reads macros in lower case only, not {macro!r}.", f"Write {macro.lower()}.")
    fix = f"{did_you_mean(macro, known)} Write five fields, or one of {', '.join(known)}."
    return Objection(f"Cron has no macro {macro!r}.", fix.lstrip())
