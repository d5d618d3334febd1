"""Notices about a monitor or a heartbeat that would not tell anyone of a job's silence."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from sqlite3 import Connection

from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.urls import url_checksum, url_label
from cronward.core.health import blame_step
from cronward.core.routing import hears
from cronward.core.run import Event
from cronward.core.settings.options import Settings
from cronward.core.times import MINUTE, format_duration
from cronward.host.processes import uptime
from cronward.jobs.clock_steps import step_past
from cronward.jobs.job import Job
from cronward.jobs.reporting.alerts import observe_for_all_jobs
from cronward.records import job_rows, ping_rows, runs

_OUTAGE = 15 * MINUTE  # A monitor that is away for less may only be restarting.


def ping_deadline(job: Job, url: str, deadline: float) -> float:
    """If one more failure would send the notice, a server that never answers must leave the time to send it."""
    known = job.history.read(lambda db: ping_rows.troubles(db, job.name)).get(url_checksum(url))
    left = deadline - uptime()
    is_last_chance = known and not known.problem and time.time() + left - known.since >= _OUTAGE
    return deadline - left / 2 if is_last_chance else deadline


def record_ping(job: Job, url: str, receipt: Receipt) -> bool:
    """`url` is the monitor or the heartbeat as the settings give it. True if a notice was posted."""
    checksum, now = url_checksum(url), time.time()
    known = job.history.read(lambda db: ping_rows.troubles(db, job.name)).get(checksum)
    if receipt.arrived and known:
        job.history.write(lambda db: ping_rows.drop_trouble(db, job.name, checksum))
    if receipt.arrived or receipt.fate == "malformed":  # That has a notice of its own.
        return False
    trouble = known._replace(since=min(known.since, now)) if known else ping_rows.PingTrouble(job.name, checksum, now)
    if receipt.fate == "refused" or now - trouble.since >= _OUTAGE:
        problem = _problem(url, receipt, is_monitor=url == job.settings.monitor)
        if receipt.fate != "refused":
            recent = job.history.read(lambda db: runs.newest(db, job.name, runs.RECENT))
            problem += blame_step(step_past(trouble.since + _OUTAGE, recent, now))
        trouble = trouble._replace(problem=problem)

    def record(db: Connection) -> bool:
        ping_rows.store_trouble(db, trouble)
        key = f"pings {checksum}"
        return bool(trouble.problem) and observe_for_all_jobs(db, job, Event("notice", trouble.problem, key), key)

    return job.history.write(record)


def forget_other_urls(job: Job, urls: Sequence[str]) -> None:
    """Drop what is on record about URLs that the job no longer has."""
    for checksum in job.history.read(lambda db: ping_rows.checksums(db, job.name)) - set(map(url_checksum, urls)):
        job.history.write(partial(ping_rows.drop_url, job=job.name, checksum=checksum))


def notice_sharing(job: Job, url: str, urls_of: Callable[[Settings], Sequence[str]]) -> bool:
    """Note that this job reports to the URL. True if another does too, and a notice was posted."""
    checksum = url_checksum(url)
    other = job.history.read(lambda db: ping_rows.last_user(db, checksum))
    if other == job.name:
        return False
    is_shared = is_private = False
    if other and (row := job.history.read(lambda db: job_rows.find(db, other))):
        from cronward.jobs.catalog import current_settings

        theirs = current_settings(row)
        is_shared = ping_rows.may_still_use(row, urls_of(theirs), checksum)
        is_private = not all(hears(table.tags, theirs.tag) for table in job.settings.named_channels)
    what = "heartbeat URL" if url in job.settings.heartbeat else "check at the monitor"
    reason = (
        f"{job.name} and {other} share one {what} ({url_label(url)}), so either one's success hides the other's "
        f"silence. Give each job its own. If {other} is retired: cronward forget {other}"
    )
    # A channel that may not hear of the other job does not learn its name.
    public = f"{job.name} shares its {what} with another job, whose success hides its silence. Its log says which."

    def record(db: Connection) -> bool:
        ping_rows.set_last_user(db, checksum, job.name)
        key = f"shared {checksum}"
        return is_shared and observe_for_all_jobs(db, job, Event("notice", public if is_private else reason, key), key)

    if is_shared:
        job.log.warning("shared_ping_url", reason)
    return job.history.write(record)


def _problem(url: str, receipt: Receipt, *, is_monitor: bool) -> str:
    what = f"{'The monitor' if is_monitor else 'The heartbeat URL'} ({url_label(url)})"
    how = "refuses pings" if receipt.fate == "refused" else f"has taken no ping for {format_duration(_OUTAGE)} or more"
    remedy = (
        " Check the ping key too, then run: cronward test-alert" if is_monitor and receipt.fate == "refused" else ""
    )
    return f"{what} {how}: {receipt.cause}. So it cannot tell whether a job runs.{remedy}"
