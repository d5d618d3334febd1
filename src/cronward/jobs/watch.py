"""One pass of `watch`: alert on what no run is there to notice, and send what waits."""

import time
from collections.abc import Iterator
from functools import partial
from sqlite3 import Connection

from cronward.core.alerts.policy import Event
from cronward.core.errors import CronwardError
from cronward.core.health import NEEDS_ATTENTION
from cronward.core.settings.remembered import Remembered
from cronward.host.files import working_directory
from cronward.host.processes import uptime
from cronward.jobs.catalog import Catalog
from cronward.jobs.job import Job
from cronward.jobs.reporting.alerts import observe
from cronward.jobs.reporting.delivery import deliver
from cronward.jobs.status import Survey, survey
from cronward.records import job_rows, outbox, runs

_TIME_TO_SEND = 120.0


def watch_once(catalog: Catalog) -> Iterator[str]:
    """Yields a line for each thing that needs attention."""
    yield from catalog.config_problems
    watched: dict[str, Job] = {}
    for name in catalog.names:
        try:
            watched[name] = catalog.job(name)
            found = _watch_job(watched[name], catalog)
        except (CronwardError, OSError) as error:  # One job's trouble must not hide another's.
            yield f"{name}: {error}"
        else:
            if found.state in NEEDS_ATTENTION:
                yield f"{name}: {found.state}: {found.reason}"
    for history in catalog.histories:
        if waiting := [name for name in history.read(outbox.waiting_jobs) if name in watched]:
            log = watched[waiting[0]].log
            deliver(history, log, lambda name: catalog.job(name).settings, uptime() + _TIME_TO_SEND)
        yield from (f"{name}: an alert has not been delivered." for name in history.read(outbox.waiting_jobs))
        yield from history.troubles[:1]


def _watch_job(job: Job, catalog: Catalog) -> Survey:
    _keep_up_with_config(job, catalog)
    found = survey(job, end_orphans=True)
    events = _events(job, found)
    if events:
        job.history.write(partial(_observe, job=job, found=found, events=events))
    if found.finding and found.finding.key not in found.records.alerts.keys:
        job.log.error("overdue" if found.finding.kind == "hang" else "missed", found.finding.reason)
    if job.crashes and job.settings.monitor:
        from cronward.jobs.reporting.pings import find_check

        if check := find_check(job, {}):
            check.crashes(uptime() + 10)
    return found


def _keep_up_with_config(job: Job, catalog: Catalog) -> None:
    """A job is expected from when it is first known, or when its schedule changed."""
    known = job.history.read(lambda db: job_rows.find(db, job.name))
    last = Remembered.from_json(known.settings if known else "")
    current = Remembered.of(job.settings, catalog.sources.above, working_directory())
    if not known or (not known.forgotten and current.timing != last.timing):
        job.state.prepare()
        current = current._replace(own=last.own) if known and known.settings else current
        job.history.write(lambda db: job_rows.remember(db, job.name, current, time.time()))


def _events(job: Job, found: Survey) -> list[Event]:
    if found.records.known and found.records.known.forgotten:
        return []
    if found.finding:
        return [found.finding]
    if found.pause:
        return found.pause.events(job.name)
    return [Event("tick")] if found.records.alerts else []


def _observe(db: Connection, job: Job, found: Survey, events: list[Event]) -> None:
    # A run that has started or ended since the survey knows better.
    if runs.newest(db, job.name, runs.RECENT) == found.records.recent:
        for event in events:
            observe(db, job, event, found.about)
