"""Mistakes in `cronward run` lines."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from cronward.core.alerts.urls import channel_url_problem, ping_url_problem
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_schedule
from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve
from cronward.core.shell.syntax import ONLY_BUILTINS, Word
from cronward.crontab.access import read_start
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import Finding, Job, Run, Scope
from cronward.crontab.checks.schedules import zone_of
from cronward.crontab.environment import expand
from cronward.crontab.job_traits import script_files
from cronward.crontab.wrapped_jobs import WrappedJob
from cronward.crontab.zones import Zone
from cronward.host.zones import load_zone


def study_run(job: WrappedJob, scope: Scope) -> Run:
    above = (environment_layer(job.environment), job.flags)
    if scope.configs is not None:
        return Run(job, *resolve(job.name or "", scope.configs, *above), complete=True)
    if not scope.static:
        return Run(job, *job.resolve(), complete=True)
    # The config files are unknown, so what they could supply is not missing.
    supplied = Layer("")
    supplied.given = {"lock": "redis://", "lock_key": "{job}", "schedule": "* * * * *"}
    problems = resolve(job.name or "", [Config("", supplied, {})], *above).problems
    return Run(job, resolve(job.name or "", [], *above).settings, problems, complete=False)


def check_runs(job: Job) -> Iterator[Finding]:
    for run in job.runs:
        for problem in (run.problems or _unusable_values(run)) if run.job.certain else _certain_problems(run):
            yield job.finding(rules.BAD_RUN_OPTIONS, _place_of(problem, run), problem)
        yield from _builtin_command(job, run)
        yield from _outside(job, run)
        yield from _locked_twice(job, run)


def _certain_problems(run: Run) -> Iterator[str]:
    """Where only the shell can expand some options, the others can still be judged."""
    words = run.job.words
    for problem in run.job.flags.problems:
        at = words.index(_place_of(problem, run))
        named = words[at].value.startswith("-")
        if named and all(expand(word, run.job.environment) is not None for word in words[at : at + 2]):
            yield problem


def _builtin_command(job: Job, run: Run) -> Iterator[Finding]:
    program = run.settings.argv[0] if run.settings.argv else ""
    if program in ONLY_BUILTINS:
        place = next((word for word in reversed(run.job.words) if word.value == program), _name(run))
        message = f"{program} is a word of the shell, not a program, so cronward cannot start it."
        fix = "Use --cwd DIR." if program == "cd" else f"Give the whole command to a shell: --shell '{program} …'."
        yield job.finding(rules.BAD_RUN_OPTIONS, place, message, fix)


def _unusable_values(run: Run) -> Iterator[str]:
    settings = run.settings
    if run.complete and not settings.argv:
        yield f"{settings.job} has no command: none follows --, and the config file gives none."
    for flag, zone in (("--tz", settings.tz), ("--cron-tz", settings.cron_tz)):
        try:
            load_zone(zone or "UTC")
        except CronwardError as error:
            yield f"{flag}: {error}"
    yield from (f"--alert: {problem}" for problem in map(channel_url_problem, settings.alert) if problem)
    for flag, urls in (("--heartbeat", settings.heartbeat), ("--monitor", filter(None, [settings.monitor]))):
        yield from (f"{flag}: {problem}" for problem in map(ping_url_problem, urls) if problem)


def _place_of(problem: str, run: Run) -> Word:
    """The first option that the problem names, or else the job's name."""
    named = problem.replace(":", " ").split()[:3]
    return next(
        (word for word in run.job.words if word.value[:1] == "-" and word.value.partition("=")[0] in named), _name(run)
    )


def _name(run: Run) -> Word:
    return next((word for word in run.job.words[1:] if word.value == run.job.name), run.job.words[0])


def _outside(job: Job, run: Run) -> Iterator[Finding]:
    """What the shell does round cronward, it does on a skip too."""
    commands = job.entry.script.commands
    index = commands.index(run.job.command)
    for command, following in zip_longest(commands[index:], commands[index + 1 :]):
        for redirect in (each for each in command.redirects if each.truncates):
            message = f"The shell empties {redirect.target.value} before cronward starts, even if the run is skipped."
            yield job.finding(rules.OUTER_TRUNCATION, redirect, message)
        runs_anyway = command.after == "&&" and not run.settings.skip_exit_code
        if (
            runs_anyway
            and following
            and following.words
            and all(each.job.command is not following for each in job.runs)
        ):
            message = "The && ends cronward's command. This one has no lock or alert, and runs after a skip too."
            yield job.finding(rules.OUTSIDE_THE_RUN, following.words[0], message)
        if command.after != "|":
            return


def _locked_twice(job: Job, run: Run) -> Iterator[Finding]:
    lock = run.settings.lock_file
    if not lock:
        return
    in_line = any(step.program == "flock" and lock in (word.value for word in step.words[:5]) for step in job.steps)
    scripts = [] if job.scope.static else script_files(job.steps)
    if locker := "flock" if in_line else next((path for path in scripts if _locks(path, lock)), None):
        message = (
            f"{locker} also locks {lock}. The two locks exclude each other, so the work would be skipped for ever."
        )
        yield job.finding(rules.LOCKED_TWICE, _place_of("--lock-file", run), message)


def _locks(script: str, lock: str) -> bool:
    text = read_start(script)
    folder, name = os.path.split(lock)
    # Scripts often build the path from their own folder, or the temporary one.
    near = folder == os.path.dirname(script) or (folder == "/tmp" and ("temp_dir" in text or "gettempdir" in text))
    return "flock" in text and (lock in text or lock == script or (near and name in text))


def check_names(files: Iterable[tuple[str, Sequence[Job]]]) -> Iterator[tuple[str, Finding]]:
    """Across files, because a name is one lock and one history wherever it stands."""
    by_name = defaultdict(list)
    for file, jobs in files:
        for job in jobs:
            for run in (run for run in job.runs if run.job.name and run.job.certain and not run.problems):
                by_name[job.user, run.settings.state_dir, run.job.name].append((file, job, run))
    for (first_file, first_job, first), *others in by_name.values():
        if not others and (message := _mismatch(first_job, first)):
            yield first_file, first_job.finding(rules.SCHEDULE_MISMATCH, _place_of("--schedule", first), message)
        for file, job, run in others:
            if differs := _difference(first.settings, run.settings):
                where = f"Line {first_job.entry.number}{'' if file == first_file else f' of {first_file}'}"
                yield file, job.finding(rules.SHARED_NAME, _name(run), f"{where} has this name too, with {differs}.")


def _difference(one: Settings, other: Settings) -> str | None:
    if (one.argv, one.cwd) != (other.argv, other.cwd):
        return "another command. Each is skipped while the other runs, and one's success hides the other's failure"
    return (
        "another --schedule. Only the last to run is watched for missed slots"
        if one.schedule != other.schedule
        else None
    )


def _mismatch(job: Job, run: Run) -> str | None:
    settings, fires = run.settings, run.job.schedule
    after_a_test = any(step.known.guarded for step in job.steps if step.command is run.job.command)
    if not settings.schedule or not fires or settings.waits_until_due or after_a_test:
        return None
    expected, actual = parse_schedule(settings.schedule), parse_schedule(fires)
    if expected._replace(text=fires, wildcard=actual.wildcard) != actual:
        return f"The line fires at '{fires}', but --schedule is '{settings.schedule}': alerts will be wrong."
    zone = zone_of(job.entry, job.scope)
    try:
        named = Zone.named(settings.cron_tz) if settings.cron_tz else job.scope.zone
    except CronwardError:
        return None  # Reported as a bad option.
    if zone and named and len(actual.hours) < 24 and not zone.keeps_time_with(named, job.scope.now):
        return f"Cron reads the line in {zone.name}, but cronward expects the job by {named.name}."
    return None
