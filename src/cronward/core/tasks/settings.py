"""A task's settings: what it inherits from its dispatcher, and what its own table can change."""

from collections.abc import Sequence

from cronward.core.settings.config import Config
from cronward.core.settings.options import COMMAND, HEARTBEATS, LOCK, OPTIONS, SCHEDULE, SUCCESS, Settings
from cronward.core.settings.resolve import resolve
from cronward.core.times import NEVER

# What describes the dispatcher's own command and runs. All else passes to its tasks, such as its channels and tags.
_OWN_GROUPS = (COMMAND, LOCK, SUCCESS, HEARTBEATS, SCHEDULE)
_OWN_OPTIONS = {"timeout", "task_timeout", "leftovers", "quiet"}
_NOT_INHERITED = {name for name, option in OPTIONS.items() if option.group in _OWN_GROUPS} - {"grace"} | _OWN_OPTIONS
_RULES = {"timeout", "ok_exit_codes", "fail_on_output", "expect_output", "min_duration"}
_PINGS = {"heartbeat", "heartbeat_file", "monitor"}
_SETTABLE = OPTIONS.keys() - _NOT_INHERITED - {"state_dir"} | _RULES | _PINGS


def task_settings(name: str, dispatcher: Settings, configs: Sequence[Config]) -> Settings:
    """`name` is JOB/TASK. For each key that it sets, the task's table stands in place of the dispatcher's."""
    given = {key: value for key, value in dispatcher.given.items() if key not in _NOT_INHERITED}
    default_timeout = None if dispatcher.warn_after == NEVER else resolve("", configs).settings.timeout
    if timeout := dispatcher.task_timeout or default_timeout:
        given["timeout"] = timeout
    if any(name in config.tables for config in configs):
        tables = [config.job_layer(name) for config in configs]
        own = {key for table in tables for key in (*table.given, *table.dropped)} & _SETTABLE
        resolved = resolve(name, configs).settings.given
        if resolved.get("warn_after") == NEVER and "warn_after" in own:
            own.add("timeout")  # A worker has no limit but its own.
        given = {key: value for key, value in given.items() if key not in own}
        given |= {key: resolved[key] for key in own & resolved.keys()}
    return Settings(name, given)


def uses_dispatchers_monitor(name: str, configs: Sequence[Config]) -> bool:
    """False if the task's table gives it a check of its own, or none."""
    tables = [config.job_layer(name) for config in configs if name in config.tables]
    return not any("monitor" in (*table.given, *table.dropped) for table in tables)


def table_problems(name: str, configs: Sequence[Config]) -> list[str]:
    """Mistakes in the task's table, and keys that cannot act on it."""
    tables = [config.job_layer(name) for config in configs if name in config.tables]
    return [problem for table in tables for problem in table.problems] + [
        f"{OPTIONS[key].key} {table.place} cannot apply to a task, which its dispatcher starts. Remove it."
        for table in tables
        for key in table.given
        if key not in _SETTABLE
    ]
