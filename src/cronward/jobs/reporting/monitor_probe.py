"""Asks a monitor whether it would take a job's pings, without reporting a run."""

from collections.abc import Iterable

from cronward.core.alerts import ping
from cronward.core.alerts.receipt import Receipt
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.jobs.job import Job
from cronward.jobs.reporting.pings import check_url_of
from cronward.notify.pings import send_ping
from cronward.records import runs
from cronward.records.state_dir import StateDir

_UNKNOWN_KEY = "Copy the ping URL from the monitor's dashboard"
_NEEDS_A_JOB = "If the key is right, name a job, which Healthchecks needs to confirm it: cronward test-alert NAME"


def one_for_each_monitor(jobs: Iterable[Settings]) -> list[Settings]:
    """The first of the jobs that use each monitor URL."""
    first: dict[str | None, Settings] = {}
    for settings in jobs:
        first.setdefault(settings.monitor, settings)
    return [settings for monitor, settings in first.items() if monitor]


def has_run(job: Job) -> bool:
    return bool(job.history.read(lambda db: runs.newest(db, job.name, 1)))


def probe_monitor(settings: Settings, state: StateDir, timeout: float, *, may_create: bool) -> Receipt:
    """With `may_create`, the job runs here, so its check is no stray one if the probe has to make it."""
    try:
        check = check_url_of(settings, state)
    except CronwardError as error:
        return Receipt("malformed", str(error).removesuffix("."))
    receipt = send_ping(ping.probe_ping(check, create=False), timeout)
    if receipt.fate == "refused" and receipt.takes_tasks:  # Only our own monitor says that, and its answer is final.
        return receipt._replace(cause=f"{receipt.cause}. {_UNKNOWN_KEY}")
    creating = ping.probe_ping(check, create=True)
    # Healthchecks gives one answer for a wrong key and for a check that its first ping has yet to make.
    if receipt.fate != "refused" or creating == ping.probe_ping(check, create=False):
        return receipt
    return send_ping(creating, timeout) if may_create else receipt._replace(cause=f"{receipt.cause}. {_NEEDS_A_JOB}")
