"""What `install` does: it writes the config file's scheduled jobs into a marked block of a crontab."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.crontab.analysis.wrapped_jobs import line_zone, wrapped_jobs
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.environment import account
from cronward.crontab.machine.sources import CrontabSource
from cronward.crontab.machine.zones import Zone
from cronward.crontab.rewrite.block import Block, find_block, job_line, with_block
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.rewrite.saving import CrontabChange, read_or_empty
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import Crontab, encode, parse_crontab
from cronward.host.config_files import SYSTEM_CONFIG, Sources
from cronward.host.users import user_name
from cronward.host.zones import load_zone
from cronward.jobs.sharing import is_shared


class Installation(NamedTuple):
    change: CrontabChange
    jobs: list[str]
    removed: list[str]
    without_command: list[str]  # These have a schedule, but are left out.


def plan_installation(
    source: CrontabSource, dialect: Dialect, flags: Layer, block_name: str | None = None, program: str | None = None
) -> Installation:
    if source.in_cron_d and not dialect.reads_name(os.path.basename(source.name)):
        raise CronwardError(f"{dialect.title} would ignore {source.name}. Name it with letters, digits, _ and - only.")
    old = read_or_empty(source)
    crontab = parse_crontab(old, dialect, system=source.system)
    block = find_block(crontab, block_name)
    if source.user != user_name() and not account(source.user) and not program:
        raise CronwardError(f"There is no user {source.user}, so cron would not run these jobs. Correct --user.")
    scheduled = _scheduled_jobs(flags, source.user)
    jobs = [settings for settings in scheduled if settings.argv]
    removed = _jobs_to_remove(jobs, crontab, block, source)
    new = with_block(crontab, block, list(_lines(jobs, crontab, block, source.user, flags, program)))
    without_command = [settings.job for settings in scheduled if not settings.argv]
    return Installation(CrontabChange(source, dialect, old, new), [job.job for job in jobs], removed, without_command)


def _scheduled_jobs(flags: Layer, user: str) -> list[Settings]:
    """Any fault stops the install: a job that cannot be read must not look like one that was removed."""
    found = account(user)
    sources = Sources(flags, os.environ, found.pw_uid if found else None)
    if not sources.configs:
        raise CronwardError(f"There is no config file. Write {SYSTEM_CONFIG}, or name one with --config.")
    resolved = [sources.resolve(job) for job in sources.jobs]
    problems = [*sources.resolve("").problems, *(each for config in sources.configs for each in config.misnamed)]
    problems += [problem for each in resolved for problem in each.problems]
    for config in sources.configs:
        if (config.path != SYSTEM_CONFIG or not is_shared()) and (
            closed := denied(user, os.path.abspath(config.path), os.R_OK)
        ):
            problems.append(f"{user} cannot read {config.path}, because {closed} is closed to them. Open it to them.")
    if problems:
        raise CronwardError(" ".join(list(dict.fromkeys(problems))[:5]) + " Nothing was changed.")
    for settings, _ in resolved:
        load_zone(settings.tz or "UTC")
    return [settings for settings, _ in resolved if settings.schedule]


def _jobs_to_remove(jobs: list[Settings], crontab: Crontab, block: Block, source: CrontabSource) -> list[str]:
    names = {settings.job for settings in jobs}
    present = wrapped_jobs(crontab, source.user)
    for job in present:
        if job.name in names and job.user == source.user and not block.holds(job.entry):
            raise CronwardError(
                f"Line {job.entry.number} of {source.name} already runs {job.name}, outside the block, so it would fire"
                " twice. Remove that line, or rename one of the jobs."
            )
    return [job.name for job in present if job.name and block.holds(job.entry) and job.name not in names]


def _lines(
    jobs: list[Settings], crontab: Crontab, block: Block, user: str, flags: Layer, program: str | None
) -> Iterator[str]:
    above = b"".join(encode(line.text + "\n") for line in crontab.lines[: block.start])
    named = line_zone(parse_crontab(above, crontab.dialect).variables, crontab.dialect)
    machine = Zone.of_machine()
    cron = Zone.named(named) if named else machine
    for settings in jobs:
        zone = Zone.named(settings.cron_tz) if settings.cron_tz else machine
        call = [program_for(user, program), "run", settings.job]
        # Cron has neither the caller's variables nor their directory.
        if settings.config:
            call += ["--config", os.path.abspath(settings.config)]
        if state_dir := flags.given.get("state_dir") or (user == user_name() and os.environ.get("CRONWARD_STATE_DIR")):
            call += ["--state-dir", os.path.abspath(state_dir)]
        same_zone = zone.keeps_time_with(cron, time.time())
        yield job_line(settings, user if crontab.system else None, call, crontab.dialect, same_zone=same_zone)
