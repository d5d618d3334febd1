"""A line's schedule as its daemon reads it, which is more leniently than `--schedule` does."""

import re
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import MACROS, REBOOT, Schedule, parse_expression, parse_schedule
from cronward.core.schedule.fields import DAYS, FIELDS, WEEKDAYS, Field, Objection, ScheduleError, parse_field
from cronward.crontab.syntax.dialects import DEBIAN, Dialect

_ITEM = re.compile(r"(\*|[0-9A-Za-z]++(?:-[0-9A-Za-z]*+)?+)(?:/([0-9A-Za-z]*+))?+")
_RANDOM_ITEM = re.compile(r"([0-9A-Za-z]*+)~([0-9A-Za-z]*+)")

Kind = Literal["rejected", "dropped", "reversed", "random"]


class Quirk(NamedTuple):
    """A field that the daemon refuses, or reads other than it looks."""

    kind: Kind
    field: int
    read_as: str  # The values that it matches.


class Timing(NamedTuple):
    schedule: Schedule | None  # None if the daemon rejects it, or picks its times at random.
    quirks: tuple[Quirk, ...]
    expression: str | None  # The same times, as `--schedule` takes them; None if it cannot say them.

    @property
    def rejected(self) -> bool:
        return any(quirk.kind == "rejected" for quirk in self.quirks)


@lru_cache(maxsize=65_536)
def read_timing(text: str, dialect: Dialect) -> Timing:
    if text == REBOOT:
        return Timing(parse_schedule(text), (), text)
    words = MACROS.get(text, text).split(" ")
    if len(words) != len(FIELDS):
        return Timing(None, (Quirk("rejected", 0, ""),), None)
    read = [_read_field(field, word, dialect) for field, word in zip(FIELDS, words, strict=True)]
    quirks = tuple(Quirk(kind, index, _spell(values)) for index, (values, kind) in enumerate(read) if kind)
    if any(quirk.kind in ("rejected", "random") for quirk in quirks):
        return Timing(None, quirks, None)
    values = [each for each, _ in read]
    starred = [word.startswith("*") for word in words]
    either_day = not (starred[2] or starred[4])
    if dialect.is_busybox:  # It counts days from 0, and asks what the fields match, not how they start.
        either_day = len(values[2]) < 32 and len(values[4]) < 7
        values[2].discard(0)
    wildcard = starred[0] or starred[1] or dialect.is_busybox
    schedule = Schedule.from_values(text, values, either_day=either_day, wildcard=wildcard)
    return Timing(schedule, quirks, _expression(schedule, words, values))


def _read_field(field: Field, word: str, dialect: Dialect) -> tuple[set[int], Kind | None]:
    values: set[int] = set()
    kind: Kind | None = None
    for item in word.split(","):
        if dialect.is_cronie and (match := _RANDOM_ITEM.fullmatch(item)):
            if any(end and _value(field, end) not in range(field.low, field.high + 1) for end in match.groups()):
                return values, "rejected"
            kind = "random"
            continue
        match = _ITEM.match(item)
        matched = _item_values(field, match[1], match[2], dialect) if match else None
        if not match or matched is None or (match.end() < len(item) and dialect is not DEBIAN):
            return values, "rejected"
        values.update(value % 7 if field is WEEKDAYS else value for value in matched)
        if match.end() < len(item):
            return values, "dropped"
        kind = kind if matched else "reversed"
    return values, kind


def _item_values(field: Field, extent: str, step_text: str | None, dialect: Dialect) -> list[int] | None:
    """None if the daemon rejects the item."""
    low = 0 if dialect.is_busybox and field is DAYS else field.low
    high = 6 if dialect.is_busybox and field is WEEKDAYS else field.high
    ends = [low, high] if extent == "*" else [_value(field, text) for text in extent.split("-")]
    first, last = ends[0], ends[-1]
    step = 1 if step_text is None else _number(step_text)
    if first is None or last is None or not step or (step_text and len(ends) == 1):
        return None
    if dialect.is_cronie:  # It checks only the values that the step reaches.
        reached = range(first, (7 if field is WEEKDAYS and first > last == 0 else last) + 1, step)
        return list(reached) if not reached or (low <= reached[0] and reached[-1] <= high) else None
    if not (low <= first <= high and low <= last <= high):
        return None
    if dialect.is_busybox and first > last:
        return [*range(first, high + 1), *range(low, last + 1)][::step]
    return list(range(first, last + 1, step))


def _value(field: Field, text: str) -> int | None:
    names = field.short_names()
    return field.low + names.index(text.lower()) if text.lower() in names else _number(text)


def _number(text: str) -> int | None:
    return int(text) if text.isdigit() and len(text) < 100 else None


def _spell(values: set[int]) -> str:
    """As a field: `1-5,30`."""
    runs = [[value for _, value in run] for _, run in groupby(enumerate(sorted(values)), lambda at: at[1] - at[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _expression(schedule: Schedule, words: list[str], values: list[set[int]]) -> str | None:
    """The text itself if `--schedule` reads it as the daemon does, or else with the fields that differ respelt."""
    if _says(schedule.text, schedule):
        return schedule.text
    respelt = [_respell(*each) for each in zip(FIELDS, words, values, strict=True)]
    days_listed = [*respelt[:2], _spell(values[2]), respelt[3], _spell(values[4])]
    return next((text for text in map(" ".join, (respelt, days_listed)) if _says(text, schedule)), None)


def _says(text: str, schedule: Schedule) -> bool:
    try:
        return parse_schedule(text)._replace(text=schedule.text, wildcard=schedule.wildcard) == schedule
    except CronwardError:
        return False


def _respell(field: Field, word: str, values: set[int]) -> str:
    # A leading * is kept where possible: it decides how days combine, and what a clock change does.
    starred = [f"*/{step}" for step in range(1, field.size + 1)] if word.startswith("*") else []
    for text in (word, *starred):
        try:
            parse_schedule(" ".join(text if each is field else "*" for each in FIELDS))
        except CronwardError:
            continue
        if parse_field(field, text) == values:
            return text
    return _spell(values)


def why_not_strict(text: str, field: int) -> Objection:
    """What is wrong with this field of the schedule, and what to write instead."""
    words = text.split(" ")
    try:
        if len(words) == len(FIELDS):
            parse_field(FIELDS[field], words[field])
        else:
            parse_expression(text)
    except ScheduleError as error:
        return error.objection
    problem = f"In the {FIELDS[field].name} field, {words[field][:40]!r} is out of range here."
    return Objection(problem, "Write Sunday as 0.")
