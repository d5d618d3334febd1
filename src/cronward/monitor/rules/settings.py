"""A check's settings, validated in one place for the API, the dashboard and pings."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cronward.core.alerts.ping import MONITOR_OPTIONS, check_option
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_any
from cronward.core.text import printable
from cronward.core.times import NEVER, format_duration
from cronward.host.zones import load_zone
from cronward.monitor.errors import InvalidSetting
from cronward.monitor.limits import LONGEST_PERIOD, LONGEST_TEXT, SHORTEST_PERIOD
from cronward.monitor.rules.check import ASSUMED_PERIOD, Check
from cronward.monitor.rules.deadlines import refresh

SLUG = re.compile(r"[a-z0-9_-]*")
MOST_FAILURES = 100_000


def validate(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, by the names of Check's fields, as they are to be stored."""
    return {field: _VALIDATORS.get(field, _as_given)(field, value) for field, value in settings.items()}


def apply(check: Check, settings: Mapping[str, Any], now: float) -> None:
    schedule, tz, period = check.schedule, check.tz, check.period or ASSUMED_PERIOD
    if "tags" in settings:  # A tag that is taken away is no longer the job's, and a window may no longer apply.
        check.job_tags = " ".join(tag for tag in check.job_tags.split() if tag in settings["tags"].split())
        check.quiet_until = 0.0
    for field, value in settings.items():
        setattr(check, field, value)
    may_be_sooner = check.tz != tz if check.schedule else (check.period or ASSUMED_PERIOD) < period
    if check.schedule != schedule or may_be_sooner:
        check.counted_from = now  # No run is missed under a timetable that the job did not have yet.
    refresh(check)


def _as_given(_: str, value: object) -> object:
    return value


def _option(field: str, value: object) -> object:
    try:
        return check_option(MONITOR_OPTIONS[field], value)
    except CronwardError as error:
        raise InvalidSetting(field, f"has unexpected value. {error}", str(error)) from None


def _label(field: str) -> str:
    return field.replace("_kw", " keywords").replace("_", " ").capitalize()


def _text(field: str, text: str) -> str:
    if len(text) > LONGEST_TEXT[field]:
        message = f"{_label(field)} has {len(text):,} characters, and the limit is {LONGEST_TEXT[field]:,}."
        raise InvalidSetting(field, "is too long", message)
    return printable(text)


def _line(field: str, text: str) -> str:
    return _text(field, text).replace("\n", " ")


def _slug(field: str, text: str) -> str:
    if not SLUG.fullmatch(_text(field, text)):
        raise InvalidSetting(field, "does not match pattern", "A slug has only lower-case letters, digits, - and _.")
    return _text(field, text)


def _duration(field: str, seconds: float) -> float:
    if not seconds >= SHORTEST_PERIOD:
        message = f"{_label(field)} must be at least {format_duration(SHORTEST_PERIOD)}."
        raise InvalidSetting(field, "is too small", message)
    if seconds > LONGEST_PERIOD:
        raise InvalidSetting(
            field, "is too large", f"{_label(field)} must be at most {format_duration(LONGEST_PERIOD)}."
        )
    return float(seconds)


def _period(field: str, seconds: float | None) -> float | None:
    return None if seconds is None else _duration(field, seconds)


def _limit(field: str, seconds: float | None) -> float | None:
    return seconds if seconds == NEVER else _period(field, seconds)


def _count(field: str, count: int) -> int:
    if not 1 <= count <= MOST_FAILURES:
        problem = "is too small" if count < 1 else "is too large"
        raise InvalidSetting(field, problem, f"{_label(field)} must be from 1 to {MOST_FAILURES:,}.")
    return count


def _schedule(field: str, text: str | None) -> str | None:
    if text is None:
        return None
    text = _text(field, text).strip()
    try:
        parse_any(text)
    except CronwardError as error:
        raise InvalidSetting(field, f"is not a valid cron or OnCalendar expression. {error}", str(error)) from None
    return text


def _zone(field: str, name: str) -> str:
    try:
        load_zone(name)
    except CronwardError as error:
        raise InvalidSetting(field, "is not a valid timezone", str(error)) from None
    return name


def _methods(field: str, text: str) -> str:
    if text not in ("", "POST"):
        raise InvalidSetting(field, "has unexpected value", "The methods are POST, or empty for all.")
    return text


_VALIDATORS: dict[str, Callable[[str, Any], object]] = {
    **dict.fromkeys(MONITOR_OPTIONS, _option),  # Unless a later line has the monitor's own rule for one.
    "name": _line,
    "slug": _slug,
    "tags": _line,
    "description": _text,
    "period": _period,
    "schedule": _schedule,
    "tz": _zone,
    "grace": _duration,
    "run_limit": _limit,
    "alert_after": _count,
    "remind_every": _limit,
    "methods": _methods,
    "start_kw": _line,
    "success_kw": _line,
    "failure_kw": _line,
}
