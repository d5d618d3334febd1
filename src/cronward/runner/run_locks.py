"""The locks of one run: by its name, on `--lock-file`, and the lease that hosts share."""

import time
from typing import TYPE_CHECKING

from cronward.core.errors import CronwardError
from cronward.core.run import Run, Verdict
from cronward.core.times import NEVER
from cronward.host.processes import uptime
from cronward.jobs.crash_recovery import record_crash, settle
from cronward.jobs.job import Job
from cronward.locks.file import FileLock
from cronward.records import runs
from cronward.runner.skips import behind_foreign_holder, behind_run

if TYPE_CHECKING:
    from cronward.runner.shared_lock import SharedLock

_TIME_TO_RECORD = 0.5  # A run that has just taken the lock is on record within this time, as a rule.


class Locks:
    def __init__(self, job: Job) -> None:
        self.shared: SharedLock | None = None
        self.files: list[FileLock] = []
        self._job = job

    def take_local(self, run: Run) -> None:
        """Raises NotRun if another has the job, and CronwardError if that cannot be told."""
        job = self._job
        alive, unknown = settle(job, end_orphans=True)
        if job.settings.no_lock:
            self._take_private(run)
            return
        # The history backs the lock, which a job can undo by deleting or unlocking it.
        if alive:
            raise behind_run(job, run, alive[0])
        if not job.state.problem:
            self._take(FileLock(job.state.lock(job.name), 0o600), run, by_name=True)
        for lost in unknown:
            if lost.lock == job.state.lock(job.name):
                record_crash(job, lost, "cronward died with its machine or container: its lock was found free.")
        if job.settings.lock_file and not any(lock.is_on(job.settings.lock_file) for lock in self.files):
            self._take(FileLock(job.settings.lock_file), run, by_name=False)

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

    def release_shared(self, verdict: Verdict) -> Verdict:
        """Before the end is recorded, since a lease that turns out to be gone changes the verdict."""
        shared, self.shared = self.shared, None
        return shared.release(verdict) if shared else verdict

    def release_local(self) -> None:
        while self.files:
            self.files.pop().release()

    def _take(self, lock: FileLock, run: Run, *, by_name: bool) -> None:
        if lock.take():
            self.files.append(lock)
            return
        give_up_at = uptime() + (_TIME_TO_RECORD if by_name else 0)
        while uptime() < give_up_at:
            if holders := self._job.history.read(lambda db: runs.on_shelf(db, run.job, "running", 1)):
                raise behind_run(self._job, run, holders[0])
            time.sleep(0.05)
        raise behind_foreign_holder(self._job, run, lock)

    def _take_private(self, run: Run) -> None:
        """It excludes nothing, but tells a later run in another container whether this one still lives."""
        lock = FileLock(self._job.state.run_file(run.job, run.id, "lock"), 0o600)
        try:
            lock.take(is_new=True)
        except CronwardError:
            return
        self.files.append(lock)
