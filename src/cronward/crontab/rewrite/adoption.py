"""What `adopt` does to each line of a crontab. Nothing here writes."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import environment_layer
from cronward.core.shell.delays import planned_delay
from cronward.core.shell.programs import SHELLS, shell_text
from cronward.core.shell.syntax import like_bash, parse_script
from cronward.core.times import format_duration, parse_duration
from cronward.crontab.analysis import job_traits
from cronward.crontab.analysis.steps import Step, line_steps
from cronward.crontab.analysis.user_column import extra_user, lacks_user
from cronward.crontab.analysis.wrapped_jobs import (
    cronward_arguments,
    line_zone,
    obeys_python_home,
    python_2_library,
    wrapped_jobs,
)
from cronward.crontab.machine.environment import cron_environment
from cronward.crontab.rewrite.conditions import find_conditions
from cronward.crontab.rewrite.naming import Clues, clues_to_name, unique_names
from cronward.crontab.rewrite.wrapping import Parts, take_apart, unwrap, wrap
from cronward.crontab.syntax.command import read_command, write_script
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import BOM, CronEntry, Crontab, MalformedLine, encode
from cronward.crontab.syntax.timing import Timing, read_timing


class Machine(NamedTuple):
    """What adopting needs to know of the machine."""

    owner: str
    program: Callable[[str], str]  # For a user, the path of cronward. Raises if they cannot run it.
    lock_file: Callable[[CronEntry, str], str]  # For a line and a name, where a lock of that name can be.
    taken: Iterable[str] = ()  # The names of jobs elsewhere.
    config_problems: Callable[[CronEntry], Sequence[str]] = lambda entry: ()  # Mistakes that would stop the job.
    default_shell: str = "/bin/sh"  # What the daemon uses if the crontab sets no SHELL.
    managed: Mapping[int, str] = {}  # For each line that another tool writes, why it is left alone.


@dataclass
class Plan:
    changed: dict[int, str] = field(default_factory=dict)  # New text, by line number.
    left: dict[int, str] = field(default_factory=dict)  # Why a line stays as it is.
    notes: dict[int, str] = field(default_factory=dict)  # Why a line got an option.


@dataclass
class _Candidate:
    entry: CronEntry
    program: str
    parts: Parts
    timing: Timing
    clues: Clues
    overlaps: str  # Why its runs must be able to overlap; empty if not.
    endless: bool
    name: str = ""
    shared_lock: str = ""


def plan_adoption(crontab: Crontab, machine: Machine, timeout: float | None = None) -> Plan:
    plan, jobs = Plan(), []
    for line in crontab.lines:
        try:
            if isinstance(line, MalformedLine) and not line.like_assignment:
                raise CronwardError(_odd_character(line.text) or "Cron cannot read it.")
            if isinstance(line, CronEntry) and (job := _study(line, crontab, machine)):
                jobs.append(job)
        except CronwardError as error:
            plan.left[line.number] = str(error)
    taken = {*machine.taken, *(job.name for job in wrapped_jobs(crontab, machine.owner) if job.name)}
    for job, name in zip(jobs, unique_names([job.clues for job in jobs], taken), strict=True):
        job.name = name
    _share_locks(jobs, crontab, machine, plan)
    for job in jobs:
        try:
            plan.changed[job.entry.number] = _new_line(job, crontab.dialect, timeout)
        except CronwardError as error:
            plan.left[job.entry.number] = str(error)
        else:
            if note := _note(job):
                plan.notes[job.entry.number] = f"{job.name} {note}"
    return plan


def plan_undo(crontab: Crontab) -> Plan:
    plan = Plan()
    for entry in crontab.entries:
        try:
            if (original := unwrap(entry, crontab.dialect)) is not None:
                plan.changed[entry.number] = original
        except CronwardError as error:
            plan.left[entry.number] = str(error)
    return plan


def _study(entry: CronEntry, crontab: Crontab, machine: Machine) -> _Candidate | None:
    """None for a line that calls cronward already."""
    user = entry.user or machine.owner
    environment = cron_environment(entry.variables, user, crontab.dialect)
    steps = line_steps(entry, environment)
    if any(cronward_arguments(step.words, environment) for step in steps):
        return None
    if entry.number in machine.managed:
        raise CronwardError(machine.managed[entry.number])
    timing = read_timing(entry.schedule, crontab.dialect)
    if reason := _odd_character(entry.text) or _line_doubt(entry, timing, crontab) or _shell_doubt(entry):
        raise CronwardError(reason)
    if problems := environment_layer(environment).problems or machine.config_problems(entry):
        raise CronwardError(f"cronward would refuse to run it. {problems[0]}")
    variable = "PYTHONHOME" if environment.get("PYTHONHOME") else python_2_library(environment) and "PYTHONPATH"
    if variable and obeys_python_home(machine.program(user)):
        raise CronwardError(f"{variable} would stop cronward itself. Move it into the command: {variable}=DIR COMMAND.")
    if reason := _trait_doubt(entry, steps):
        raise CronwardError(reason)
    overlaps = ""
    if job_traits.is_dispatcher(steps):
        overlaps = "it starts other tasks, and a slow one must not hold up the rest"
    elif job_traits.queues_or_shares(steps):
        overlaps = "its own flock waits or shares, where cronward's lock would skip"
    hourly = timing.schedule is not None and len(timing.schedule.hours) == 24
    endless = entry.schedule == "@reboot" or job_traits.is_worker(steps, hourly=hourly)
    clues = clues_to_name(entry.command.script, steps, timing.schedule)
    parts = take_apart(entry, crontab.dialect, environment)
    if like_bash(machine.default_shell) and "SHELL" not in entry.variables and parts.command.startswith(entry.shell):
        raise CronwardError(
            f"Here {crontab.dialect.title} runs it with root's shell, not sh."
            f" Put SHELL={machine.default_shell} above it."
        )
    return _Candidate(entry, machine.program(user), parts, timing, clues, overlaps, endless)


def _odd_character(text: str) -> str | None:
    if text.startswith(BOM):
        return "It starts with a byte order mark, which cron cannot read. Save the file as UTF-8 without one."
    return (
        "It has a Windows line ending, which cron does not remove. Convert the file with dos2unix."
        if "\r" in text
        else None
    )


def _line_doubt(entry: CronEntry, timing: Timing, crontab: Crontab) -> str | None:
    if timing.rejected or entry.command.written.startswith("*"):
        return "Cron rejects its schedule."
    if timing.schedule and not (timing.schedule.ever_fires or timing.schedule.at_reboot):
        return "Its schedule never fires."
    if crontab.system and lacks_user(entry, ask_machine=True):
        return "It has no user column."
    if not crontab.system and (user := extra_user(entry, ask_machine=True)):
        return f"{user} looks like a user column. If this is a system crontab, add --system."
    return None if entry.script.commands or entry.script.problem else "It has no command."


def _shell_doubt(entry: CronEntry) -> str | None:
    if (
        not re.fullmatch(r"[\w/.+-]+", entry.shell, re.ASCII)
        or entry.shell[0] != "/"
        or os.path.basename(entry.shell) not in SHELLS
    ):
        return f"Its SHELL is {entry.shell}, whose quoting is not that of sh."
    if problem := entry.script.problem:
        at_percent = entry.command.cut is not None and entry.command.written[entry.command.cut] == "%"
        cause = " Cron cuts the command at the first % that is not written \\%." if at_percent else ""
        return f"The shell cannot read it: {problem.message}{cause}"
    script = entry.command.script
    return "It ends in a backslash." if (len(script) - len(script.rstrip("\\"))) % 2 else None


def _trait_doubt(entry: CronEntry, steps: Sequence[Step]) -> str | None:
    if searcher := job_traits.looks_for_itself(entry.command.script, steps):
        return (
            f"In {searcher}, a search of the process list could take cronward's command line for the job's."
            " Remove the search: cronward's lock does that work."
        )
    if "/run/systemd/system" in entry.command.script and os.path.isdir("/run/systemd/system"):
        return "It is for machines without systemd. Here a timer does its work."
    texts = (shell_text(step.words) for step in steps if step.words)
    if any(find_conditions(parse_script(text.value, "bash")) for text in texts if text):
        return "When the test inside its quotes says no, it exits 1, which would count as a failure. Write it with if."
    return None


def _share_locks(jobs: Sequence[_Candidate], crontab: Crontab, machine: Machine, plan: Plan) -> None:
    """One lock file for one command on several schedules. Each line stays a job, with its own slots."""
    groups = defaultdict(list)
    for job in jobs:
        if not (job.overlaps or job.parts.lock_file):
            groups[job_traits.work_of(job.entry)].append(job)
    earlier = _adopted_earlier(crontab, machine)
    for command, group in groups.items():
        schedules = [entry.schedule for entry in (*(job.entry for job in group), *earlier[command])]
        if len(schedules) == 1 or len(set(schedules)) < len(schedules):  # A repeated line is meant to run twice.
            continue
        lock = next(filter(None, earlier[command].values()), None) or machine.lock_file(group[0].entry, group[0].name)
        for job in group:
            job.shared_lock = lock
            job.endless |= "@reboot" in schedules and job.entry.schedule == "* * * * *"  # A worker's keep-alive.
        for entry in (entry for entry, its_lock in earlier[command].items() if not its_lock):
            option = write_script(f" --lock-file {shlex.quote(lock)} -- ", crontab.dialect)
            if _fits(text := entry.text.replace(" -- ", option, 1), entry, crontab.dialect):
                plan.changed[entry.number] = text


def _adopted_earlier(crontab: Crontab, machine: Machine) -> defaultdict[Hashable, dict[CronEntry, str | None]]:
    """Adopted lines with their lock files, by their original command."""
    found: defaultdict[Hashable, dict[CronEntry, str | None]] = defaultdict(dict)
    undone = plan_undo(crontab).changed
    for job in wrapped_jobs(crontab, machine.owner):
        if job.entry.number in undone and job.certain and "no_lock" not in job.flags.given:
            command = read_command(undone[job.entry.number][job.entry.command_start :], crontab.dialect)
            found[job_traits.work_of(replace(job.entry, command=command))][job.entry] = job.flags.given.get("lock_file")
    return found


def _new_line(job: _Candidate, dialect: Dialect, timeout: float | None) -> str:
    call = [job.program, "run", job.name]
    if job.timing.expression:
        call += ["--schedule", job.timing.expression]
        if zone := line_zone(job.entry.variables, dialect):
            call += ["--cron-tz", zone]
    if job.overlaps and not job.parts.lock_file:
        call += ["--no-lock"]
    if job.endless:
        call += ["--warn-after", "never"]
    elif timeout:
        call += ["--timeout", _exact_duration(timeout + planned_delay(["sh", "-c", job.entry.command.script]))]
    if job.shared_lock:
        call += ["--lock-file", job.shared_lock]
    text = wrap(job.parts, write_script(shlex.join(call), dialect))
    if not _fits(text, job.entry, dialect):
        raise CronwardError(
            f"Wrapped, it would pass the {dialect.longest_command:,} bytes that {dialect.title} takes."
            " Move the command into a script."
        )
    wrapped = replace(job.entry, text=text, command=read_command(text[job.entry.command_start :], dialect))
    if unwrap(wrapped, dialect) != job.entry.text:
        raise CronwardError("Its text is such that --undo could not give it back exactly.")
    return text


def _exact_duration(seconds: float) -> str:
    short = format_duration(seconds)
    return short if parse_duration(short) == seconds else f"{seconds:.2f}".rstrip("0").rstrip(".") + "s"


def _fits(text: str, entry: CronEntry, dialect: Dialect) -> bool:
    return dialect.longest_command is None or len(encode(text[entry.command_start :])) <= dialect.longest_command


def _note(job: _Candidate) -> str | None:
    if job.overlaps and not job.parts.lock_file:
        return f"gets --no-lock: {job.overlaps}."
    if job.shared_lock:
        return "shares a lock with the other lines that run its command."
    if job.entry.script.commands[-1].after == "&":
        return "puts its work in the background, where no lock or alert reaches it. Remove the &."
    if job.parts.guarded:
        return "has a guard. When that says no, the run counts as a success."
    if job.endless and job.entry.schedule != "@reboot":
        return "gets --warn-after never: it looks like a worker that is meant to keep running."
    return None
