"""Explains a trial: how cron's surroundings differ from the caller's shell, and why cron would not start the line."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence

from cronward.core.shell.syntax import BASH_BUILTINS, like_bash
from cronward.crontab.analysis.job_traits import script_files
from cronward.crontab.analysis.steps import Step, line_steps
from cronward.crontab.checks import rules
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.display import shown
from cronward.crontab.machine.access import find_program, read_start
from cronward.crontab.syntax.dialects import DEBIAN
from cronward.crontab.trial.finding import TrialLine
from cronward.crontab.trial.running import Trial
from cronward.host.users import user_name

_NEVER_STARTED = (rules.IGNORED_FILE, rules.IGNORED_FILE_NAME, rules.NEVER_FIRES)
# What every shell, terminal and desktop sets, and no job reads.
_NOISE = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS\d|PROMPT.*|HIST.*|LS_?COLORS|LESS.*|(COLOR)?TERM.*|COLUMNS|LINES|EDITOR|VISUAL|PAGER|MAIL"
    r"|MOTD_SHOWN|HOSTNAME|SSH_(CLIENT|CONNECTION|TTY)|SUDO_.*|XDG_(SESSION|SEAT|VTNR).*|TMUX.*|BASH_FUNC.*|CRONWARD_.*"
)
_HARMLESS_TO_SHOW = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "HOME", "VIRTUAL_ENV", "PYTHONPATH", "LD_LIBRARY_PATH")
_MOST_NAMES = 25


def differences(trial: Trial, caller: Mapping[str, str]) -> Iterator[str]:
    """The likeliest first. Other variables are named without their values, which may be secrets."""
    cron = trial.environment
    steps = line_steps(trial.entry, cron, {job.words[0].start: job.resolve().settings for job in trial.jobs})
    yield from _programs(trial, steps, caller)
    if trial.user != user_name():
        yield f"It runs as {trial.user}, and you are {user_name()}."
    if not any(step.context.moved for step in steps) and os.path.realpath(trial.directory) != os.getcwd():
        yield f"It starts in {trial.directory}, and you are in {os.getcwd()}."
    if like_bash(caller.get("SHELL", "")) and not like_bash(cron["SHELL"]):
        yield f"Its shell is {cron['SHELL']}, and yours is {caller['SHELL']}. It reads no profile, and has no aliases."
    for name in ("PATH", *_HARMLESS_TO_SHOW):
        if name in caller and caller[name] != cron.get(name):
            yield f"Its {name} is {cron.get(name, 'not set')}, and yours is {caller[name]}."
    yield from _other_variables(trial, steps, caller)
    yield "It has no terminal, so nothing can ask for a password or a confirmation."


def _programs(trial: Trial, steps: Sequence[Step], caller: Mapping[str, str]) -> Iterator[str]:
    names = [step.words[0].value for step in steps if step.words and not step.builtin]
    for path in script_files(steps):
        names += re.findall(r"\A#!\s*\S*/env +([\w.-]+)", read_start(path, 256))
    for name in dict.fromkeys(name for name in names if "/" not in name and name not in BASH_BUILTINS):
        yours = shutil.which(name, path=caller.get("PATH", ""))
        crons = find_program(name, trial.environment["PATH"], trial.user)
        if yours and not crons:
            yield f"{name} is not on cron's PATH. Yours has {yours}: write that, or set PATH in the crontab."
        elif yours and crons and not os.path.samefile(yours, crons):
            yield f"{name} is {crons} for cron, and {yours} for you."
    for step in (step for step in steps if step.words and not step.context.moved):
        path = step.script.value
        if not os.path.isabs(path) and os.path.isfile(path) and not os.path.exists(f"{trial.directory}/{path}"):
            yield f"{path} is not in cron's directory. Write {os.path.abspath(path)}."


def _other_variables(trial: Trial, steps: Sequence[Step], caller: Mapping[str, str]) -> Iterator[str]:
    told = ("PATH", "SHELL", "LOGNAME", *_HARMLESS_TO_SHOW)
    names = sorted(name for name in caller if name not in told and not _NOISE.fullmatch(name))
    text = " ".join(
        [trial.script, *(word.value for step in steps for word in step.words), *map(read_start, script_files(steps))]
    )
    mentioned = set(re.findall(r"\w+", text))
    missing = [name for name in names if name not in trial.environment]
    groups = {
        "The job names these variables, which you have and cron does not": [
            name for name in missing if name in mentioned
        ],
        "These variables have other values": [
            name for name in names if trial.environment.get(name, caller[name]) != caller[name]
        ],
        "You also have these variables, and cron does not": [name for name in missing if name not in mentioned],
    }
    for heading, group in groups.items():
        if group:
            more = f" and {len(group) - _MOST_NAMES} more" if len(group) > _MOST_NAMES else ""
            yield f"{heading}: {', '.join(group[:_MOST_NAMES])}{more}."


def obstacles(line: TrialLine) -> Iterator[str]:
    """The reasons for which cron ignores the line or its file, even if the job itself works."""
    if not line.place:
        return
    source, crontab = line.place
    scope = Scope(crontab.dialect, None, False, time.time())
    for finding in check_crontabs({source: crontab.to_bytes()}, scope)[source.name]:
        here = finding.line is None or finding.line.number == line.entry.number
        if (here and (finding.rejected or finding.rule in _NEVER_STARTED)) or (
            finding.rejected and crontab.dialect is DEBIAN
        ):
            yield f"Line {finding.line.number}: {finding.message}" if finding.line else finding.message


def notes(trial: Trial) -> Iterator[str]:
    entry = trial.entry
    if entry.command.stdin:
        yield "Cron ends this command at its first %, and makes the rest its input. For a plain %, write \\%."
    elif not entry.number and "%" in trial.script:
        yield "In a crontab, write each % of this command as \\%."
    redirects = (each for command in entry.script.commands for each in command.redirects if each.writes_a_file)
    if files := dict.fromkeys(each.target.value for each in redirects if each.target.value != "/dev/null"):
        yield shown(f"The line sends its output to {' and '.join(files)}.")
