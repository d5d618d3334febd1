"""Jobs that are no longer started, on purpose. Unlike forgotten ones they keep their runs; a new run revives one."""

import time
from collections.abc import Iterable
from functools import partial
from sqlite3 import Connection

from cronward.jobs.job import Job
from cronward.jobs.reporting.pings import tell_monitor
from cronward.jobs.tasks.pings import NewsSender
from cronward.records import job_rows


def retire(jobs: Iterable[Job]) -> list[str]:
    """Stop expecting them, and pause their checks. Returns what went wrong."""
    untold: list[str] = []
    for job in jobs:
        job.history.write(partial(_retire_rows, name=job.name))
        # After one failure the monitor is not tried again, or a dead one would cost its timeout for each job.
        if job.settings.monitor and (untold or not tell_monitor(job, "pause")):
            untold.append(job.name)
        elif job.settings.monitor and job.has_tasks:
            NewsSender(job).delete_checks()
    return [f"The monitor could not be told that {name} is retired. Pause or delete its check." for name in untold]


def _retire_rows(db: Connection, name: str) -> None:
    for each in (name, *(row.job for row in job_rows.tasks_of(db, name))):
        job_rows.retire(db, each, time.time())
