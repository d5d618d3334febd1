"""Ends a job's runs, and waits until they are gone."""

import signal
import time

from cronward.core.errors import CronwardError
from cronward.core.run import Run
from cronward.core.times import format_duration
from cronward.core.verdict import STOPPED
from cronward.host.processes import STOP_REQUEST, Process, uptime
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.job import Job
from cronward.jobs.open_runs import OpenRuns
from cronward.records import runs

_PATIENCE = 30.0  # beyond --kill-after


def more_about(job: Job, stopped: Run) -> str:
    """The reason on record, if it says more than that the run was stopped: a remote client's work may go on."""
    ended = job.history.read(lambda db: runs.by_id(db, job.name, stopped.id))
    return next((run.reason for run in ended if run.outcome != "crashed" and run.reason != STOPPED.reason), "")


def stop_job(job: Job) -> OpenRuns:
    """Returns the runs as they were found. Those that were alive have been stopped."""
    found = record_crashes(job, end_orphans=True, even_remote_clients=True)
    if found.out_of_sight and not found.alive:
        host = found.out_of_sight[0].host
        raise CronwardError(f"{job.name} was started on {host}, or in another container. Stop it there.")
    if job.is_task and found.alive:
        from cronward.jobs.tasks.commands import ask_to_stop

        ask_to_stop(job)
    for run in found.alive:
        if guard := Process.named(run.guard):
            guard.send(signal.SIGCONT)
        if supervisor := Process.named(run.supervisor):
            supervisor.send(STOP_REQUEST)
    patience = job.settings.kill_after + _PATIENCE
    give_up_at, asked = uptime() + patience, {run.id for run in found.alive}
    while any(run.id in asked for run in record_crashes(job, end_orphans=True, even_remote_clients=True).alive):
        if uptime() > give_up_at:
            raise CronwardError(f"{job.name} is still running after {format_duration(patience)}. See its log.")
        time.sleep(0.05)
    return found
