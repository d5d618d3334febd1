"""What people type into the forms, turned into settings, with a message for each field that cannot be read."""

import hashlib
import secrets
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from typing import Any

from cronward.core.errors import CronwardError
from cronward.core.times import LONGEST_DURATION, NEVER, parse_duration
from cronward.host.zones import load_zone
from cronward.monitor.channels import NamedChannel
from cronward.monitor.dashboard.visit import Form
from cronward.monitor.dashboard.wording import exact_duration
from cronward.monitor.numbers import whole_number
from cronward.monitor.rules import settings
from cronward.monitor.rules.check import Check

Errors = dict[str, str]
Reader = Callable[[str], object]


def new_check_form() -> Form:
    fields = {"kind": "period", "period": "1d", "tz": "UTC", "grace": "5m", "alert_after": "1", "remind_every": "1d"}
    return Form(fields | {"form_id": secrets.token_urlsafe()})


def check_form(check: Check, channels: Sequence[NamedChannel]) -> Form:
    """The form before any edit. It carries a fingerprint of each field, so that saving changes only the edited ones."""
    fields = {
        "name": check.name,
        "slug": check.slug,
        "tags": check.tags,
        "description": check.description,
        "kind": "period" if check.schedule is None else "schedule",
        "period": exact_duration(check.period),
        "schedule": "; ".join(
            line for line in (check.schedule or "").splitlines() if line.strip()
        ),  # The field has one line.
        "tz": check.tz,
        "grace": exact_duration(check.grace),
        "run_limit": exact_duration(check.run_limit),
        "alert_after": str(check.alert_after),
        "remind_every": exact_duration(check.remind_every),
        "manual_resume": "on" if check.manual_resume else "",
    }
    ticked = [("channels", channel.id) for channel in channels if channel.id in check.channels]
    form = Form([*fields.items(), *ticked])
    return Form([*form.multi_items(), *(("unedited", _fingerprint(form, field)) for field in (*fields, "channels"))])


def read_check(form: Form, existing: Check | None, channels: Sequence[NamedChannel]) -> tuple[dict[str, Any], Errors]:
    """The settings that were edited, and every error, in the order of the fields on the page."""
    ticked = sorted(channel.id for channel in channels if channel.id in form.getlist("channels"))
    by_schedule = form.get("kind") == "schedule"
    timing: dict[str, Reader] = {"schedule": _schedule, "tz": _zone} if by_schedule else {"period": _duration}
    readers: dict[str, Reader] = {
        "name": _name if existing or not _typed(form, "slug") else str,
        "tags": lambda text: " ".join(text.split()),
        "slug": str,
        "description": str,
        **timing,
        "grace": _duration,
        "run_limit": lambda text: _duration_or_never(text) if text else None,
        "alert_after": _count,
        "remind_every": _duration_or_never,
        "channels": lambda _: ",".join(ticked),
        "manual_resume": bool,
    }
    edited = {field for field in (*readers, "kind") if _fingerprint(form, field) not in form.getlist("unedited")}
    if "kind" in edited:
        edited |= set(timing)
    given: dict[str, Any] = {"schedule": None} if "period" in edited else {}
    errors = {}
    for field in filter(edited.__contains__, readers):
        try:
            given |= settings.validate({field: readers[field](_typed(form, field))})
        except CronwardError as error:
            errors[field] = str(error)
    return given, errors


def new_uuid(form: Form) -> str:
    """The same for a form that is sent twice, as by a double click, and different for any other."""
    sent = repr(form.multi_items()) if form.get("form_id") else secrets.token_urlsafe()
    return str(uuid.UUID(bytes=hashlib.sha256(sent.encode()).digest()[:16], version=4))


def pause_form(check: Check) -> Form:
    """Sent as it stands, it never shortens a pause."""
    has_no_end = check.paused_by is not None and check.paused_until is None
    return Form({"kind": "open" if has_no_end else "for", "duration": "1h", "tz": "UTC"})


def read_pause(form: Form, check: Check, now: float) -> tuple[float | None, Errors]:
    """When the pause is to end by itself. A duration adds to the end that it already has."""
    kind = form.get("kind")
    if kind in ("open", "run"):
        return None, {}
    field = "tz" if kind == "until" else "duration"
    try:
        if kind == "until":
            zone, field = load_zone(_zone(_typed(form, "tz"))), "until"
            until = _moment(_typed(form, "until"), zone)
        else:
            until = max(now, check.paused_until or now) + _duration(_typed(form, "duration"))
    except CronwardError as error:
        return None, {field: str(error)}
    if until <= now:
        return None, {field: "The pause must end in the future."}
    if until > now + LONGEST_DURATION:
        return None, {field: "That is more than ten years away. Pause it until you resume it instead."}
    return until, {}


def _typed(form: Form, field: str) -> str:
    return ",".join(form.getlist(field)).replace("\r\n", "\n").strip()


def _fingerprint(form: Form, field: str) -> str:
    return hashlib.sha256(repr((field, _typed(form, field))).encode()).hexdigest()[:16]


def _name(text: str) -> str:
    if not text:
        raise CronwardError("Give the check a name, so that its alerts say which job they are about.")
    return text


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
    return text


def _zone(text: str) -> str:
    if not text:
        raise CronwardError("Enter a time zone, such as Europe/Berlin or UTC.")
    return load_zone(text).key


def _moment(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise CronwardError("Enter a date and a time, such as 2030-01-31 09:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
