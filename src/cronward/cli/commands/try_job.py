"""`cronward try`: run a job now, the way cron would."""

import argparse
import os
import shlex
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from cronward.cli.arguments import Parser
from cronward.cli.crontab_options import add_crontab_options, chosen_dialect, place_flags
from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.text import printable
from cronward.crontab.checks import rules
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.display import shown
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.sources import Source, find_source, load, readable_crontabs
from cronward.crontab.steps import line_steps
from cronward.crontab.syntax.command import Command
from cronward.crontab.syntax.dialects import DEBIAN
from cronward.crontab.syntax.parser import Crontab, Entry, parse_crontab
from cronward.crontab.trial.differences import differences
from cronward.crontab.trial.running import Trial, plan_trial, run_trial
from cronward.crontab.wrapped_jobs import jobs_of, wrapped_jobs
from cronward.host.config_files import Sources

_SKIPPED = 75  # What `run --trial` exits with when the lock is held.
_NEVER_STARTED = (rules.IGNORED_FILE, rules.IGNORED_FILE_NAME, rules.NEVER_FIRES)

Crontabs = list[tuple[Source, Crontab]]


class Found(NamedTuple):
    entry: Entry
    owner: str
    origin: str
    place: tuple[Source, Crontab] | None = None  # If it is a line of a crontab.


def parser() -> Parser:
    parser = Parser(
        "try",
        ["cronward try sync-orders", "cronward try -- php /var/www/app/sync.php", "cronward try -- 'cd /srv && ./job'"],
        "The job really runs: with cron's variables, shell, directory and input, and no terminal. It uses the\n"
        "crontab's own line if there is one. It respects the job's lock, and sends no alerts or pings.",
    )
    parser.usage = "cronward try [options] NAME\n       cronward try [options] -- COMMAND…"
    parser.add_argument("name", metavar="NAME", nargs="?", help="a job of a crontab or of the config file")
    parser.add_argument("--crontab", metavar="FILE", help="look in this file instead of the installed crontabs")
    add_crontab_options(parser)
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    own, command = (argv[: argv.index("--")], argv[argv.index("--") + 1 :]) if "--" in argv else (argv, [])
    arguments = parser().read(own)
    if bool(arguments.name) == bool(command):
        raise CronwardError("Name a job, or give a command after --, but not both. See cronward try --help.")
    dialect = chosen_dialect(arguments)
    crontabs = _crontabs(arguments)
    found = _find_command(command, crontabs) if command else _find_job(arguments, crontabs)
    trial = plan_trial(found.entry, found.owner, dialect)
    _say(f"Trying {found.origin}, as {trial.user} in {trial.directory}:\n  {shown(trial.script)}")
    code = run_trial(trial)

    jobs = list(jobs_of(found.entry, dialect, found.owner))
    if code == 0:
        _say("It succeeded.")
    elif jobs and code == _SKIPPED:
        _say("It exited with 75: it was skipped because its lock is held, or asks to be tried later.")
    else:
        _say(f"It failed with exit code {code}. How cron differs from your shell:")
        steps = line_steps(found.entry, trial.environment, {job.words[0].start: job.resolve().settings for job in jobs})
        for difference in differences(trial, steps, os.environ):
            _say(f"- {difference}")
    for note in _notes(trial):
        _say(note)
    obstacles = list(_obstacles(found.entry, *found.place)) if found.place else []
    for obstacle in obstacles:
        _say(f"But cron does not start this line. {obstacle} See cronward check.")
    return int(code != 0 or bool(obstacles))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _crontabs(arguments: argparse.Namespace) -> Crontabs:
    """The first is the one whose variables a new line would get."""
    dialect = chosen_dialect(arguments)
    own = find_source(arguments.crontab, system=arguments.system, user=arguments.user)
    if arguments.crontab:
        return [(own, load(own, dialect))]
    readable = list(readable_crontabs(dialect))
    first = next((crontab for source, crontab in readable if own.replaces(source)), parse_crontab(b"", dialect))
    return [(own, first), *((source, crontab) for source, crontab in readable if not own.replaces(source))]


def _find_job(arguments: argparse.Namespace, crontabs: Crontabs) -> Found:
    jobs = [(source, job) for source, crontab in crontabs for job in wrapped_jobs(crontab, source.user)]
    named = [(source, job) for source, job in jobs if job.name == arguments.name and arguments.user in (None, job.user)]
    if len(users := sorted({job.user for _, job in named})) > 1 and crontabs[0][0].user not in users:
        raise CronwardError(f"{arguments.name} is a job of {' and of '.join(users)}. Choose one with --user.")
    if named:
        source, job = min(named, key=lambda each: each[1].user != crontabs[0][0].user)
        return Found(
            job.entry, source.user, f"line {job.entry.number} of {source.name}", (source, dict(crontabs)[source])
        )

    sources = Sources(place_flags(arguments), os.environ)
    settings, problems = sources.resolve(arguments.name)
    if problems:
        raise CronwardError(" ".join(problems))
    if not settings.argv or arguments.name not in sources.jobs:
        hint = did_you_mean(arguments.name, [*(job.name for _, job in jobs if job.name), *sources.jobs])
        raise CronwardError(
            f"No crontab line or config file gives {arguments.name[:100]!r} a command.{hint}"
            " To try any command, write: cronward try -- COMMAND"
        )
    call = [program_for(crontabs[0][0].user), "run", arguments.name]
    for flag, path in (("--config", settings.config), ("--state-dir", settings.state_dir)):
        call += [flag, os.path.abspath(path)] if path else []
    return _as_new_line(shlex.join(call), crontabs, f"{arguments.name} from the config file")


def _find_command(command: list[str], crontabs: Crontabs) -> Found:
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
                return Found(entry, user, f"line {entry.number} of {source.name}", (source, crontab))
    return _as_new_line(script, crontabs, "the command")


def _as_new_line(script: str, crontabs: Crontabs, origin: str) -> Found:
    source, crontab = crontabs[0]
    entry = Entry(0, script, "", (), None, Command(script, script, "", None, ()), crontab.variables)
    return Found(entry, source.user, origin + (f" with the variables of {source.name}" if crontab.variables else ""))


def _obstacles(entry: Entry, source: Source, crontab: Crontab) -> Iterator[str]:
    """A job that works is no comfort if cron ignores its line or its file."""
    scope = Scope(crontab.dialect, None, False, time.time())
    for finding in check_crontabs({source: crontab.to_bytes()}, scope)[source.name]:
        here = finding.line is None or finding.line.number == entry.number
        rejected = crontab.dialect.after_bad_line in finding.message
        if (here and (rejected or finding.rule in _NEVER_STARTED)) or (rejected and crontab.dialect is DEBIAN):
            yield f"Line {finding.line.number}: {finding.message}" if finding.line else finding.message


def _notes(trial: Trial) -> Iterator[str]:
    entry = trial.entry
    if entry.command.stdin:
        yield "Cron ends this command at its first %, and makes the rest its input. For a plain %, write \\%."
    elif not entry.number and "%" in trial.script:
        yield "In a crontab, write each % of this command as \\%."
    redirects = (each for command in entry.script.commands for each in command.redirects if each.writes_a_file)
    if files := dict.fromkeys(each.target.value for each in redirects if each.target.value != "/dev/null"):
        yield shown(f"The line sends its output to {' and '.join(files)}.")
