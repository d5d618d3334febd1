"""What is covered once `setup` has run, and what is not."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from cronward.core.settings.config import parse_config
from cronward.core.settings.config_copy import DEFAULTS
from cronward.core.settings.layers import environment_layer
from cronward.core.settings.options import OPTIONS, Settings
from cronward.core.settings.resolve import resolve
from cronward.core.text import plural
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, job_configs
from cronward.crontab.checks.advice import tells_somebody
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.machine.environment import account
from cronward.crontab.setup.setting_up import Setup
from cronward.crontab.setup.system_config import tells_anyone
from cronward.host.config_files import SYSTEM_CONFIG

_MOST_NAMED = 10


def covered(setup: Setup) -> Iterator[str]:
    if counts := Counter(job.user for job in setup.jobs if account(job.user)):
        each = ", ".join(f"{user} ({count:,})" for user, count in counts.items())
        yield f"{plural(counts.total(), 'job')}, of {each}: locked, recorded and watched."
    if setup.config.settings.has_channels:
        yield "The jobs of any user, also one who is added later, alert through root's watch, up to a minute late."
    if setup.config.settings.monitor:
        yield "The death of this machine, or of its cron daemon: the monitor notices."
    elif setup.watcher.kind == "timer":
        yield "A dead cron daemon: systemd starts watch."


def readers_of_secrets(setup: Setup) -> Iterator[str]:
    yield f"The channels: {'root and the monitor' if setup.config.access.gid else 'only root'}."
    if setup.former_readers:
        yield f"{_some(setup.former_readers)} could read them until now. If that was too many, replace them."
    if setup.config.settings.monitor:
        yield "The ping key: every user of this machine, since each job sends its own pings. It reads nothing."
    for (table, key), users in setup.copies.readers.items():
        if key != Settings.shell.name:
            later = ", and any user who gets a job later" if table == DEFAULTS else ""
            place = "[defaults]" if table == DEFAULTS else f"[jobs.{table}]"
            yield f"The {OPTIONS[key].key} in {place}: {', '.join(['root', *users])}{later}."


def not_covered(setup: Setup, *, is_applied: bool) -> Iterator[str]:
    yield from (f"{name}: {reason}" for name, reason in setup.adoptions.left_whole.items())
    for change, plan in setup.adoptions.crontabs:
        yield from (f"Line {number} of {change.source.name}: {reason}" for number, reason in sorted(plan.left.items()))
    for user, name in setup.refused:
        yield (
            f"{name} ({user}) does not run: [jobs.{name}] holds a secret, and is another user's. Rename the job, or:"
            f" cronward setup --share {user}/{name} --write"
        )
    jobs = _with_settings(setup)
    if tells_anyone(setup.config) and (silent := [job for job, settings in jobs if not tells_somebody(settings)]):
        yield f"Nobody is told of {_names(silent)}: no channel hears of them."
    if unscheduled := [job for job, settings in jobs if not settings.schedule]:
        yield f"A missed run of {_names(unscheduled)}: their lines have no --schedule."
    if elsewhere := [job for job, _ in jobs if _is_out_of_sight(job)]:
        yield f"Watch does not see {_names(elsewhere)}: give their state directory as a full path, and without sudo."
    if unlimited := [job for job, settings in jobs if not (settings.timeout or settings.warn_after)]:
        yield (
            f"A hung run of {plural(len(unlimited), 'job')} is reported, but not ended."
            f' Put  timeout = "1h"  under [defaults] in {SYSTEM_CONFIG}.'
        )
    if is_applied:
        yield from _errors(setup)
    if not setup.config.settings.monitor:
        also = "" if setup.watcher.kind == "timer" else ", or of its cron daemon, which also starts watch"
        yield f"The death of this machine{also}. Only a monitor elsewhere notices: cronward setup --monitor URL"
    yield "Lines that are added later, until you run this again."


def _with_settings(setup: Setup) -> list[tuple[WrappedJob, Settings]]:
    """By the config as it is planned."""
    system, found = parse_config(setup.config.new, SYSTEM_CONFIG), []
    for job in setup.jobs:
        configs = [each for each in job_configs(job.flags, job.environment, job.user) if each.path != SYSTEM_CONFIG]
        above = (environment_layer(job.environment), job.flags)
        named = job.flags.given.get("config") or above[0].given.get("config")
        configs = [system, *configs] if named in (None, SYSTEM_CONFIG) else configs
        found.append((job, resolve(job.name or "", configs, *above).settings))
    return found


def _is_out_of_sight(job: WrappedJob) -> bool:
    is_named = "state_dir" in job.flags.given or "CRONWARD_STATE_DIR" in job.environment
    return is_named and not (job.certain and job.directory())


def _errors(setup: Setup) -> Iterator[str]:
    changes = [adoption.change for adoption in setup.adoptions.crontabs]
    if not changes:
        return
    scope = Scope(changes[0].dialect, None, False, time.time())
    for name, findings in check_crontabs({change.source: change.new for change in changes}, scope).items():
        if errors := [finding for finding in findings if finding.rule.severity == "error"]:
            where = f"Line {errors[0].line.number}: " if errors[0].line else ""
            yield f"{name} has {plural(len(errors), 'error')}; see cronward check. {where}{errors[0].message}"


def _names(jobs: Sequence[WrappedJob]) -> str:
    return _some([f"{job.name} ({job.user})" for job in jobs])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
