"""One pass of `watch`: alert on what no run is there to notice, and send what waits."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple, Self

from cronward.core.alerts.policy import Event
from cronward.core.errors import CronwardError
from cronward.core.health import NEEDS_ATTENTION
from cronward.core.settings.remembered import Remembered
from cronward.host.files import working_directory
from cronward.host.processes import uptime
from cronward.jobs.catalog import Catalog
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.job import Job
from cronward.jobs.other_users import for_other_users
from cronward.jobs.reporting.addressing import maintenance_of
from cronward.jobs.reporting.alerts import observe
from cronward.jobs.reporting.delivery import deliver
from cronward.jobs.reporting.pings import monitor_client
from cronward.jobs.status import JobStatus, status_of
from cronward.records import job_rows, outbox, runs, waiting_pings

_TIME_TO_SEND = 120.0


class Concern(NamedTuple):
    """Something that needs attention."""

    text: str
    job: str = ""
    state: str = ""  # With one, the text has details that change from one pass to the next.
    user: str = ""  # if the job is another user's

    @property
    def subject(self) -> Self:
        """The same for as long as the same thing is wrong."""
        return self._replace(text="") if self.state else self

    def __str__(self) -> str:
        return f"{self.user and f'{self.user}/'}{': '.join(filter(None, (self.job, self.state, self.text)))}"


def watch_other_users(complain: Callable[[str], None]) -> Iterator[Concern]:
    for user, concerns in for_other_users(lambda theirs: list(watch_once(theirs)), Concern, complain).items():
        for concern in [Concern("could not be watched.", "*")] if concerns is None else concerns:
            yield concern._replace(user=user)


def watch_once(catalog: Catalog) -> Iterator[Concern]:
    yield from map(Concern, catalog.config_problems)
    watched: dict[str, Job] = {}
    for name in catalog.names:
        try:
            watched[name] = catalog.job(name)
            status = _watch_job(watched[name], catalog)
        except (CronwardError, OSError) as error:  # One job's trouble must not hide another's.
            yield Concern(str(error), name)
        else:
            if maintenance_of(watched[name].settings, time.time()):
                continue  # Cron would mail what is printed.
            if status.state in NEEDS_ATTENTION:
                yield Concern(status.reason, name, status.state)
            if status.records.ping_problem:
                yield Concern(status.records.ping_problem, name)
    for history in catalog.histories:
        if waiting := [name for name in history.read(outbox.waiting_jobs) if name in watched]:
            log = watched[waiting[0]].log
            deliver(history, log, lambda name: catalog.job(name).settings, uptime() + _TIME_TO_SEND)
        yield from (Concern("an alert has not been delivered.", name) for name in history.read(outbox.waiting_jobs))
        yield from map(Concern, history.troubles[:1])


def _watch_job(job: Job, catalog: Catalog) -> JobStatus:
    if not job.is_task:
        _keep_up_with_config(job, catalog)
    status = status_of(job, record_crashes(job, end_orphans=True))
    events = _events(job, status)
    if events:
        job.history.write(partial(_observe, job=job, status=status, events=events))
    if status.finding and status.finding.key not in status.records.alerts.keys:
        job.log.error("overdue" if status.finding.kind == "hang" else "missed", status.finding.reason)
    if job.history.read(lambda db: waiting_pings.of_job(db, job.name)) and (monitor := monitor_client(job, {})):
        monitor.crashes(uptime() + 10)
    return status


def _keep_up_with_config(job: Job, catalog: Catalog) -> None:
    """A job is expected from when it is first seen, or when its schedule changed."""
    row = job.history.read(lambda db: job_rows.find(db, job.name))
    last = Remembered.from_json(row.settings if row else "")
    current = Remembered.of(job.settings, catalog.sources.above, working_directory())
    if not row or (not row.forgotten and current.timing != last.timing):
        job.state.prepare()
        current = current._replace(own=last.own) if row and row.settings else current
        job.history.write(lambda db: job_rows.remember(db, job.name, current, time.time()))


def _events(job: Job, status: JobStatus) -> list[Event]:
    if status.records.row and status.records.row.forgotten:
        return []
    if status.finding:
        return [status.finding]
    if status.pause:
        return status.pause.events(job.name)
    return [Event("tick")] if status.records.alerts else []


def _observe(db: Connection, job: Job, status: JobStatus, events: list[Event]) -> None:
    # A run that has started or ended since the job was looked at knows better.
    if runs.newest(db, job.name, runs.RECENT) == status.records.recent:
        for event in events:
            observe(db, job, event, status.about)
