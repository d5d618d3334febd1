"""Puts `cronward run` round each plain line: as `adopt` does or, where that declines, round the whole command."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cronward.core.schedule.arithmetic import REBOOT, cron_objection
from cronward.crontab.analysis import job_traits
from cronward.crontab.analysis.steps import Step, line_steps
from cronward.crontab.analysis.wrapped_jobs import cronward_arguments, wrapped_jobs
from cronward.crontab.machine.environment import account, cron_environment
from cronward.crontab.rewrite.adoption import Machine, plan_adoption
from cronward.crontab.rewrite.naming import clues_to_name, unique_names
from cronward.crontab.syntax.command import read_command
from cronward.crontab.syntax.parser import CronEntry, Crontab
from cronward.crontab.syntax.timing import read_timing
from cronward.host.users import user_name
from cronward.records.state_dir import usual_state_dir
from cronward.scheduler.lines import DIALECT, other_user, schedule_of
from cronward.scheduler.names import work_digest


class WrappedLines(NamedTuple):
    """Each is by line number, and has only the lines that were plain."""

    scripts: dict[int, str]  # For the line's own shell.
    commands: dict[int, list[str]]  # For lines that `adopt` declines, in place of a script.
    names: dict[int, str]
    warnings: dict[int, str]
    variables: dict[int, dict[str, str]]  # What a command needs beyond the crontab's.


def wrap_lines(
    crontab: Crontab, program: str, state_dir: str, taken: Collection[str], earlier: Mapping[int, str]
) -> WrappedLines:
    """`taken` are the names of the config's jobs, and `earlier` those that lines had before."""

    def lock_file(entry: CronEntry, _: str) -> str:
        found = account(user) if (user := other_user(entry)) else None
        return f"{usual_state_dir(found.pw_uid) if found else state_dir}/{work_digest(entry)}.lock"

    taken = {*taken, *(job.name for job in wrapped_jobs(crontab, user_name()) if job.name)}
    kept = {number: name for number, name in earlier.items() if name not in taken}
    taken.update(kept.values())
    plan = plan_adoption(crontab, Machine(user_name(), lambda user: program, lock_file, taken))
    result = WrappedLines({}, {}, {}, {}, {})
    declined = []
    name_in_call = re.compile(rf"(?<={re.escape(shlex.quote(program))} run )\S+")
    for entry in crontab.entries:
        if entry.number in plan.changed:
            script = read_command(plan.changed[entry.number][entry.command_start :], DIALECT).script
            if not _calls_cronward(entry) and (found := name_in_call.search(script)):
                name = result.names[entry.number] = kept.get(entry.number, found[0])
                script = script[: found.start()] + name + script[found.end() :]
            result.scripts[entry.number] = script
        elif entry.number in plan.left and not _calls_cronward(entry):
            declined.append(entry)

    clues = [clues_to_name(entry.command.script, _steps(entry), None) for entry in declined]
    for entry, name in zip(declined, unique_names(clues, {*taken, *result.names.values()}), strict=True):
        script, variables = entry.command.script, {}
        if hidden := job_traits.looks_for_itself(script, _steps(entry)):
            # It searches the process list, and must find neither its text nor a name made from that.
            name, script, variables = f"line-{work_digest(entry)[:8]}", 'eval "$CRON_COMMAND"', {"CRON_COMMAND": script}
        options = _options(entry)
        if home := entry.variables.get("PYTHONHOME"):  # It is for the job, and would stop cronward.
            options, variables = [*options, "--env", f"PYTHONHOME={home}"], {**variables, "PYTHONHOME": ""}
        name = result.names[entry.number] = kept.get(entry.number, name)
        result.commands[entry.number] = [program, "run", name, *options, "--", entry.shell, "-c", script]
        result.variables[entry.number] = variables
        if not (hidden or home or read_timing(entry.schedule, DIALECT).rejected):
            result.warnings[entry.number] = f"It runs whole, as the job {name}. {plan.left[entry.number]}"
    return result


def _steps(entry: CronEntry) -> Sequence[Step]:
    return line_steps(entry, cron_environment(entry.variables, entry.user or user_name(), DIALECT))


def _calls_cronward(entry: CronEntry) -> bool:
    if "cronward" not in entry.text and "$" not in entry.text:
        return False
    environment = cron_environment(entry.variables, entry.user or user_name(), DIALECT)
    return any(cronward_arguments(step.words, environment) for step in _steps(entry))


def _options(entry: CronEntry) -> list[str]:
    schedule, steps = schedule_of(entry), _steps(entry)
    options = ["--schedule", schedule]
    if cron_objection(schedule):
        options.append("--only-when-due")
    if job_traits.is_dispatcher(steps) or job_traits.queues_or_shares(steps):
        options.append("--no-lock")
    if schedule == REBOOT or job_traits.is_worker(steps, hourly=False):
        options += ["--warn-after", "never"]
    return options
