"""`cronward.lock`."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

from cronward.api.keywords import LockKeywords
from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.output.masking import Masker
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.values import job_name
from cronward.host.config_files import Sources
from cronward.host.processes import now_for, uptime
from cronward.jobs.enclosing_run import is_inside_run_of
from cronward.jobs.job import Job
from cronward.jobs.job_lock import JobLock
from cronward.locks.file import FileLock
from cronward.locks.protocol import Refusal
from cronward.records.state_dir import StateDir

if TYPE_CHECKING:
    from cronward.locks.lease import Lease


class Busy(Exception):
    """Another holds the lock. Not a CronwardError, which means that cronward could not tell."""


@contextlib.contextmanager
def lock(name: str, **options: Unpack[LockKeywords]) -> Iterator[int | None]:
    """Hold the lock of the job `name` in this process. Nothing is recorded, and nobody is alerted.

    Raises Busy if it is held, and CronwardError if it cannot be taken. Inside a run of the same name it joins that
    run. Under a shared lock it yields the fence, and if the lease cannot be kept this process gets SIGTERM, and
    SIGKILL before the lease can pass to another host.
    """
    if is_inside_run_of(job_name(name)):
        fence = os.environ.get("CRONWARD_FENCE") if os.environ.get("CRONWARD_JOB") == name else None
        yield int(fence) if fence else None
        return
    settings = _settings(name, options)
    job = Job.open(settings, StateDir(settings.state_dir), Masker(os.environ, urls=settings.urls))
    job.state.prepare(name)
    local, owner = JobLock(job), os.getpid()
    try:
        with contextlib.closing(job.history):
            holder = local.take(settings.lock_file)
        if isinstance(holder, FileLock):
            raise Busy(f"{holder.path} is held by {holder.describe_holder()}.")
        if holder:
            raise Busy(f"{name} is held by {holder.describe(now_for(holder))}.")
        with _shared(settings) if settings.shared_key else contextlib.nullcontext() as shared_fence:
            yield shared_fence
    finally:
        if os.getpid() == owner:  # A forked child that leaves the block must not unlock for its parent.
            local.release()


def _settings(name: str, options: LockKeywords) -> Settings:
    for keyword in options.keys() - LockKeywords.__annotations__.keys():
        raise CronwardError(
            f"cronward.lock has no keyword {keyword}.{did_you_mean(keyword, LockKeywords.__annotations__)}"
        )
    settings, problems = Sources(table_layer(options, f'in cronward.lock("{name}")'), os.environ).resolve(name)
    if problems:
        raise CronwardError(problems[0])
    return settings


@contextlib.contextmanager
def _shared(settings: Settings) -> Iterator[int]:
    from cronward.jobs.job_lease import Holder, take_job_lease

    lease = take_job_lease(settings, Holder.here(settings, is_supervised=False), None)
    if isinstance(lease, Refusal):
        raise Busy(lease.explain())
    over, news, owner = threading.Event(), threading.Event(), os.getpid()
    lease.keep(news.set)
    threading.Thread(target=_enforce, args=(lease, settings.kill_after, over, news), daemon=True).start()
    try:
        yield lease.fence
    finally:
        if os.getpid() == owner:
            over.set()
            news.set()
            lease.release(succeeded=False)
    if lease.lost and os.getpid() == owner:
        raise CronwardError(f"{lease.lost} The block finished, but may not have run alone.")


def _enforce(lease: "Lease", kill_after: float, over: threading.Event, news: threading.Event) -> None:
    """No supervisor can stop this process, so it stops itself."""
    while not (over.is_set() or lease.lost) and (left := lease.stop_times(kill_after).term - uptime()) > 0:
        news.wait(min(left, 1))
    if over.is_set():
        return
    with contextlib.suppress(OSError):
        cause = lease.lost or f"The shared lock could not be renewed. {lease.trouble or ''}"
        os.write(2, f"cronward: {cause} Ending this process.\n".encode())
    os.kill(os.getpid(), signal.SIGTERM)
    if not over.wait(0 if lease.lost else lease.stop_times(kill_after).kill - uptime()):
        os.kill(os.getpid(), signal.SIGKILL)
