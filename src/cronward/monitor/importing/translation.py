"""What a check of Healthchecks becomes here: its settings, the tags for its channels, and its state."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from cronward.core.alerts.ping import UUID
from cronward.core.errors import CronwardError
from cronward.core.run import Event
from cronward.core.text import one_line
from cronward.core.times import MINUTE
from cronward.monitor.importing.healthchecks import Item
from cronward.monitor.rules import deadlines, pauses, settings
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.web.api_input import ApiError, read_settings, slugify

IMPORTER = "the import from Healthchecks"
TIME_TO_SWITCH = 15 * MINUTE  # A job that is due at the import may still report to Healthchecks.
WAS_DOWN = "It was down in Healthchecks when it was imported, and has not succeeded here since."

_STATES = {"new": "new", "up": "up", "grace": "up", "started": "up", "down": "down", "paused": "paused"}
_COPIED = (
    *("name", "slug", "tags", "desc", "timeout", "schedule", "tz", "grace", "methods", "manual_resume"),
    *("start_kw", "success_kw", "failure_kw", "filter_subject", "filter_body", "filter_http_body"),
    "filter_default_fail",
)
_LONGEST_CHANNEL_NAME = 30


class Integration(NamedTuple):
    """The API does not give away its address, so it becomes a tag, for a channel that the operator fills in."""

    name: str  # Fit for a config table's header.
    kind: str

    @property
    def tag(self) -> str:
        return f"via-{self.name}"


class ForeignCheck(NamedTuple):
    uuid: str
    settings: dict[str, Any]
    status: str  # As the monitor stores it.
    is_late: bool
    last_ping: float | None
    last_duration: float | None
    integrations: list[Integration]


def title_of(item: Item) -> str:
    return one_line(str(item.get("name") or item.get("slug") or f"unnamed check {_uuid_of(item)[:8]}"), 100)


def read_integrations(items: Sequence[Item]) -> dict[str, Integration]:
    """By their ids. Names need not be unique there, or exist at all."""
    kinds = {str(item.get("id")): slugify(str(item.get("kind"))) or "channel" for item in items}
    names = {str(item.get("id")): slugify(str(item.get("name") or ""))[:_LONGEST_CHANNEL_NAME] for item in items}
    names = {id_: name or kinds[id_][:_LONGEST_CHANNEL_NAME] for id_, name in names.items()}
    uses = Counter(names.values())
    return {
        id_: Integration(name if uses[name] == 1 else f"{name}-{slugify(id_)[:8]}", kinds[id_])
        for id_, name in names.items()
    }


def read_check(item: Item, integrations: Mapping[str, Integration]) -> ForeignCheck:
    """Raises CronwardError if the monitor cannot take it."""
    if not UUID.fullmatch(uuid := _uuid_of(item)):
        raise CronwardError("Healthchecks gave no UUID for it.")
    if not (status := _STATES.get(str(item.get("status")))):
        raise CronwardError(f"Its state, {one_line(str(item.get('status')), 40)!r}, is not one that the monitor knows.")
    try:
        given = read_settings({field: item[field] for field in _COPIED if item.get(field) is not None}, 3, ())
        last_ping = datetime.fromisoformat(item["last_ping"]).timestamp() if item.get("last_ping") else None
        last_duration = float(item["last_duration"]) if item.get("last_duration") else None
    except (ApiError, ValueError, TypeError) as error:
        raise CronwardError(f"Healthchecks sent a value that cannot be read: {one_line(str(error), 100)}.") from None
    its_own = [integrations[id_] for id_ in str(item.get("channels")).split(",") if id_ in integrations]
    tags = given.get("tags", "").split()
    given["tags"] = " ".join([*tags, *sorted({integration.tag for integration in its_own} - set(tags))])
    if badge := UUID.search(str(item.get("badge_url")).rpartition("/b/")[2]):
        given["badge_key"] = badge[0]
    is_late = item.get("status") == "grace"
    return ForeignCheck(uuid, settings.validate(given), status, is_late, last_ping, last_duration, its_own)


def has_other_state(check: Check, foreign: ForeignCheck) -> bool:
    return (check.status, check.last_ping) != (foreign.status, foreign.last_ping)


def take_state(change: Change, foreign: ForeignCheck, now: float) -> None:
    """It alerts nobody: Healthchecks has told of any trouble so far."""
    check = change.check
    check.last_ping, check.last_duration = foreign.last_ping, foreign.last_duration
    check.trouble, check.reason, check.alert_state, check.doubt_at = None, "", "", None
    check.counted_from = now
    if foreign.status == "paused":
        pauses.pause(change, now, "operator", None, who=IMPORTER)
    elif foreign.status == "down":
        check.trouble, check.reason = "missed", WAS_DOWN
        change.flip("down", now, WAS_DOWN)
        change.report(Event("missed", WAS_DOWN, "import"), now)  # So that reminders and a recovery follow.
        change.alerts.clear()
    else:
        change.flip(foreign.status, now)
        if foreign.status == "up" and foreign.last_ping:
            check.last_success = foreign.last_ping
            check.counted_from = min(foreign.last_ping, now)  # From the import, a monthly job would go unwatched.
            if not foreign.is_late:
                _leave_time_to_switch(check, now)
    deadlines.refresh(check)


def _leave_time_to_switch(check: Check, now: float) -> None:
    short_by = now + TIME_TO_SWITCH - deadlines.due_at(check) - check.grace
    if short_by > 0:
        check.counted_from = now if check.schedule else min(now, check.counted_from + short_by)


def _uuid_of(item: Item) -> str:
    """Older servers have it only in the ping URL."""
    return str(item.get("uuid") or item.get("ping_url") or "").rpartition("/")[2]
