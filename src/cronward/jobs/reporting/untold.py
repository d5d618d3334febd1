"""Failures that nobody heard of, since their jobs had no channel. Their next runs may be a month away."""

import contextlib
import os
from functools import cache, partial
from sqlite3 import Connection

from cronward.core.errors import CronwardError
from cronward.core.run import Event
from cronward.host.config_files import load_configs
from cronward.jobs.catalog import current_settings
from cronward.jobs.job import Job
from cronward.jobs.reporting.alerts import observe
from cronward.records import job_rows
from cronward.records.marks import read_pause


def tell_untold(job: Job) -> None:
    """Post the alerts of the jobs in this one's history whose config has given them a channel since they failed."""
    load, edited_at = cache(load_configs), 0.0
    for config in load(job.settings.config):
        with contextlib.suppress(OSError):
            edited_at = max(edited_at, os.stat(config.path).st_ctime)
    reachable = []
    for row in job.history.read(job_rows.with_untold_failure):
        with contextlib.suppress(CronwardError):  # That job's own run reports what is wrong with it.
            if row.changed_at < edited_at and (settings := current_settings(row, load)).has_channels:
                owner = row.job.partition("/")[0]
                if not (read_pause(job.state, row.job) or read_pause(job.state, owner)):
                    reachable.append(job._replace(settings=settings))
    if reachable:
        job.history.write(partial(_tick, jobs=reachable))


def _tick(db: Connection, jobs: list[Job]) -> None:
    for job in jobs:
        observe(db, job, Event("tick"))
