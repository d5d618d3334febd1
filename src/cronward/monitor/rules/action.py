"""What somebody did to a check, as the audit trail words it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cronward.core.times import stamp
from cronward.monitor.rules.check import Check

_FIELD_NAMES = {"tz": "time zone", "methods": "allowed methods"}


class Action(NamedTuple):
    at: float
    who: str  # A user's name, or words such as "the API from 10.0.0.7".
    verb: str  # created, edited, paused, retired, resumed or deleted
    detail: str = ""
    by_host: bool = False


def edited_fields(check: Check, settings: Mapping[str, Any]) -> str:
    """The settings that differ from the check's. Only their names: a description may hold what not all may read."""
    fields = [field for field, value in settings.items() if getattr(check, field) != value]
    return ", ".join(_FIELD_NAMES.get(field, field.replace("_kw", " keywords").replace("_", " ")) for field in fields)


def pause_length(until: float | None) -> str:
    return "with no end" if until is None else f"until {stamp(until)} UTC"
