"""Drops a retired job and its records."""

import shutil
import time

from cronward.core.errors import CronwardError
from cronward.jobs.job import Job
from cronward.jobs.job_lock import JobLock
from cronward.jobs.tasks.commands import forget_task, forget_tasks_of
from cronward.records import job_rows


def forget_job(job: Job) -> None:
    job.state.prepare(job.name)
    if job.is_task:
        forget_task(job)
        return
    lock = JobLock(job)
    try:
        if lock.take(None):
            raise CronwardError(f"{job.name} is running. Wait for it, or end it first: cronward stop {job.name}")
        forget_tasks_of(job)
        job.history.write(lambda db: job_rows.forget(db, job.name, time.time()))
        if job.history.troubles:
            raise CronwardError(f"{job.name} was not forgotten. Try again when the history can be written.")
        shutil.rmtree(job.state.job_dir(job.name))
    finally:
        lock.release()
