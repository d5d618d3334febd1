"""What people type into the forms, turned into settings, with a message for each field that cannot be read."""

from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from typing import Any

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_expression
from cronward.core.times import LONGEST_DURATION, NEVER, parse_duration
from cronward.host.zones import load_zone
from cronward.monitor.channels import NamedChannel
from cronward.monitor.dashboard.visit import Form
from cronward.monitor.dashboard.wording import exact_duration
from cronward.monitor.numbers import whole_number
from cronward.monitor.rules.check import Check

Errors = dict[str, str]

NEW_CHECK = Form(
    {"kind": "period", "period": "1d", "tz": "UTC", "grace": "5m", "alert_after": "1", "remind_every": "1d"}
)
NEW_PAUSE = Form({"kind": "for", "duration": "1h", "tz": "UTC"})


def check_form(check: Check) -> Form:
    """The form as it stands before any edit."""
    fields = {
        "name": check.name,
        "slug": check.slug,
        "tags": check.tags,
        "description": check.description,
        "kind": "period" if check.schedule is None else "schedule",
        "period": exact_duration(check.period),
        "schedule": check.schedule or "",
        "tz": check.tz,
        "grace": exact_duration(check.grace),
        "run_limit": exact_duration(check.run_limit),
        "alert_after": str(check.alert_after),
        "remind_every": exact_duration(check.remind_every),
        "manual_resume": "on" if check.manual_resume else "",
    }
    return Form([*fields.items(), *(("channels", channel) for channel in check.channels.split(","))])


def read_check(form: Form, existing: Check | None, channels: Sequence[NamedChannel]) -> tuple[dict[str, Any], Errors]:
    """The errors are in the order of their fields on the page."""
    readers: dict[str, Callable[[str], object]] = {
        "name": str,
        "slug": str,
        "tags": lambda text: " ".join(text.split()),
        "description": lambda text: text.replace("\r\n", "\n"),
    }
    ticked = sorted(channel.id for channel in channels if channel.id in form.getlist("channels"))
    named = sorted(channel.id for channel in channels if existing and channel.id in existing.channels)
    settings: dict[str, Any] = {} if ticked == named else {"channels": ",".join(ticked)}
    if form.get("kind") == "schedule":
        readers |= {"schedule": _schedule, "tz": _zone}
    elif form.get("period", "").strip() or not existing or existing.period_known:
        readers["period"] = _duration
        settings["schedule"] = None
    readers |= {
        "grace": _duration,
        "run_limit": lambda text: _duration_or_never(text) if text else None,
        "alert_after": _count,
        "remind_every": _duration_or_never,
        "manual_resume": bool,
    }

    errors = {}
    if not (existing or form.get("name", "").strip() or form.get("slug", "").strip()):
        errors["name"] = "Give the check a name, so that its alerts say which job they are about."
    for field, read in readers.items():
        try:
            settings[field] = read(form.get(field, "").strip())
        except CronwardError as error:
            errors[field] = str(error)
    if existing:
        # Only what was edited is judged: a job may have given its check a value that this form would refuse.
        settings = {field: value for field, value in settings.items() if value != getattr(existing, field)}
    return settings, errors


def read_pause(form: Form, now: float) -> tuple[float | None, Errors]:
    """When the pause is to end by itself."""
    kind = form.get("kind")
    if kind == "open":
        return None, {}
    field = "tz" if kind == "until" else "duration"
    try:
        if kind == "until":
            zone, field = load_zone(form.get("tz", "").strip() or "UTC"), "until"
            until = _moment(form.get("until", "").strip(), zone)
        else:
            until = now + _duration(form.get("duration", "").strip())
    except CronwardError as error:
        return None, {field: str(error)}
    if until <= now:
        return None, {field: "The pause must end in the future."}
    if until > now + LONGEST_DURATION:
        return None, {field: "That is more than ten years away. Pause it until you resume it instead."}
    return until, {}


def _duration(text: str) -> float:
    if not text:
        raise CronwardError("Enter a duration, such as 90s, 5m, 1h30m or 2d.")
    return parse_duration(text)


def _duration_or_never(text: str) -> float:
    return NEVER if text.lower() == "never" else _duration(text)


def _count(text: str) -> int:
    if not (count := whole_number(text)):
        raise CronwardError("Enter a whole number, 1 or more.")
    return count


def _schedule(text: str) -> str:
    if not text:
        raise CronwardError("Enter the five time fields of the job's crontab line, such as 30 2 * * *.")
    parse_expression(text)
    return text


def _zone(text: str) -> str:
    return load_zone(text or "UTC").key


def _moment(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise CronwardError("Enter a date and a time, such as 2030-01-31 09:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
