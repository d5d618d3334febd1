"""Reads a config file's [channels.NAME] and [maintenance.NAME] tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.routing import LONGEST_WINDOW, ChannelTable, Routing, Window
from cronward.core.settings import values
from cronward.core.times import format_duration

_MOST_TABLES = 1000
_SINGULARS = {"tag": "tags", "host": "hosts"}

Readers = Mapping[str, Callable[[object], Any]]


def read_routing(
    sections: Mapping[str, Mapping[str, Any]], syntax_errors: Sequence[tuple[tuple[str, str] | None, str]], path: str
) -> Routing:
    """Never raises: see the result's `problems`."""
    found: dict[str, list[Any]] = {"channels": [], "maintenance": []}
    problems, faulty = [], []
    errors = dict(reversed(syntax_errors))
    for section, read, effect in (
        ("channels", _channel, "Until it is corrected, alerts may not reach that channel."),
        ("maintenance", _window, "Until it is corrected, that window does not open."),
    ):
        for name, table in sections.get(section, {}).items():
            try:
                if len(found[section]) >= _MOST_TABLES:
                    raise CronwardError(f"There may be {_MOST_TABLES:,} such tables at most.")
                if error := errors.get((section, name)):
                    raise CronwardError(error)
                _check_shape(section, name, table)
                found[section].append(read(name, table))
            except CronwardError as error:
                shown = "…" if "://" in name else name[: values.LONGEST_NAME]
                problems.append(f"In [{section}.{shown}] of {path}: {error} {effect}")
                faulty += [name] if section == "channels" else []
    return Routing(tuple(found["channels"]), tuple(found["maintenance"]), tuple(problems), tuple(faulty))


def _check_shape(section: str, name: str, table: object) -> None:
    if not isinstance(table, dict):
        raise CronwardError(f"This must be a table with a name: write [{section}.NAME] above its keys.")
    if any(isinstance(value, dict) for value in table.values()):
        raise CronwardError(f'A name with a dot needs quotes, as in [{section}."example.com"].')
    if not (name.strip() == name and name.isprintable() and 0 < len(name) <= values.LONGEST_NAME) or "://" in name:
        raise CronwardError(f"Its name is shown in logs. Use up to {values.LONGEST_NAME} plain characters, and no URL.")


def _channel(name: str, table: Mapping[str, object]) -> ChannelTable:
    keys = _read(table, {"url": _url, "command": lambda value: values.channel(values.text(value)), "tags": _tags})
    if ("url" in keys) == ("command" in keys):
        raise CronwardError('Give it either  url = "slack://…"  or  command = "…".')
    return ChannelTable(name, keys.get("url") or keys["command"], "command" in keys, keys.get("tags", ()))


def _window(name: str, table: Mapping[str, object]) -> Window:
    readers = {"schedule": _schedule, "duration": _duration, "cron-tz": values.text, "tags": _tags, "hosts": _hosts}
    keys = _read(table, readers)
    for key, example in (("schedule", "0 3 * * sun"), ("duration", "1h")):
        if key not in keys:
            raise CronwardError(f'It needs a {key}, such as  {key} = "{example}".')
    return Window(
        name, keys["schedule"], keys["duration"], keys.get("cron-tz"), keys.get("tags", ()), keys.get("hosts", ())
    )


def _read(table: Mapping[str, object], readers: Readers) -> dict[str, Any]:
    keys = {}
    for written, value in table.items():
        key = written.lower().replace("_", "-")
        key = _SINGULARS.get(key, key)
        if key not in readers:
            hint = did_you_mean(key, readers) or f" The keys are {', '.join(readers)}."
            raise CronwardError(f"Unknown key {written.partition('://')[0][:40]!r}.{hint}")
        if key in keys:
            raise CronwardError(f"{key} is set twice. Keep one.")
        try:
            keys[key] = readers[key](value)
        except CronwardError as error:
            # A URL in the wrong place is still a secret.
            cause = "A URL does not belong here." if key != "url" and "://" in str(value) else error
            raise CronwardError(f"{written}: {cause}") from None
    return keys


def _url(value: object) -> str:
    from cronward.core.alerts.urls import channel_url_problem

    urls = values.urls(value)
    if len(urls) != 1:
        raise CronwardError("Give one URL, and each other one a table of its own.")
    if problem := channel_url_problem(urls[0]):
        raise CronwardError(f"It cannot work: {problem}.")
    return urls[0]


def _tags(value: object) -> tuple[str, ...]:
    """An empty list may be a template's mistake, and must not come to mean every job."""
    if not (tags := values.tags(value)):
        raise CronwardError("The list is empty. Name a tag, or leave this out to mean every job.")
    return tags


def _hosts(value: object) -> tuple[str, ...]:
    hosts = values.words(value)
    if not hosts or any(set(host) & set("*?/") for host in hosts):
        raise CronwardError('List whole host names, as in ["db1", "db2"]. For a group of hosts, use a tag.')
    return hosts


def _schedule(value: object) -> str:
    if (text := values.schedule(value)) == "@reboot":
        raise CronwardError(f"{text!r} names no time at which the window could open.")
    return text


def _duration(value: object) -> float:
    if (seconds := values.duration(1)(value)) > LONGEST_WINDOW:
        raise CronwardError(f"A window lasts {format_duration(LONGEST_WINDOW)} at most. For longer, use a pause.")
    return seconds
