"""Gives every scheduled job its check at the monitor, so that one that never runs at all is noticed too."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from cronward.core.alerts import ping
from cronward.core.alerts.urls import url_label
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import REBOOT
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import Resolved
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.crontab.machine import sources
from cronward.crontab.machine.daemon import installed_dialect
from cronward.crontab.machine.environment import account
from cronward.crontab.syntax.parser import Crontab, MalformedLine
from cronward.host.config_files import Sources
from cronward.host.users import user_name
from cronward.host.zones import load_zone, machine_zone
from cronward.jobs.reporting.pings import details_of
from cronward.notify.pings import send_ping
from cronward.records.first_host import first_host_name
from cronward.records.state_dir import StateDir

TIMEOUT = 10.0
GIVE_UP_AFTER = 3  # Failures in a row at one monitor.
# Commands that may stand before `&& cronward run` without deciding whether it runs.
_PREPARATIONS = ("cd", ".", "source", "export", "sleep", "umask", "mkdir")
_INHERITED = ("CRONWARD_CONFIG", "CRONWARD_MONITOR", "CRONWARD_STATE_DIR")
_UNPREDICTABLE = "its line's times cannot be predicted; see cronward check"


class ScheduledJob(NamedTuple):
    """A job, and what its crontab line adds to its settings."""

    name: str
    user: str
    resolved: Resolved
    line_schedule: str | None = None
    line_zone: str | None = None
    no_schedule: str = "it has no schedule"


class Registration(NamedTuple):
    job: ScheduledJob
    url: str
    details: ping.Details


class Registered(NamedTuple):
    name: str
    details: ping.Details


class LeftOut(NamedTuple):
    name: str
    reason: str


class NotRegistered(NamedTuple):
    name: str
    problem: str
    url: str | None = None  # The monitor's, if it was asked.


def find_jobs(
    file: str | None, config: str | None, *, system: bool = False, user: str | None = None
) -> Iterator[ScheduledJob]:
    """The jobs of a crontab or a .toml file; without one, those of the installed crontabs and the config."""
    if file and file.lower().endswith(".toml"):
        yield from _in_config(file, user or user_name())
        return
    if file or system or user:
        places = [sources.find_source(file, system=system, user=user)]
    else:
        places = sources.usual_sources(installed_dialect())
    for source in places:
        yield from _in_crontab(sources.load(source), source, config)
    if not file:
        # A job that has a line belongs to that line's user, whoever reads the config.
        readable = sources.readable_crontabs(installed_dialect())
        lined = {job.name for source, crontab in readable for job in wrapped_jobs(crontab, source.user)}
        yield from (job for job in _in_config(config, user or user_name()) if job.name not in lined)


def _in_config(path: str | None, user: str) -> Iterator[ScheduledJob]:
    configs = Sources(table_layer({"config": path}, "on the command line"), os.environ)
    if problems := configs.resolve("").problems:
        raise CronwardError(problems[0])
    return (ScheduledJob(name, user, configs.resolve(name)) for name in configs.jobs)


def _in_crontab(crontab: Crontab, source: sources.CrontabSource, config: str | None) -> Iterator[ScheduledJob]:
    for line in crontab.lines:
        if isinstance(line, MalformedLine):
            problem = "It is not a line that cron would run. See: cronward check"
            yield ScheduledJob(
                f"line {line.number} of {source.name}", source.user, Resolved(Settings("", {}), [problem])
            )
    for job in wrapped_jobs(crontab, source.user):
        # The line's own variables win, as they will when it runs.
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        inherited |= {"CRONWARD_CONFIG": os.path.abspath(config)} if config else {}
        resolved = job._replace(environment={**inherited, **job.environment}).resolve()
        if not job.certain and "$" in f"{resolved.settings.monitor}{resolved.settings.shared_key}{job.name}":
            resolved.problems.append("Only the shell can tell which check it reports to. Write that out on the line.")
        found = ScheduledJob(job.name or f"line {job.entry.number} of {source.name}", job.user, resolved)
        if _is_conditional(job):
            yield found._replace(no_schedule="its line runs it only on a condition; --schedule can say when")
        else:
            yield found._replace(line_schedule=job.schedule, line_zone=job.zone, no_schedule=_UNPREDICTABLE)


def _is_conditional(job: WrappedJob) -> bool:
    commands = list(job.entry.script.commands)
    earlier = commands[: commands.index(job.command)]
    names = [command.words[0].value for command in earlier if command.words]
    guarded = job.command.before in ("&&", "||") and any(name not in _PREPARATIONS for name in names)
    return guarded or any("if" in command.keywords for command in earlier)


def plan_registration(
    jobs: list[ScheduledJob], monitor: str | None
) -> tuple[list[Registration], list[LeftOut | NotRegistered]]:
    """One registration for each check, and the jobs that get none. `monitor` replaces each job's own."""
    if monitor:
        ping.check_url(monitor, host="host", user="user", job="job")
    elif not any(job.resolved.settings.monitor or job.resolved.problems for job in jobs):
        raise CronwardError("No job has a monitor. Give --monitor URL, or set monitor under [defaults] in the config.")
    planned: dict[str, Registration] = {}
    others: list[LeftOut | NotRegistered] = []
    for job in jobs:
        try:
            registration = _registration(job, monitor)
        except CronwardError as error:
            others.append(NotRegistered(job.name, str(error)))
            continue
        if isinstance(registration, LeftOut):
            others.append(registration)
            continue
        first = planned.setdefault(registration.url, registration).job
        if first.name != job.name and not registration.details.shared:
            problem = (
                f"it has the same check as {first.name}, so each would hide the other. "
                "End the monitor URL in the ping key and /, or put {job} in it."
            )
            others.append(NotRegistered(job.name, problem))
    return list(planned.values()), others


def _registration(job: ScheduledJob, monitor: str | None) -> Registration | LeftOut:
    settings, problems = job.resolved
    if problems:
        raise CronwardError(problems[0])
    schedule, monitor = settings.schedule or job.line_schedule, monitor or settings.monitor
    if not schedule or schedule == REBOOT or not monitor:
        why = job.no_schedule if not schedule else "it runs only at boot" if monitor else "it has no monitor"
        return LeftOut(job.name, why)
    zone = (settings.cron_tz if settings.schedule else job.line_zone) or machine_zone().name
    load_zone(zone)
    host = first_host_name(StateDir(settings.state_dir, owner.pw_uid if (owner := account(job.user)) else None))
    url = ping.check_url(monitor, host=host, user=job.user, job=job.name, lock_key=settings.shared_key)
    limit = settings.timeout or settings.warn_after
    return Registration(
        job, url, details_of(settings, monitor)._replace(schedule=schedule, tz=zone, limit=limit, user=job.user)
    )


def register(planned: list[Registration]) -> Iterator[Registered | NotRegistered]:
    """Sends each registration as its result is asked for."""
    failures: dict[str, int] = {}
    for job, url, details in planned:
        monitor = url.partition("?")[0].rpartition("/")[0]
        if failures.get(monitor, 0) >= GIVE_UP_AFTER:
            yield NotRegistered(job.name, f"{url_label(url)} keeps failing, so it was not tried.")
        elif error := send_ping(ping.event_ping(url, "register", details), TIMEOUT).cause:
            failures[monitor] = failures.get(monitor, 0) + 1
            yield NotRegistered(job.name, f"{error}.", url)
        else:
            failures[monitor] = 0
            yield Registered(job.name, details)
