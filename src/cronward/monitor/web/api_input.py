"""A request to create or edit a check, in Healthchecks' names and with its errors."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from cronward.core.alerts.ping import MONITOR_OPTIONS, UUID
from cronward.core.times import NEVER
from cronward.monitor.channels import NamedChannel
from cronward.monitor.errors import InvalidSetting

_KINDS = {str: "a string", int: "a number", bool: "a boolean", list: "an array"}
_OPTION_TYPES = {"": bool, "N": int, "D": int, "D|never": int}  # By what follows the option's flag.
_TYPES = {
    **dict.fromkeys(("name", "slug", "tags", "desc", "tz", "methods", "schedule", "channels", "keep_uuid"), str),
    **dict.fromkeys(("subject", "subject_fail", "start_kw", "success_kw", "failure_kw"), str),
    **dict.fromkeys(("timeout", "grace", "run_limit"), int),
    **{name: _OPTION_TYPES.get(option.metavar, str) for name, option in MONITOR_OPTIONS.items()},
    **dict.fromkeys(("manual_resume", "filter_subject", "filter_body", "filter_http_body"), bool),
    "filter_default_fail": bool,
    "unique": list,
}
_RENAMED = {
    "desc": "description",
    "timeout": "period",
    "keep_uuid": "uuid",
    "subject": "success_kw",
    "subject_fail": "failure_kw",
}
_API_NAMES = {"description": "desc", "period": "timeout", "uuid": "keep_uuid"}
_UNIQUE = ("name", "slug", "tags", "timeout", "grace")
_MAY_BE_NEVER = ("run_limit", *(name for name, option in MONITOR_OPTIONS.items() if option.metavar == "D|never"))
_SPECIAL = {("run_limit", ""): None} | {(name, "never"): NEVER for name in _MAY_BE_NEVER}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def describe(error: InvalidSetting) -> str:
    return f"json validation error: {_API_NAMES.get(error.field, error.field)} {error.problem}"


def read_settings(body: Mapping[str, Any], version: int, channels: Sequence[NamedChannel]) -> dict[str, Any]:
    """By the names of Check's fields. Keys that mean nothing here are ignored."""
    given = {_RENAMED.get(key, key): _typed(key, body[key]) for key in _TYPES if key in body}
    given.pop("unique", None)
    if "period" in given:
        given.setdefault("schedule", None)
    if "subject" in body or "subject_fail" in body:
        given.setdefault("filter_subject", bool(body.get("subject") or body.get("subject_fail")))
    if version < 3 and "name" in given:
        given.setdefault("slug", slugify(given["name"]))
    if "channels" in given:
        given["channels"] = _channel_ids(given["channels"], channels)
    if "uuid" in given and not UUID.fullmatch(given["uuid"]):
        raise InvalidSetting("uuid", "does not match pattern", "That is not a UUID in lower case.")
    return given


def read_unique(body: Mapping[str, Any]) -> list[str]:
    """The fields that identify a check. None if the request lacks one of them, which always creates."""
    names = body.get("unique", [])
    if any(name not in _UNIQUE for name in names):
        raise ApiError(400, "json validation error: an item in 'unique' has unexpected value")
    return [_RENAMED.get(name, name) for name in names] if all(name in body for name in names) else []


def slugify(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", plain)).strip("-_")[:100]


def _typed(key: str, value: object) -> Any:
    if isinstance(value, str) and (key, value) in _SPECIAL:
        return _SPECIAL[key, value]
    if type(value) is not _TYPES[key]:
        raise ApiError(400, f"json validation error: {key} is not {_KINDS[_TYPES[key]]}")
    return value


def _channel_ids(text: str, channels: Sequence[NamedChannel]) -> str:
    if text in ("", "*"):
        return text
    ids = set()
    for word in text.split(","):
        matches = [channel.id for channel in channels if word in (channel.id, channel.name)]
        if len(matches) != 1:
            problem = "non-unique" if matches else "invalid" if word else "empty"
            raise ApiError(400, f"{problem} channel identifier" + (f": {word[:100]}" if word else ""))
        ids.add(matches[0])
    return ",".join(sorted(ids))
