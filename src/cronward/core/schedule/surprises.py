"""Valid expressions that do not do what their authors usually think."""

from typing import Literal, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import LONGEST_MONTHS, Schedule, field_texts
from cronward.core.schedule.english import join, ordinal
from cronward.core.schedule.fields import (
    DAYS,
    FIELDS,
    HOURS,
    MINUTES,
    MONTH_NAMES,
    MONTHS,
    WEEKDAYS,
    Field,
    parse_spans,
)
from cronward.core.text import plural

_PERIODS = {MINUTES: "hour", HOURS: "day", DAYS: "month", MONTHS: "year", WEEKDAYS: "week"}


class Surprise(NamedTuple):
    kind: Literal["uneven-step", "oversized-step", "every-minute", "either-day", "both-days", "short-month"]
    message: str
    fix: str


def surprises(schedule: Schedule) -> list[Surprise]:
    """All of them, for a schedule whose `text` is its five fields with single spaces between, or a macro."""
    words = field_texts(schedule.text)
    if not words or not schedule.ever_fires or schedule.month_ends or schedule.nth_weekdays:
        return []
    found = [
        *map(uneven_step, FIELDS, words),
        _every_minute(schedule, words),
        _day_rule(schedule, words),
        _short_month(schedule),
    ]
    return [surprise for surprise in found if surprise]


def uneven_step(field: Field, text: str) -> Surprise | None:
    """A step that seems to keep its rhythm, but starts again with each hour, day, week, month or year."""
    try:
        spans = parse_spans(field, text)
    except CronwardError:
        return None  # Another dialect's syntax, which is not ours to judge.
    if oversized := [span for span in spans if span.step > field.size]:
        first, _, step = oversized[0]
        return Surprise(
            "oversized-step",
            f"{text} in the {field.name} field does not mean every {step} {field.unit}s: a step starts again each "
            f"{_PERIODS[field]}, so it matches {field.name} {first} only.",
            f"Write {first} if that is meant. A longer rhythm takes several lines, or a test in the job.",
        )
    first, last, step = spans[0]
    fills_field = first - field.low < step and last >= field.low + field.size - 1
    if len(spans) > 1 or step in (1, field.size) or not fills_field or (field is not DAYS and field.size % step == 0):
        return None
    return Surprise(
        "uneven-step",
        f"{text} in the {field.name} field is an uneven step: it starts again each {_PERIODS[field]}, so "
        f"{_last_gap(field, spans[0].values())}, not {'always ' if field is DAYS else ''}{step}.",
        _even_steps(field, step),
    )


def _last_gap(field: Field, values: range) -> str:
    if field is DAYS:
        gaps = [length - max(day for day in (values[0], *values) if day <= length) + values[0] for length in (30, 31)]
        return f"the gap across a month's end can be {plural(min(gaps), 'day')}"
    final = max(value for value in values if value - values[0] < field.size)
    return f"the gap from {final} to {values[0]} is {plural(values[0] + field.size - final, field.unit)}"


def _even_steps(field: Field, step: int) -> str:
    if field in (DAYS, WEEKDAYS):
        return "List the days that you mean, or run it daily and count the days in the job."
    divisors = [size for size in range(1, field.size + 1) if field.size % size == 0]
    nearest = max(size for size in divisors if size < step), min(size for size in divisors if size > step)
    return f"For even gaps, use a step that divides {field.size}, such as {nearest[0]} or {nearest[1]}."


def _every_minute(schedule: Schedule, words: list[str]) -> Surprise | None:
    # `* 9-17 * * *` is usually meant; `* 3 * * *` and `* */6 * * *` are usually not.
    if words[0] != "*" or any(hour + 1 in schedule.hours for hour in schedule.hours):
        return None
    return Surprise(
        "every-minute",
        "* in the minute field fires 60 times in each matching hour, not once.",
        f"To fire once, write '{' '.join(['0', *words[1:]])}'.",
    )


def _day_rule(schedule: Schedule, words: list[str]) -> Surprise | None:
    day, weekday = words[2], words[4]
    any_date, any_weekday = len(schedule.days) == 31, len(schedule.weekdays) == 7
    if schedule.either_day and not (any_date and any_weekday):
        result = (
            "it fires every day" if any_date or any_weekday else "it fires on those dates and also on those weekdays"
        )
        return Surprise(
            "either-day",
            f"With both a day of month ({day}) and a day of week ({weekday}), either is enough: {result}.",
            "Write * in one of the two. If both must hold, test the other in the job.",
        )
    if not (schedule.either_day or any_date or any_weekday):
        return Surprise(
            "both-days",
            f"The day of month ({day}) and the day of week ({weekday}) must both match, because one starts with *.",
            "If either should be enough, write that field as a range or a list.",
        )
    return None


def _short_month(schedule: Schedule) -> Surprise | None:
    if not schedule.days or schedule.days[0] < 29 or schedule.either_day:
        return None
    day = schedule.days[0]
    skipped = [MONTH_NAMES[month - 1] for month in schedule.months if LONGEST_MONTHS[month - 1] < day]
    if day == 29 and 2 in schedule.months:
        skipped = ["February outside leap years"]
    if not skipped:
        return None
    return Surprise(
        "short-month",
        f"There is no {ordinal(day)} in {join(skipped, 'or')}, so it does not fire then.",
        "Use a day up to 28. For the last day of the month, write 28-31 and test in the job that tomorrow is the 1st.",
    )
