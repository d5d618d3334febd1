"""What a job tells its monitor and its heartbeat URLs."""

import contextlib
import os
import time
import zlib
from collections.abc import Mapping
from functools import partial

from cronward.core.alerts import ping
from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.urls import url_label
from cronward.core.errors import CronwardError
from cronward.core.health import WORKER_IS_WELL_AFTER, hang
from cronward.core.run import Ending, Run
from cronward.core.settings.options import Settings
from cronward.core.times import MINUTE, NEVER
from cronward.host.processes import now_for, uptime
from cronward.host.users import host_name, started_by_hand, user_name
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import maintenance_of
from cronward.jobs.reporting.alerts import open_hang
from cronward.jobs.reporting.ping_trouble import forget_other_urls, notice_sharing, ping_deadline, record_ping
from cronward.notify.pings import send_ping
from cronward.records import runs, waiting_pings
from cronward.records.first_host import first_host_name
from cronward.records.state_dir import StateDir

# A variable that lists, by checksum, the checks of the runs that this one is inside.
ENCLOSING_CHECKS = "CRONWARD_CHECKS"


class MonitorClient:
    """Sends one job's pings to its check."""

    def __init__(self, job: Job, url: str) -> None:
        self.posted_notice = False
        self.takes_tasks: bool | None = None  # None until a ping has arrived
        self._job = job
        self._url = url
        self.checksum = f"{zlib.crc32(url.partition('?')[0].encode(errors='replace')):08x}"

    def start(self, run: Run, deadline: float) -> None:
        details = self._details(run)._replace(sign_every=self.sign_every(run))
        self._send("start", ping.start_ping(self._url, run.id, details), deadline)

    def sign_every(self, run: Run) -> float | None:
        """How often a worker sends a sign of life: so often that losing one does no harm."""
        return min(max(self._job.settings.grace / 2, 1.0), MINUTE) if run.overdue_after == NEVER else None

    def sign_of_life(self, run: Run, deadline: float) -> None:
        details = self._details(run)._replace(sign_every=self.sign_every(run))
        self._send("worker's", ping.life_ping(self._url, run.id, details), deadline)

    def end(self, ending: Ending, deadline: float) -> bool:
        run = ending.run
        succeeded = run.outcome == "success"
        event = "stop" if run.cause == "stopped" else None
        if succeeded and self._job.history.read(lambda db: open_hang(db, self._job)):
            event = "overlap"
        details = self._details(run)._replace(
            event=event, duration=run.duration, peak_memory=run.peak_memory, cpu_time=run.cpu_time
        )
        if ending.notice and not self._job.settings.has_channels:
            details = details._replace(notice=ending.notice)
        details = details._replace(told=self._told(deadline))
        request = ping.end_ping(
            self._url,
            run.id,
            details,
            succeeded=succeeded,
            exit_code=run.exit_code,
            reason=ending.reason,
            output=ending.output,
        )
        return self._send("end", request, deadline)

    def skip(self, run: Run, deadline: float) -> None:
        """Tell the monitor that cron still calls the job, and whether the lock's holder is well or hangs."""
        details = self._details(None)._replace(slot=run.slot)
        # The host that ran it speaks for a shared check. A call by hand says nothing about cron.
        if (run.cause == "elsewhere" and details.shared) or started_by_hand():
            return
        running = self._job.history.read(lambda db: runs.running(db, run.job))
        holder = running[0] if running and run.cause == "held" else run
        event, reason = "skip", run.reason
        if overdue := hang(holder, now_for(holder)):
            event, reason = "blocked", overdue.reason
        elif holder.overdue_after == NEVER and now_for(holder) - holder.started_at >= WORKER_IS_WELL_AFTER:
            event = "alive"
        self._send("skip", ping.skip_ping(self._url, event, details, reason), deadline)

    def hang(self, deadline: float) -> None:
        """Name the channels that have heard of a hang from here, before the monitor finds it too."""
        if told := self._told(0, only="hang"):
            self._send("hang", ping.event_ping(self._url, "told", self._details(None)._replace(told=told)), deadline)

    def crashes(self, deadline: float, *, is_last_chance: bool = False) -> None:
        """Send the stored pings of crashed runs. Once a newer run has reported, they would be false alarms."""
        history = self._job.history
        for ending in history.read(lambda db: waiting_pings.of_job(db, self._job.name)):
            if self.end(ending, deadline) or is_last_chance:
                history.write(partial(waiting_pings.drop, run_id=ending.run.id))

    def event(self, event: str, deadline: float, until: float | None = None) -> bool:
        details = self._details(None)._replace(by=os.environ.get("SUDO_USER") or user_name())
        return self._send(event, ping.event_ping(self._url, event, details, until), deadline)

    def _told(self, deadline: float, only: str | None = None) -> str | None:
        if not self._job.settings.has_channels:
            return None
        from cronward.jobs.reporting.shared_channels import told_here, wait_for_alerts

        wait_for_alerts(self._job.history, [self._job.name], deadline)
        return told_here(self._job, self._url, only)

    def _details(self, run: Run | None) -> ping.Details:
        job, settings = self._job, self._job.settings
        details = details_of(settings, settings.monitor or "")
        if not (settings.schedule or settings.jitter or "grace" in settings.given):
            details = details._replace(grace=None)  # It says nothing of its timing, so the monitor's grace stays.
        if not settings.tag and (settings.force or started_by_hand()):
            details = details._replace(tags=None)  # A run by hand seldom repeats the crontab line's options.
        with contextlib.suppress(CronwardError):  # An unknown zone is the very failure that is being reported.
            if timetable := job.timetable():
                details = details._replace(schedule=settings.schedule, tz=timetable.zone_name)
        if run:
            limit = settings.timeout or settings.warn_after or run.overdue_after
            details = details._replace(limit=limit, slot=run.slot)
        return with_maintenance(details, settings)

    def _send(self, what: str, request: ping.PingRequest, deadline: float) -> bool:
        job, monitor = self._job, self._job.settings.monitor or ""
        receipt = send_logged(job, f"{what} ping", request, ping_deadline(job, monitor, deadline))
        self.posted_notice |= record_ping(job, monitor, receipt)
        self.takes_tasks = receipt.takes_tasks if receipt.arrived else self.takes_tasks
        return receipt.arrived


def details_of(settings: Settings, monitor: str) -> ping.Details:
    """What a job's settings tell its check, but for its schedule and its time limit."""
    return ping.Details(
        grace=settings.grace + settings.jitter,
        host=host_name(),
        job=settings.job,
        user=user_name(),
        tags=settings.tag,
        shared=bool(settings.shared_key) and "{host}" not in monitor,
        options={name: value for name, value in settings.given.items() if name in ping.MONITOR_OPTIONS},
    )


def with_maintenance(details: ping.Details, settings: Settings) -> ping.Details:
    """One host's window must not quiet a check that other hosts share."""
    now = time.time()
    opening = None if details.shared else maintenance_of(settings, now)
    return details._replace(maintenance=opening.until - now) if opening else details


def check_url_of(settings: Settings, state: StateDir) -> str:
    """Raises CronwardError if the monitor's URL is malformed."""
    monitor, host = settings.monitor or "", first_host_name(state)
    return ping.check_url(monitor, host=host, user=user_name(), job=settings.job, lock_key=settings.shared_key)


def monitor_client(job: Job, environment: Mapping[str, str]) -> MonitorClient | None:
    settings = job.settings
    if not settings.monitor:
        return None
    try:
        url = check_url_of(settings, job.state)
    except CronwardError as error:
        job.log.trouble("bad_url", f"{error} No ping is sent.")
        return None
    client = MonitorClient(job, url)
    # A job inherits CRONWARD_MONITOR from the job that starts it, but its success is not that job's.
    return None if client.checksum in environment.get(ENCLOSING_CHECKS, "").split() else client


def tell_monitor(job: Job, event: str, until: float | None = None) -> bool:
    """Tell the monitor that the job was paused or resumed. False if there is one, and it could not be told."""
    client = monitor_client(job, {})
    return not client or client.event(event, uptime() + 10, until)


def send_heartbeat(job: Job, url: str, deadline: float) -> bool:
    """True if a notice was posted about it."""
    receipt = send_logged(job, "heartbeat", ping.heartbeat_ping(url), ping_deadline(job, url, deadline))
    return record_ping(job, url, receipt)


def review_urls(job: Job, *, pings_monitor: bool) -> bool:
    """Put the run's URLs on record. True if another job has one of them too, and a notice was posted."""
    urls = _own_urls(job.state, job.settings) if pings_monitor else job.settings.heartbeat
    forget_other_urls(job, [*urls, job.settings.monitor or ""])
    posted = [notice_sharing(job, url, partial(_own_urls, job.state)) for url in urls]
    return any(posted)


def _own_urls(state: StateDir, settings: Settings) -> list[str]:
    """Those that no other job should report to. Jobs that share a lock key are meant to share a check."""
    urls = list(settings.heartbeat)
    if settings.monitor and not settings.shared_key:
        with contextlib.suppress(CronwardError):
            urls.append(check_url_of(settings, state))
    return urls


def send_logged(job: Job, what: str, request: ping.PingRequest, deadline: float) -> Receipt:
    receipt = send_ping(request, max(deadline - uptime(), 0.1))
    if not receipt.arrived:
        job.log.warning("ping_failed", f"Could not send the {what} to {url_label(request.url)}: {receipt.cause}.")
    return receipt
