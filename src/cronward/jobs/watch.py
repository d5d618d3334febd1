"""One pass of `watch`: alert on what no run is there to notice, and send what waits."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple, Self

from cronward.core.errors import CronwardError
from cronward.core.health import NEEDS_ATTENTION, TAKEN_BACK, called_and_expected
from cronward.core.run import Event
from cronward.core.settings.options import Settings
from cronward.core.settings.remembered import Remembered
from cronward.host.files import working_directory
from cronward.host.processes import uptime
from cronward.jobs.catalog import Catalog
from cronward.jobs.clock_steps import was_found_by_fast_clock
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.dead_cron import CronEvidence, Sighting, gather_misses
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import maintenance_of
from cronward.jobs.reporting.alerts import observe
from cronward.jobs.reporting.corruption import tell_of_corruption
from cronward.jobs.reporting.delivery import ViaRoot, deliver
from cronward.jobs.reporting.pings import monitor_client
from cronward.jobs.status import JobStatus, status_of
from cronward.notify.channel_marks import mark_of
from cronward.records import job_rows, outbox, runs, waiting_pings
from cronward.records.history import History
from cronward.records.silence_rows import WHOLE_HOST

_TIME_TO_SEND = 120.0
_TIME_FOR_A_USER = 25.0  # under --all-users, where the next user waits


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


def watch_once(
    catalog: Catalog, all_users: Sequence[CronEvidence] = (), via_root: ViaRoot | None = None
) -> Iterator[Concern]:
    yield from map(Concern, catalog.config_problems)
    watched: dict[str, Job] = {}
    sightings = []
    for name in catalog.names:
        try:
            watched[name] = job = catalog.job(name)
            if not job.is_task:
                _keep_up_with_config(job, catalog)
            sightings.append(Sighting(job, status_of(job, record_crashes(job, end_orphans=True))))
        except (CronwardError, OSError) as error:  # One job's trouble must not hide another's.
            yield Concern(str(error), name)
    try:
        spared = gather_misses(sightings, all_users, via_root.mark_of if via_root else mark_of)
    except CronwardError as error:
        spared = set()
        yield Concern(str(error))
    for job, status in sightings:
        try:
            _report(job, status._replace(finding=None) if job.name in spared else status)
        except (CronwardError, OSError) as error:
            yield Concern(str(error), job.name)
        if maintenance_of(job.settings, time.time()):
            continue  # Cron would mail what is printed.
        if status.state in NEEDS_ATTENTION:
            yield Concern(status.reason, job.name, status.state)
        if status.records.ping_problem:
            yield Concern(status.records.ping_problem, job.name)
    for history in catalog.histories:
        yield from _send_what_waits(history, catalog, watched, via_root)
    for job, _ in sightings:  # After the alerts, so that the monitor does not repeat them.
        _ping_crashes(job)


def _send_what_waits(
    history: History, catalog: Catalog, watched: Mapping[str, Job], via_root: ViaRoot | None
) -> Iterator[Concern]:
    def settings_of(name: str) -> Settings:
        return Settings(name, {}) if name == WHOLE_HOST else catalog.job(name).settings

    waiting = history.read(outbox.waiting_jobs)
    senders = [watched.get(name) or catalog.job(name) for name in waiting if name != WHOLE_HOST]
    if WHOLE_HOST in waiting:
        senders += [job for job in watched.values() if job.history is history]
    if senders:
        deadline = uptime() + (_TIME_FOR_A_USER if via_root else _TIME_TO_SEND)
        deliver(history, senders[0].log, settings_of, deadline, via_root=via_root)
    yield from (Concern("an alert has not been delivered.", name) for name in history.read(_undelivered))
    yield from map(Concern, history.troubles[:1])


def _undelivered(db: Connection) -> list[str]:
    """The jobs with an alert that waits, and that no run is sending just now."""
    return [
        job
        for job in outbox.waiting_jobs(db)
        if not all(delivery.is_claimed(time.time()) for delivery in outbox.waiting(db, job))
    ]


def _report(job: Job, status: JobStatus) -> None:
    row, now = status.records.row, time.time()
    tell_of_corruption(job)
    if row and row.expected_since > now:  # A fast clock has left it, and no slot would be missed until then.
        since = called_and_expected(status.records.recent, row.expected_since, now)[1]
        job.history.write(lambda db: job_rows.expect_from(db, job.name, since))
    if events := _events(job, status):
        job.history.write(partial(_observe, job=job, status=status, events=events))
    if status.finding and status.finding.key not in status.records.alerts.keys:
        job.log.error("overdue" if status.finding.kind == "hang" else "missed", status.finding.reason)


def _ping_crashes(job: Job) -> None:
    if job.history.read(lambda db: waiting_pings.of_job(db, job.name)) and (monitor := monitor_client(job, {})):
        monitor.crashes(uptime() + 10)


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
        return status.pause.events(job.name, time.time())
    alerts = status.records.alerts
    is_over = alerts.trouble == "missed" and status.state != "missed"
    if is_over and was_found_by_fast_clock(alerts.troubled_at or 0.0, status.records.recent, time.time()):
        return [Event("withdrawn", TAKEN_BACK)]
    return [Event("tick")] if alerts else []


def _observe(db: Connection, job: Job, status: JobStatus, events: list[Event]) -> None:
    # A run that has started or ended since the job was looked at knows better.
    if runs.newest(db, job.name, runs.RECENT) == status.records.recent and not status.is_by_a_fast_clock(time.time()):
        for event in events:
            observe(db, job, event, status.about)
