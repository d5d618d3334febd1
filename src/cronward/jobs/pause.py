"""Pauses and resumes a job."""

import time

from cronward.core.errors import CronwardError
from cronward.core.health import Pause
from cronward.core.times import NEVER
from cronward.jobs.job import Job
from cronward.records import job_rows
from cronward.records.marks import drop_pause, read_pause, write_pause


def pause_job(job: Job, length: float | None) -> Pause:
    now = time.time()
    pause = Pause(now, now + (length or NEVER))
    job.state.prepare(job.name)
    try:
        write_pause(job.state, job.name, pause)
    except OSError as error:
        raise CronwardError(f"{job.name} is not paused: cannot write in {job.state.path}: {error.strerror}.") from None
    job.history.write(lambda db: job_rows.introduce(db, job.name, now))
    return pause


def current_pause(job: Job) -> Pause | None:
    """Its own, or that of all jobs."""
    pause = read_pause(job.state, job.name)
    return pause if pause and time.time() < pause.until else None


def resume_job(job: Job) -> bool:
    """False if it had no pause of its own."""
    if was_paused := drop_pause(job.state, job.name):
        job.history.write(lambda db: job_rows.expect_from(db, job.name, time.time()))
    return was_paused
