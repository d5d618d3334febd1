"""The locks of one run: the job's lock on this machine, and the lease that hosts share."""

import contextlib
import time
from typing import TYPE_CHECKING

from cronward.core.errors import CronwardError
from cronward.core.run import Run, Verdict
from cronward.core.times import NEVER
from cronward.host.processes import uptime
from cronward.jobs.job import Job
from cronward.jobs.job_lock import JobLock
from cronward.locks.file import FileLock
from cronward.records import runs
from cronward.runner.skips import NotRun, behind_foreign_holder, behind_run

if TYPE_CHECKING:
    from cronward.runner.shared_lock import SharedLock

_TIME_TO_LOOK = 0.1  # Whoever else finds the same crash holds the lock for a moment, to see that it is free.
_TIME_TO_RECORD = 0.5  # A run that has just taken the lock is on record within this time, as a rule.


class RunLocks:
    def __init__(self, job: Job) -> None:
        self.local = JobLock(job, is_for_run=True)
        self.shared: SharedLock | None = None
        self._job = job

    def take_local(self, run: Run) -> None:
        """Raises NotRun if another has the job, and CronwardError if that cannot be told."""
        job, out_of_sight, patience = self._job, [], 0.0
        if job.history.read(lambda db: runs.running(db, job.name)):
            from cronward.jobs.crash_recovery import record_crash, record_crashes

            found = record_crashes(job, end_orphans=True)
            out_of_sight, patience = found.out_of_sight, _TIME_TO_LOOK if found.crashed else 0.0
        if job.settings.no_lock:
            self._take_private(run)
        elif holder := self._take_named(patience):
            raise self._skip_behind(holder, run)
        for lost in out_of_sight:
            if any(file.path == lost.lock == job.state.lock(job.name) for file in self.local.files):
                record_crash(job, lost, "cronward died with its machine or container: its lock was found free.")

    def take_shared(self, run: Run) -> None:
        if self._job.settings.shared_key:
            from cronward.runner.shared_lock import SharedLock

            self.shared = SharedLock(self._job, run)

    def lost(self) -> Verdict | None:
        return self.shared.lost() if self.shared else None

    def next_check(self) -> float:
        return self.shared.next_check() if self.shared else NEVER

    def kill_by(self) -> float:
        return self.shared.kill_by() if self.shared else NEVER

    def give_up_if_late(self) -> bool:
        """True if the job must be killed now, since its lease is about to pass on."""
        return bool(self.shared and self.shared.give_up_if_late())

    def release_shared(self, verdict: Verdict) -> Verdict:
        """Call this before the end is recorded, since a lease that turns out to be gone changes the verdict."""
        shared, self.shared = self.shared, None
        return shared.release(verdict) if shared else verdict

    def _take_named(self, patience: float) -> Run | FileLock | None:
        if (holder := self.local.take(self._job.settings.lock_file)) and patience:
            self.local.release()
            time.sleep(patience)
            return self._take_named(0.0)
        return holder

    def _skip_behind(self, holder: Run | FileLock, run: Run) -> NotRun:
        job = self._job
        if isinstance(holder, Run):
            return behind_run(job, run, holder)
        give_up_at = uptime() + (_TIME_TO_RECORD if holder.path == job.state.lock(job.name) else 0)
        while uptime() < give_up_at:
            if running := job.history.read(lambda db: runs.running(db, job.name)):
                return behind_run(job, run, running[0])
            time.sleep(0.05)
        return behind_foreign_holder(job, run, holder)

    def _take_private(self, run: Run) -> None:
        """This lock excludes nothing, but tells a later run in another container whether this one still lives."""
        lock = FileLock(self._job.state.run_file(run.job, run.id, "lock"), 0o600)
        with contextlib.suppress(CronwardError):
            lock.take(is_new=True)
            self.local.files.append(lock)
