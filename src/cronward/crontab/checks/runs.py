"""Mistakes in `cronward run` lines."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from cronward.core.alerts.urls import channel_url_flaw, channel_url_problem, ping_url_problem
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import cron_objection, parse_schedule
from cronward.core.settings.config import Config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve
from cronward.core.shell.expansion import expand
from cronward.core.shell.syntax import ONLY_BUILTINS, Word
from cronward.crontab.analysis.job_traits import script_files
from cronward.crontab.analysis.wrapped_jobs import (
    WrappedJob,
    cronward_arguments,
    job_configs,
    obeys_python_home,
    python_2_library,
)
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import CheckedLine, CheckedRun, Finding, Scope
from cronward.crontab.checks.schedules import zone_of
from cronward.crontab.machine.access import read_start
from cronward.crontab.machine.config_access import closed_config, withheld_table
from cronward.crontab.machine.zones import Zone
from cronward.host.zones import load_zone
from cronward.jobs.reporting.addressing import routing_problems


def study_run(job: WrappedJob, scope: Scope) -> CheckedRun:
    above = (environment_layer(job.environment), job.flags)
    if scope.configs is not None:
        return CheckedRun(job, *resolve(job.name or "", scope.configs, *above), complete=True)
    if not scope.static:
        settings, problems = job.resolve()
        closed = closed_config(job.user, job_configs(job.flags, job.environment, job.user)) or withheld_table(job)
        return CheckedRun(job, settings, problems or ([closed] if closed else []), complete=True)
    # The config files are unknown, so what they could supply is not missing.
    supplied = Layer("")
    supplied.given = {"lock": "redis://", "lock_key": "{job}", "schedule": "* * * * *"}
    problems = resolve(job.name or "", [Config("", supplied, {})], *above).problems
    return CheckedRun(job, resolve(job.name or "", [], *above).settings, problems, complete=False)


def check_runs(job: CheckedLine) -> Iterator[Finding]:
    yield from _python_home(job)
    for run in job.runs:
        for place, problem in _option_problems(run):
            yield job.finding(rules.BAD_RUN_OPTIONS, place, problem)
        yield from _builtin_command(job, run)
        yield from _outside(job, run)
        yield from _locked_twice(job, run)


def _python_home(job: CheckedLine) -> Iterator[Finding]:
    home = job.environment.get("PYTHONHOME")
    library = None if job.scope.static else python_2_library(job.environment)
    for command in job.entry.script.commands:
        arguments = cronward_arguments(command.words, job.environment)
        before = [*command.assignments, *command.words[: len(command.words) - len(arguments)]]
        own = home
        for word in before:
            if word.value.startswith("PYTHONHOME=") or word.value in ("PYTHONHOME", "-i"):  # As in `env -u PYTHONHOME`.
                own = word.value.partition("=")[2]
        if before and before[0].value == "export":
            home = own
        if arguments and own and (job.scope.static or obeys_python_home(before[-1].value)):
            message = (
                "cronward's own Python obeys PYTHONHOME, and cannot start. The job never runs, and nobody is told."
            )
            yield job.finding(rules.PYTHON_HOME, before[-1], message)
        if arguments and library and obeys_python_home(before[-1].value):
            message = f"PYTHONPATH has Python 2's library, {library}, so cronward cannot start. Nobody is told."
            yield job.finding(rules.PYTHON_PATH, before[-1], message)


def _option_problems(run: CheckedRun) -> Iterator[tuple[Word, str]]:
    """Each problem with the option that causes it, or else with the job's name."""
    culprits: dict[str, Word] = {}
    for option, value in zip_longest(run.job.words, run.job.words[1:]) if run.job.flags.problems else ():
        if option.value == "--":
            break
        pair = [expand(word, run.job.environment) for word in (option, value) if word]
        if option.value.startswith("-") and None not in pair:
            culprits |= dict.fromkeys(parse_run_line(["name", *map(str, pair)]).flags.problems, option)
    if not run.job.certain:  # Only the shell can expand some options, but the others can still be judged.
        yield from ((culprits[problem], problem) for problem in run.job.flags.problems if problem in culprits)
    elif run.problems:
        yield from ((culprits.get(problem, _name(run)), problem) for problem in run.problems)
    else:
        yield from _unusable_values(run)


def _builtin_command(job: CheckedLine, run: CheckedRun) -> Iterator[Finding]:
    program = run.settings.argv[0] if run.settings.argv else ""
    if program in ONLY_BUILTINS:
        place = next((word for word in reversed(run.job.words) if word.value == program), _name(run))
        message = f"{program} is a word of the shell, not a program, so cronward cannot start it."
        fix = "Use --cwd DIR." if program == "cd" else f"Give the whole command to a shell: --shell '{program} …'."
        yield job.finding(rules.BAD_RUN_OPTIONS, place, message, fix)


def _unusable_values(run: CheckedRun) -> Iterator[tuple[Word, str]]:
    settings = run.settings
    if run.complete and not settings.argv:
        yield _name(run), f"{settings.job} has no command: none follows --, and the config file gives none."
    if settings.routing:
        yield from ((_name(run), problem) for problem in routing_problems(settings.routing))
    problems = [("--alert", channel_url_problem(url) or channel_url_flaw(url)) for url in settings.alert]
    problems += [("--heartbeat", ping_url_problem(url)) for url in settings.heartbeat]
    problems += [("--monitor", settings.monitor and ping_url_problem(settings.monitor))]
    for flag, zone in (("--tz", settings.tz), ("--cron-tz", settings.cron_tz)):
        try:
            load_zone(zone or "UTC")
        except CronwardError as error:
            problems.append((flag, str(error)))
    yield from ((_option(flag, run), f"{flag}: {problem}") for flag, problem in problems if problem)


def _option(flag: str, run: CheckedRun) -> Word:
    """Where the line gives this option; the job's name if it comes from the config."""
    return next((word for word in run.job.words if word.value.partition("=")[0] == flag), _name(run))


def _name(run: CheckedRun) -> Word:
    return next((word for word in run.job.words[1:] if word.value == run.job.name), run.job.words[0])


def _outside(job: CheckedLine, run: CheckedRun) -> Iterator[Finding]:
    """The shell carries out the redirects and commands outside `cronward run` even when the run is skipped."""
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


def _locked_twice(job: CheckedLine, run: CheckedRun) -> Iterator[Finding]:
    lock = run.settings.lock_file
    if not lock:
        return
    in_line = any(step.program == "flock" and lock in (word.value for word in step.words[:5]) for step in job.steps)
    scripts = [] if job.scope.static else script_files(job.steps)
    if locker := "flock" if in_line else next((path for path in scripts if _locks(path, lock)), None):
        message = (
            f"{locker} also locks {lock}. The two locks exclude each other, so the work would be skipped for ever."
        )
        yield job.finding(rules.LOCKED_TWICE, _option("--lock-file", run), message)


def _locks(script: str, lock: str) -> bool:
    text = read_start(script)
    folder, name = os.path.split(lock)
    # Scripts often build the path from their own folder, or the temporary one.
    near = folder == os.path.dirname(script) or (folder == "/tmp" and ("temp_dir" in text or "gettempdir" in text))
    return "flock" in text and (lock in text or lock == script or (near and name in text))


def check_names(files: Iterable[tuple[str, Sequence[CheckedLine]]]) -> Iterator[tuple[str, Finding]]:
    """Across files, because a name is one lock and one history wherever it stands."""
    by_name = defaultdict(list)
    for file, jobs in files:
        for job in jobs:
            for run in (run for run in job.runs if run.job.name and run.job.certain and not run.problems):
                by_name[job.user, run.settings.state_dir, run.job.name].append((file, job, run))
    for (first_file, first_job, first), *others in by_name.values():
        if not others and (message := _mismatch(first_job, first)):
            yield first_file, first_job.finding(rules.SCHEDULE_MISMATCH, _option("--schedule", first), message)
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


def _mismatch(job: CheckedLine, run: CheckedRun) -> str | None:
    settings, fires = run.settings, run.job.schedule
    after_a_test = any(step.context.guarded for step in job.steps if step.command is run.job.command)
    if not settings.schedule or not fires or settings.waits_until_due or after_a_test:
        return None
    if cron_objection(settings.schedule):
        return f"No cron reads '{settings.schedule}', and the line has no --only-when-due: it runs at '{fires}'."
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
