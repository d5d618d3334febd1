"""The schedules that Healthchecks takes and no cron reads: `L`, `LW`, `5L`, `1#2`, `5/15` and OnCalendar."""

import re
from collections.abc import Callable
from datetime import UTC
from functools import lru_cache

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import LAST, LONGEST_EXPRESSION, Schedule
from cronward.core.schedule.fields import DAYS, FIELDS, WEEKDAYS, Field, field_error, parse_field
from cronward.core.schedule.on_calendar import Calendar, parse_calendar

# Anything else that cannot be read is more likely a cron expression with a mistake, and gets cron's message.
_MEANT_AS_CALENDAR = re.compile(r"[\d*]:[\d*]|\.\.|\*-|-\*|\d-\d+-\d")
_START_AND_STEP = re.compile(r"(\w+)(/\w+)", re.ASCII)
_NTH_WEEKDAY = re.compile(r"(\w+)#(\w*)|(\d|[a-z]{3})l", re.ASCII)


@lru_cache(maxsize=4096)
def parse_beyond_cron(text: str, parse_cron: Callable[[str], Schedule]) -> Schedule | Calendar | None:
    """None if the text is not of these kinds. `parse_cron` reads what is left of five fields without them."""
    words = text.split()
    if len(text) > LONGEST_EXPRESSION or not ("".join(words).isprintable() and text.isascii()) or "=" in text:
        return None
    has_several = ";" in text or "\n" in text.strip()
    if len(words) == len(FIELDS) and not has_several:
        return _parse_fields(words, parse_cron)
    try:
        return parse_calendar(text)
    except CronwardError:
        if _MEANT_AS_CALENDAR.search(text):
            raise
        return None


def _parse_fields(words: list[str], parse_cron: Callable[[str], Schedule]) -> Schedule | None:
    typed = [word.lower().split(",") for word in words]
    plain = [[_with_range(field, item) for item in items] for field, items in zip(FIELDS, typed, strict=True)]
    month_ends = {item for item in plain[2] if item in ("l", "lw")}
    nth_weekdays = {item: _nth_weekday(match) for item in plain[4] if (match := _NTH_WEEKDAY.fullmatch(item))}
    if not (month_ends or nth_weekdays):
        return None if plain == typed else parse_cron(" ".join(map(",".join, plain)))._replace(text=" ".join(words))
    # The day fields may be left with nothing, which cron's own parser refuses.
    schedule = parse_cron(f"{','.join(plain[0])} {','.join(plain[1])} * {','.join(plain[3])} *")._replace(
        text=" ".join(words),
        days=_values(DAYS, [item for item in plain[2] if item not in month_ends]),
        weekdays=_values(WEEKDAYS, [item for item in plain[4] if item not in nth_weekdays]),
        either_day=not words[2].startswith("*") and not words[4].startswith("*"),
        month_ends=tuple(sorted(month_ends)),
        nth_weekdays=tuple(sorted(set(nth_weekdays.values()))),
    )
    if schedule.next_slot(0, UTC) is None:
        raise CronwardError(f"No day is both {words[2][:40]} and {words[4][:40]}. Write * in one of the day fields.")
    return schedule


def _with_range(field: Field, item: str) -> str:
    """`5/15` is `5-59/15`."""
    match = _START_AND_STEP.fullmatch(item)
    return f"{match[1]}-{field.high}{match[2]}" if match else item


def _nth_weekday(match: re.Match[str]) -> tuple[int, int]:
    (weekday,) = parse_field(WEEKDAYS, match[1] or match[3])
    if match[3]:
        return weekday, LAST
    if not re.fullmatch("0*[1-5]", match[2]):
        raise field_error(WEEKDAYS, match[0], "needs 1 to 5 after the #.", "Write 1#2 for the month's second Monday.")
    return weekday, int(match[2])


def _values(field: Field, items: list[str]) -> tuple[int, ...]:
    return tuple(sorted(parse_field(field, ",".join(items)))) if items else ()
