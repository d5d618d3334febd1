"""Which crontab line to try, for a job's name or for a command."""

import os
import shlex
from typing import NamedTuple

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings.layers import Layer
from cronward.crontab.analysis.wrapped_jobs import jobs_of, wrapped_jobs
from cronward.crontab.machine.sources import CrontabSource, load, readable_crontabs
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.syntax.command import CommandField
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry, Crontab, parse_crontab
from cronward.host.config_files import Sources

Crontabs = list[tuple[CrontabSource, Crontab]]


class TrialLine(NamedTuple):
    entry: CronEntry
    owner: str
    origin: str
    place: tuple[CrontabSource, Crontab] | None = None  # If it is a line of a crontab.


def crontabs_to_search(own: CrontabSource, dialect: Dialect) -> Crontabs:
    """The first is the one whose variables a new line would get."""
    if own.path:
        return [(own, load(own, dialect))]
    readable = list(readable_crontabs(dialect))
    first = next((crontab for source, crontab in readable if own.replaces(source)), parse_crontab(b"", dialect))
    return [(own, first), *((source, crontab) for source, crontab in readable if not own.replaces(source))]


def find_job(name: str, user: str | None, crontabs: Crontabs, flags: Layer) -> TrialLine:
    jobs = [(source, job) for source, crontab in crontabs for job in wrapped_jobs(crontab, source.user)]
    named = [(source, job) for source, job in jobs if job.name == name and user in (None, job.user)]
    if len(users := sorted({job.user for _, job in named})) > 1 and crontabs[0][0].user not in users:
        raise CronwardError(f"{name} is a job of {' and of '.join(users)}. Choose one with --user.")
    if named:
        source, job = min(named, key=lambda each: each[1].user != crontabs[0][0].user)
        return TrialLine(
            job.entry, source.user, f"line {job.entry.number} of {source.name}", (source, dict(crontabs)[source])
        )

    sources = Sources(flags, os.environ)
    settings, problems = sources.resolve(name)
    if problems:
        raise CronwardError(" ".join(problems))
    if not settings.argv or name not in sources.jobs:
        hint = did_you_mean(name, [*(job.name for _, job in jobs if job.name), *sources.jobs])
        raise CronwardError(
            f"No crontab line or config file gives {name[:100]!r} a command.{hint}"
            " To try any command, write: cronward try -- COMMAND"
        )
    call = [program_for(crontabs[0][0].user), "run", name]
    for flag, path in (("--config", settings.config), ("--state-dir", settings.state_dir)):
        call += [flag, os.path.abspath(path)] if path else []
    return _as_new_line(shlex.join(call), crontabs, f"{name} from the config file")


def find_command(command: list[str], crontabs: Crontabs) -> TrialLine:
    """A line is used only if it runs this command and no other."""
    script = command[0] if len(command) == 1 and not os.path.exists(command[0]) else shlex.join(command)
    user = crontabs[0][0].user
    for source, crontab in crontabs:
        for entry in (entry for entry in crontab.entries if (entry.user or source.user) == user):
            words = [word.value for word in entry.script.single.words] if entry.script.single else []
            wrapped = [job.flags.given.get("command") for job in jobs_of(entry, crontab.dialect, user) if words]
            if any(redirect.truncates for each in entry.script.commands for redirect in each.redirects):
                words, wrapped = [], []  # The caller did not ask for that file to be emptied.
            as_adopted = (tuple(command), (entry.shell, "-c", script))
            if words == command or entry.command.script.strip() == script or (wrapped and wrapped[0] in as_adopted):
                return TrialLine(entry, user, f"line {entry.number} of {source.name}", (source, crontab))
    return _as_new_line(script, crontabs, "the command")


def _as_new_line(script: str, crontabs: Crontabs, origin: str) -> TrialLine:
    source, crontab = crontabs[0]
    entry = CronEntry(0, script, "", (), None, CommandField(script, script, "", None, ()), crontab.variables)
    return TrialLine(
        entry, source.user, origin + (f" with the variables of {source.name}" if crontab.variables else "")
    )
