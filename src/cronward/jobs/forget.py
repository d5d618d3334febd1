"""Drops a retired job and its records."""

import shutil
import time
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.jobs.job import Job
from cronward.jobs.job_lock import JobLock
from cronward.jobs.retiring import CheckFate, retire_check, settings_of_last_run
from cronward.jobs.tasks.commands import forget_task, forget_tasks_of
from cronward.records import job_rows


class Forgotten(NamedTuple):
    check: CheckFate
    had_heartbeat: bool


def forget_job(job: Job) -> Forgotten:
    job.state.prepare(job.name)
    if job.is_task:
        forget_task(job)
        return Forgotten(CheckFate(), job.settings.has(Settings.heartbeat))
    lock = JobLock(job)
    try:
        if lock.take(None):
            raise CronwardError(f"{job.name} is running. Wait for it, or end it first: cronward stop {job.name}")
        last_run = settings_of_last_run(job)
        forget_tasks_of(job)
        job.history.write(lambda db: job_rows.forget(db, job.name, time.time()))
        if job.history.troubles:
            raise CronwardError(f"{job.name} was not forgotten. Try again when the history can be written.")
        fate = retire_check(job, last_run)  # It needs the list of tasks, which is in the job's folder.
        shutil.rmtree(job.state.job_dir(job.name))
        return Forgotten(fate, last_run.has(Settings.heartbeat))
    finally:
        lock.release()
