"""The `cronward run` jobs of a crontab."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cronward.core.settings.config import Config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.resolve import Resolved, resolve
from cronward.core.shell.expansion import expand
from cronward.core.shell.programs import language, launched
from cronward.core.shell.syntax import Simple, Word, like_bash
from cronward.crontab.analysis.steps import line_steps
from cronward.crontab.machine.access import read_start
from cronward.crontab.machine.environment import account, cron_environment, layered
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry, Crontab
from cronward.crontab.syntax.timing import read_timing
from cronward.host.config_files import load_configs

_MOST_LAUNCHERS = 5  # As in: nice ionice -c3 env A=b cronward


class WrappedJob(NamedTuple):
    name: str | None  # None if it is missing or unusable; see `flags.problems`.
    flags: Layer
    certain: bool  # False if an option holds something that only the shell can expand.
    schedule: str | None  # When the line fires, as `--schedule` takes it.
    zone: str | None  # A CRON_TZ that the daemon honours.
    user: str
    environment: Mapping[str, str]  # What `cronward run` will get, the crontab's variables included.
    entry: CronEntry
    command: Simple
    words: Sequence[Word]  # From `run` on.

    def resolve(self) -> Resolved:
        """The settings that its runs get on this machine."""
        configs = job_configs(self.flags, self.environment, self.user)
        return resolve(self.name or "", configs, environment_layer(self.environment), self.flags)

    def named_paths(self) -> tuple[str, str]:
        """Its own `--state-dir` and `--config`, as written. Either may be empty."""
        given = {**environment_layer(self.environment).given, **self.flags.given}
        return given.get("state_dir") or "", given.get("config") or ""

    def directory(self) -> str | None:
        """Where its relative paths start. None if the line does not show that, or runs it as another user."""
        if any(word.name in ("sudo", "doas") and word.start < self.words[0].start for word in self.command.words):
            return None
        step = next(step for step in line_steps(self.entry, self.environment) if step.command is self.command)
        return step.context.directory or ("/" if all(map(os.path.isabs, filter(None, self.named_paths()))) else None)


def job_configs(flags: Layer, environment: Mapping[str, str], user: str) -> list[Config]:
    """The config files that a job of this user gets. A relative one is in the directory that cron starts in."""
    named = flags.given.get("config") or environment.get("CRONWARD_CONFIG", "").strip()
    return _load_configs(os.path.join(environment.get("HOME", ""), named) if named else "", user)


@cache
def _load_configs(named: str, user: str) -> list[Config]:
    found = account(user)
    return load_configs(named, found.pw_uid if found else None)


def forget_configs() -> None:
    """Call this after changing a config file."""
    _load_configs.cache_clear()


def wrapped_jobs(crontab: Crontab, user: str) -> list[WrappedJob]:
    """`user` owns the crontab; a system crontab's lines name their own."""
    return [job for entry in crontab.entries for job in jobs_of(entry, crontab.dialect, user)]


def jobs_of(entry: CronEntry, dialect: Dialect, owner: str) -> Iterator[WrappedJob]:
    if "cronward" not in entry.text and "$" not in entry.text:  # Most lines, which then need no parsing.
        return
    user = entry.user or owner
    inherited = cron_environment(entry.variables, user, dialect)
    for command in entry.script.commands:
        words = cronward_arguments(command.words, inherited)
        if not words or words[0].value != "run":
            continue
        prefix = [word for word in command.words if word.start < words[0].start and "=" in word.value]
        assigned = dict(_assigned(word, inherited, tilde=True) for word in command.assignments)
        assigned |= (_assigned(word, inherited, tilde=like_bash(entry.shell)) for word in prefix)
        environment = layered({name: value or "" for name, value in assigned.items()}, inherited)
        values = [expand(word, inherited) for word in words[1:]]
        argv = [word.value if value is None else value for word, value in zip(words[1:], values, strict=True)]
        certain = None not in values[: argv.index("--") if "--" in argv else None]
        certain &= not any(name.startswith("CRONWARD_") and value is None for name, value in assigned.items())
        line = parse_run_line(argv)
        schedule = read_timing(entry.schedule, dialect).expression
        zone = line_zone(entry.variables, dialect)
        yield WrappedJob(line.job, line.flags, certain, schedule, zone, user, environment, entry, command, words)


def _assigned(word: Word, environment: Mapping[str, str], *, tilde: bool) -> tuple[str, str | None]:
    """The name in NAME=value, and the value if it can be told. `tilde`: the shell expands a ~ after the =."""
    name, _, value = word.value.partition("=")
    text = word.text.partition("=")[2]
    literal = word.literal and not (tilde and text.startswith("~"))
    return name, expand(word._replace(text=text, value=value, literal=literal), environment)


def cronward_arguments(words: Sequence[Word], environment: Mapping[str, str]) -> Sequence[Word]:
    """What follows `cronward`, if that is the program."""
    for _ in range(_MOST_LAUNCHERS):
        words = launched(words) or words
    if len(words) > 2 and language(words[0]) == "python":
        words = words[2 if words[1].value == "-m" else 1 :]
    if words and (expand(words[0], environment) or words[0].value).rpartition("/")[2] == "cronward":
        return words[1:]
    return ()


def obeys_python_home(program: str) -> bool:
    """Whether PYTHONHOME stops this copy of cronward. The system packages start Python isolated from it."""
    return not re.search(r"python\S* -\w*[IE]", read_start(program, 1024))


def python_2_library(environment: Mapping[str, str]) -> str | None:
    """A folder on PYTHONPATH that stops Python 3 too: its `encodings` is imported before any code of ours."""
    folders = filter(None, environment.get("PYTHONPATH", "").split(":"))
    marks = ("encodings/__init__.py", "UserDict.py")
    return next((folder for folder in folders if all(os.path.exists(f"{folder}/{mark}") for mark in marks)), None)


def line_zone(variables: Mapping[str, str], dialect: Dialect) -> str | None:
    return variables.get("CRON_TZ") or None if dialect.is_cronie else None
