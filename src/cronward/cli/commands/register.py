"""`cronward register`: give every scheduled job its check, so that one that never runs at all is noticed too."""

import argparse
import os
from collections.abc import Iterator
from typing import NamedTuple

from cronward.cli.arguments import Parser
from cronward.cli.terminal import warn
from cronward.core.alerts import ping
from cronward.core.alerts.urls import url_label
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import REBOOT
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import Resolved
from cronward.core.text import one_line, plural
from cronward.crontab import sources
from cronward.crontab.syntax.dialects import installed_dialect
from cronward.crontab.syntax.parser import Crontab, Malformed
from cronward.crontab.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.host.config_files import Sources
from cronward.host.users import host_name, user_name
from cronward.host.zones import load_zone, machine_zone
from cronward.jobs.reporting.pings import details_of
from cronward.notify.pings import send_ping

TIMEOUT = 10.0
GIVE_UP_AFTER = 3  # Failures in a row at one monitor.
# Commands that may stand before `&& cronward run` without deciding whether it runs.
_PREPARATIONS = ("cd", ".", "source", "export", "sleep", "umask", "mkdir")
_UNPREDICTABLE = "its line's times cannot be predicted; see cronward check"


class Found(NamedTuple):
    """A job, and what its crontab line adds to its settings."""

    name: str
    user: str
    resolved: Resolved
    line_schedule: str | None = None
    line_zone: str | None = None
    no_schedule: str = "it has no schedule"


class Registration(NamedTuple):
    job: Found
    url: str
    details: ping.Details


def parser() -> Parser:
    result = Parser(
        "register",
        [
            "cronward register",
            "cronward register /etc/cron.d/shop --monitor https://cron.example.com/ping/KEY/",
            "cronward register /etc/cronward/config.toml",
        ],
        "It creates or updates each job's check, and does not count as a run. Run it on the machine that runs the\n"
        "jobs: a check is named after the host and the user. Exits 1 if a job could not be registered.",
    )
    result.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        help="a crontab, or a config file ending in .toml (default: your crontab, or all for root, and the config)",
    )
    result.add_argument("--monitor", metavar="URL", help="as for run (default: each job's own)")
    result.add_argument("--system", action="store_true", help="the crontab's lines have a user column")
    result.add_argument("--user", metavar="NAME", help="the user that the file's jobs run as (default: you)")
    result.add_argument("--config", metavar="FILE", help="read this config file instead of the usual two")
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    jobs = list(_find_jobs(arguments))
    if not jobs:
        raise CronwardError(
            f"Found no cronward job in {arguments.file or 'the crontab or the config'}. "
            "cronward check shows how cron reads a crontab, and cronward adopt wraps its jobs."
        )
    if arguments.monitor:
        ping.check_url(arguments.monitor, host="host", user="user", job="job")
    elif not any(job.resolved.settings.monitor or job.resolved.problems for job in jobs):
        raise CronwardError("No job has a monitor. Give --monitor URL, or set monitor under [defaults] in the config.")
    planned, problems = _plan(jobs, arguments.monitor)
    problems += _send(planned)
    if silent := [each.job.name for each in planned if not each.job.resolved.settings.monitor]:
        warn(
            f"The runs of {one_line(', '.join(silent), 200)} do not report to a monitor yet, and will count as missed. "
            "Set monitor under [defaults] in the config, or CRONWARD_MONITOR in the crontab."
        )
    return 1 if problems else 0


def _find_jobs(arguments: argparse.Namespace) -> Iterator[Found]:
    user = arguments.user or user_name()
    if arguments.file and arguments.file.lower().endswith(".toml"):
        yield from _in_config(arguments.file, user)
        return
    if arguments.file or arguments.system or arguments.user:
        places = [sources.find_source(arguments.file, system=arguments.system, user=arguments.user)]
    else:
        places = sources.usual_sources(installed_dialect())
    for source in places:
        yield from _in_crontab(sources.load(source), source, arguments.config)
    if not arguments.file:
        # A job that has a line belongs to that line's user, whoever reads the config.
        readable = sources.readable_crontabs(installed_dialect())
        lined = {job.name for source, crontab in readable for job in wrapped_jobs(crontab, source.user)}
        yield from (job for job in _in_config(arguments.config, user) if job.name not in lined)


def _in_config(path: str | None, user: str) -> Iterator[Found]:
    configs = Sources(table_layer({"config": path}, "on the command line"), os.environ)
    if problems := configs.resolve("").problems:
        raise CronwardError(problems[0])
    return (Found(name, user, configs.resolve(name)) for name in configs.jobs)


def _in_crontab(crontab: Crontab, source: sources.Source, config: str | None) -> Iterator[Found]:
    for line in crontab.lines:
        if isinstance(line, Malformed):
            problem = "It is not a line that cron would run. See: cronward check"
            yield Found(f"line {line.number} of {source.name}", source.user, Resolved(Settings("", {}), [problem]))
    for job in wrapped_jobs(crontab, source.user):
        # The line's own variables win, as they will when it runs.
        inherited = {name: os.environ[name] for name in ("CRONWARD_CONFIG", "CRONWARD_MONITOR") if name in os.environ}
        inherited |= {"CRONWARD_CONFIG": os.path.abspath(config)} if config else {}
        resolved = job._replace(environment={**inherited, **job.environment}).resolve()
        if not job.certain and "$" in f"{resolved.settings.monitor}{resolved.settings.shared_key}{job.name}":
            resolved.problems.append("Only the shell can tell which check it reports to. Write that out on the line.")
        found = Found(job.name or f"line {job.entry.number} of {source.name}", job.user, resolved)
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


def _plan(jobs: list[Found], monitor: str | None) -> tuple[list[Registration], int]:
    """One registration for each check, and the number of jobs that have a problem."""
    planned: dict[str, Registration] = {}
    problems = 0
    for job in jobs:
        try:
            registration = _registration(job, monitor)
        except CronwardError as error:
            warn(f"Could not register {job.name}: {error}")
            problems += 1
            continue
        if registration:
            first = planned.setdefault(registration.url, registration).job
            if first.name != job.name and not registration.details.shared:
                warn(
                    f"Could not register {job.name}: it has the same check as {first.name}, so each would hide the "
                    "other. End the monitor URL in the ping key and /, or put {job} in it."
                )
                problems += 1
    return list(planned.values()), problems


def _registration(job: Found, monitor: str | None) -> Registration | None:
    settings, problems = job.resolved
    if problems:
        raise CronwardError(problems[0])
    schedule, monitor = settings.schedule or job.line_schedule, monitor or settings.monitor
    if not schedule or schedule == REBOOT or not monitor:
        why = job.no_schedule if not schedule else "it runs only at boot" if monitor else "it has no monitor"
        print(f"Left out {job.name}: {why}.")
        return None
    zone = (settings.cron_tz if settings.schedule else job.line_zone) or machine_zone().name
    load_zone(zone)
    url = ping.check_url(monitor, host=host_name(), user=job.user, job=job.name, lock_key=settings.shared_key)
    limit = settings.timeout or settings.warn_after
    return Registration(job, url, details_of(settings, monitor)._replace(schedule=schedule, tz=zone, limit=limit))


def _send(planned: list[Registration]) -> int:
    """Returns how many failed."""
    failures: dict[str, int] = {}
    registered = 0
    for job, url, details in planned:
        monitor = url.partition("?")[0].rpartition("/")[0]
        if failures.get(monitor, 0) >= GIVE_UP_AFTER:
            warn(f"Could not register {job.name}: {url_label(url)} keeps failing, so it was not tried.")
        elif error := send_ping(ping.event_ping(url, "register", details), TIMEOUT):
            warn(f"Could not register {job.name} at {url_label(url)}: {error}.")
            failures[monitor] = failures.get(monitor, 0) + 1
        else:
            print(f"Registered {job.name}: {details.schedule} ({details.tz})")
            failures[monitor] = 0
            registered += 1
    if len(planned) > 1:
        print(f"Registered {registered:,} of {plural(len(planned), 'job')}.")
    return len(planned) - registered
