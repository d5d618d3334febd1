"""One source of settings: the command line, the environment, a config table or a decorator's keywords."""

from collections.abc import Mapping
from typing import Any

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings.options import OPTIONS, Option, Settings


class Layer:
    """Keeps what can be read and notes the rest, so that a mistake can still be reported through a good channel."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.given: dict[str, Any] = {}
        self.dropped: set[str] = set()
        self.problems: list[str] = []

    def set(self, option: Option[Any], value: object, spelling: str) -> None:
        if value is False:
            self.dropped.add(option.name)
            return
        try:
            parsed = option.read(value)
        except CronwardError as error:
            # A URL in the wrong place is still a secret.
            cause = "A URL does not belong here." if _is_misplaced_url(option, value) else error
            self.problems.append(f"{spelling} {self.place}: {cause}")
        else:
            self.given[option.name] = self.given.get(option.name, ()) + parsed if option.repeats else parsed


def _is_misplaced_url(option: Option[Any], value: object) -> bool:
    return "://" in str(value) and option.metavar not in ("URL", "KEY=VALUE", "ARGUMENTS")


def table_layer(table: Mapping[str, object], place: str) -> Layer:
    """From a config table or keywords. `kill-after`, `kill_after` and `Kill-After` are one key."""
    layer, seen = Layer(place), set()
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        name = Settings.tag.name if name == "tags" else name  # as channels and windows spell it
        if name not in OPTIONS:
            spellings = OPTIONS if "_" in key else [option.key for option in OPTIONS.values()]
            hint = " A job runs as the user whose crontab has it." if name == "user" else did_you_mean(key, spellings)
            layer.problems.append(f"Unknown key {key[:40]!r} {place}.{hint}")
        elif name in seen:
            layer.problems.append(f"{key} is set twice {place}. Keep one.")
        elif value is not None:
            layer.set(OPTIONS[name], value, key)
        seen.add(name)
    return layer


def environment_layer(environment: Mapping[str, str]) -> Layer:
    layer = Layer("in the environment")
    for option in (Settings.config, Settings.state_dir, Settings.alert, Settings.monitor):
        variable = f"CRONWARD_{option.name.upper()}"
        if value := environment.get(variable, "").strip():
            layer.set(option, value, variable)
    return layer
