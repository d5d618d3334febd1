"""A schedule in English. It describes the values that match, so it says what cron does, not what the text suggests."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from cronward.core.schedule.arithmetic import LAST, Schedule
from cronward.core.schedule.fields import MONTH_NAMES, WEEKDAY_NAMES

if TYPE_CHECKING:
    from cronward.core.schedule.on_calendar import Calendar

_FEW = 4
_MONTH_ENDS = {"l": "the last day", "lw": "the last working day"}


def explain(schedule: "Schedule | Calendar") -> str:
    """A phrase with a capital and no full stop: `At 09:00 on Monday to Friday`."""
    if not isinstance(schedule, Schedule):
        return f"OnCalendar {schedule.text}"
    if schedule.at_reboot:
        return "Once, when cron first starts after the machine boots"
    if not schedule.ever_fires:
        return "Never"
    if times := _listed_times(schedule):
        return f"At {times} {_days(schedule) or 'every day'}"
    return ", ".join(filter(None, [_rhythm(schedule), _days(schedule)]))


def join(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def ordinal(number: int) -> str:
    ending = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _listed_times(schedule: Schedule) -> str | None:
    """Every time of day, where that is the clearest way to say it."""
    minutes, hours = schedule.minutes, schedule.hours
    if len(minutes) * len(hours) <= _FEW or (len(minutes) == 1 and not _step(hours)):
        return join([_clock(hour, minute) for hour in hours for minute in minutes])
    return None


def _rhythm(schedule: Schedule) -> str:
    minutes, hours = schedule.minutes, schedule.hours
    if len(minutes) == 1:
        if len(hours) == 24:
            return f"Every hour at minute {minutes[0]}" if minutes[0] else "Every hour on the hour"
        return f"{_every(_step(hours), 'hour')} {_stretch(hours, minutes)}"
    step = _step(minutes)
    steady = step * len(minutes) == 60
    if steady and len(hours) == 24 and minutes[0] == 0:
        return _every(step, "minute")
    if len(hours) < 24 and len(_runs(hours)) <= 3 and (steady or (step and len(hours) == 1)):
        return f"{_every(step, 'minute')} {join([_stretch(run, minutes) for run in _runs(hours)])}"
    which = "every hour" if len(hours) == 24 else f"hour{'s' * (len(hours) > 1)} {_values(hours)}"
    if steady and minutes[0] == 0:
        return f"{_every(step, 'minute')} during {which}"
    return f"At minutes {_values(minutes)} of {which}"


def _days(schedule: Schedule) -> str:
    """Empty for every day of the year."""
    months = _values(schedule.months, lambda month: MONTH_NAMES[month - 1]) if len(schedule.months) < 12 else ""
    in_months = f" in {months}" if months else ""
    any_date, any_weekday = len(schedule.days) == 31, len(schedule.weekdays) == 7
    if (any_date or any_weekday) if schedule.either_day else (any_date and any_weekday):
        return f"every day{in_months}" if months else ""
    if schedule.month_ends or schedule.nth_weekdays:
        return _counted_days(schedule, months or "every month")
    weekdays = _weekdays(schedule.weekdays)
    if any_date or not schedule.days:
        return f"on {weekdays}{in_months}"
    on_dates = f"on {_dates(schedule.days, 'and')} of {months or 'every month'}"
    if any_weekday or not schedule.weekdays:
        return on_dates
    if schedule.either_day:
        return f"{on_dates}, and also every {weekdays}{in_months}"
    return f"on {weekdays}{in_months}, but only when that is {_dates(schedule.days, 'or')} of the month"


def _counted_days(schedule: Schedule, months: str) -> str:
    """`on the last Friday of every month`"""
    dates = [_dates(schedule.days, "and")] if schedule.days else []
    dates += [_MONTH_ENDS[end] for end in schedule.month_ends]
    weekdays = [f"each {_weekdays(schedule.weekdays)}"] if schedule.weekdays else []
    weekdays += [f"the {'last' if n == LAST else ordinal(n)} {WEEKDAY_NAMES[day]}" for day, n in schedule.nth_weekdays]
    if schedule.either_day:
        return f"on {join(dates + weekdays)} of {months}"
    if len(schedule.days) == 31 or len(schedule.weekdays) == 7:
        return f"on {join(weekdays if len(schedule.days) == 31 else dates)} of {months}"
    return f"on {join(dates)} of {months}, but only when that is {join(weekdays, 'or').replace('each', 'a')}"


def _weekdays(weekdays: Sequence[int]) -> str:
    # Sunday goes last, unless it begins a working week.
    if list(weekdays[:3]) != [0, 1, 2]:
        weekdays = sorted(weekday or 7 for weekday in weekdays)
    return _values(weekdays, lambda weekday: WEEKDAY_NAMES[weekday % 7])


def _dates(days: Sequence[int], last: str) -> str:
    if list(days) == list(range(1, 32, 2)):
        return "the odd days" if last == "and" else "an odd day"
    if list(days) == list(range(2, 32, 2)):
        return "the even days" if last == "and" else "an even day"
    return f"the {_values(days, ordinal, last)}"


def _values(values: Sequence[int], name: Callable[[int], str] = str, last: str = "and") -> str:
    """`1, 2 and 5 to 9`."""
    words = []
    for run in _runs(values):
        words += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else [name(value) for value in run]
    return join(words, last)


def _runs(values: Sequence[int]) -> list[list[int]]:
    """The values, grouped where they follow one another."""
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return runs


def _step(values: Sequence[int]) -> int:
    """The distance between the values, or 0 if it varies."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    return gaps.pop() if len(gaps) == 1 else 0


def _every(step: int, unit: str) -> str:
    return f"Every {step} {unit}s" if step > 1 else f"Every {unit}"


def _stretch(hours: Sequence[int], minutes: Sequence[int]) -> str:
    return f"from {_clock(hours[0], minutes[0])} to {_clock(hours[-1], minutes[-1])}"


def _clock(hour: int, minute: int) -> str:
    return f"{hour:02}:{minute:02}"
