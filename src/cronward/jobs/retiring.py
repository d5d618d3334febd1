"""Jobs that are no longer started, on purpose. Unlike forgotten ones they keep their runs; a new run revives one."""

import os
import time
from collections.abc import Iterable
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts import ping
from cronward.core.alerts.ping import Retirement
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.host.users import user_name
from cronward.jobs.job import Job
from cronward.jobs.reporting.monitor_probe import probe_monitor
from cronward.jobs.reporting.pings import check_url_of, details_of
from cronward.jobs.tasks.pings import NewsSender
from cronward.notify.pings import send_for_answer
from cronward.records import job_rows

_PATIENCE = 10.0
_LEFT = {
    Retirement.SHARED: "others share it. Once none of them runs, delete it there, or it will be reported as missed.",
    Retirement.HELD: "it was paused there. Delete it there.",
    None: "only a cronward monitor from 0.2.0 on can retire one. Delete it there, or it may alert.",
}


class CheckFate(NamedTuple):
    """What became of a retired job's check. With no field set, it had none."""

    is_retired: bool = False
    left_because: str = ""  # With what a person must do.
    is_unreachable: bool = False


def retire(jobs: Iterable[Job]) -> list[str]:
    """Stop expecting them, here and at the monitor. Returns what is left to do."""
    left = []
    outages: dict[str | None, CheckFate] = {}  # A dead monitor would otherwise cost its timeout for each job.
    for job in jobs:
        job.history.write(partial(_retire_rows, name=job.name))
        fate = outages.get(job.settings.monitor) or retire_check(job, settings_of_last_run(job))
        if fate.is_unreachable:
            outages[job.settings.monitor] = fate
        if fate.left_because:
            left.append(f"{job.name} is retired, but its check stays at the monitor: {fate.left_because}")
    return left


def settings_of_last_run(job: Job) -> Settings:
    """They name its check and its heartbeat even after its table has left the config."""
    row = job.history.read(lambda db: job_rows.find(db, job.name))
    return Settings(job.name, row.remembered.last) if row and row.settings else job.settings


def retire_check(job: Job, last_run: Settings) -> CheckFate:
    """The checks of its tasks are deleted with it."""
    fate = _ask_monitor(job._replace(settings=last_run))
    if not fate.is_retired and job.settings.monitor not in (None, last_run.monitor):
        # The ping key or the monitor's address may have changed since that run.
        return again if any(again := _ask_monitor(job)) else fate
    return fate


def _ask_monitor(job: Job) -> CheckFate:
    if not job.settings.monitor:
        return CheckFate()
    details = details_of(job.settings, job.settings.monitor)._replace(by=os.environ.get("SUDO_USER") or user_name())
    if details.shared:
        return CheckFate(left_because=_LEFT[Retirement.SHARED])
    try:
        request = ping.retirement_ping(check_url_of(job.settings, job.state), details)
    except CronwardError:  # No ping has ever left for a malformed URL.
        return CheckFate()
    receipt, text = send_for_answer(request, _PATIENCE)
    is_unknown = receipt.fate == "refused" and receipt.takes_tasks
    if is_unknown and probe_monitor(job.settings, job.state, _PATIENCE, may_create=False).arrived:
        return CheckFate()  # Our own monitor knows the key, but has no check of this job.
    if not receipt.arrived:
        why = f"the ping failed ({receipt.cause}). Delete it there, or it will be reported as missed."
        return CheckFate(left_because=why, is_unreachable=receipt.fate == "down")
    answer = next((each for each in Retirement if each.value == text), None)
    if job.has_tasks and answer is not Retirement.SHARED:
        NewsSender(job).delete_checks()
    return CheckFate(is_retired=True) if answer is Retirement.DONE else CheckFate(left_because=_LEFT[answer])


def _retire_rows(db: Connection, name: str) -> None:
    for each in (name, *(row.job for row in job_rows.tasks_of(db, name))):
        job_rows.retire(db, each, time.time())
