"""The `cronward run` jobs of a crontab."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cronward.core.flags import parse_run_line
from cronward.core.layers import Layer
from cronward.core.resolve import Resolved
from cronward.crontab.dialects import CRONIE, Dialect
from cronward.crontab.environment import account, cron_environment, expand, layered
from cronward.crontab.parser import Crontab, Entry
from cronward.crontab.programs import language, launched
from cronward.crontab.shell import Simple, Word
from cronward.crontab.timing import read_timing
from cronward.host.config_files import Sources


class WrappedJob(NamedTuple):
    name: str | None  # None if it is missing or unusable; see `flags.problems`.
    flags: Layer
    certain: bool  # False if an option holds something that only the shell can expand.
    schedule: str | None  # When the line fires, as `--schedule` takes it.
    zone: str | None  # A CRON_TZ that the daemon honours.
    user: str
    environment: Mapping[str, str]  # What `cronward run` will get, the crontab's variables included.
    entry: Entry
    command: Simple
    words: Sequence[Word]  # From `run` on.

    @property
    def config(self) -> str | None:
        """The config file that the line names; a relative one is in the directory that cron starts in."""
        named = self.flags.given.get("config") or self.environment.get("CRONWARD_CONFIG")
        return os.path.join(self.environment.get("HOME", ""), named) if named else None

    def resolve(self) -> Resolved:
        """The settings that its runs get on this machine."""
        found = account(self.user)
        flags = Layer(self.flags.place)
        flags.given = self.flags.given | ({"config": self.config} if self.config else {})
        flags.problems = self.flags.problems
        return Sources(flags, self.environment, found.pw_uid if found else None).resolve(self.name or "")


def wrapped_jobs(crontab: Crontab, user: str) -> list[WrappedJob]:
    """`user` owns the crontab; a system crontab's lines name their own."""
    return [job for entry in crontab.entries for job in jobs_of(entry, crontab.dialect, user)]


def jobs_of(entry: Entry, dialect: Dialect, owner: str) -> Iterator[WrappedJob]:
    user = entry.user or owner
    inherited = cron_environment(entry.variables, user, dialect)
    for command in entry.script.commands:
        words = cronward_arguments(command.words, inherited)
        if not words or words[0].value != "run":
            continue
        prefix = [*command.assignments, *(word for word in command.words if word.start < words[0].start)]
        settings = [(expand(word, inherited) or word.value).partition("=") for word in prefix]
        environment = layered({name: value for name, equals, value in settings if equals}, inherited)
        values = [expand(word, inherited) for word in words[1:]]
        argv = [word.value if value is None else value for word, value in zip(words[1:], values, strict=True)]
        certain = None not in values[: argv.index("--") if "--" in argv else None]
        line = parse_run_line(argv)
        schedule = read_timing(entry.schedule, dialect).expression
        zone = line_zone(entry.variables, dialect)
        yield WrappedJob(line.job, line.flags, certain, schedule, zone, user, environment, entry, command, words)


def cronward_arguments(words: Sequence[Word], environment: Mapping[str, str]) -> Sequence[Word]:
    """What follows `cronward`, if that is the program."""
    while inner := launched(words):
        words = inner
    if len(words) > 2 and language(words[0]) == "python":
        words = words[2 if words[1].value == "-m" else 1 :]
    if words and (expand(words[0], environment) or words[0].value).rpartition("/")[2] == "cronward":
        return words[1:]
    return ()


def line_zone(variables: Mapping[str, str], dialect: Dialect) -> str | None:
    return variables.get("CRON_TZ") or None if dialect is CRONIE else None
