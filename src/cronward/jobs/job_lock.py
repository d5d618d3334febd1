"""A job's lock on this machine. `run`, `cronward.lock` and `forget` all take it here, so they agree on who has it."""

from cronward.core.run import Run
from cronward.jobs.job import Job
from cronward.locks.file import FileLock
from cronward.records import runs


class JobLock:
    def __init__(self, job: Job, *, is_for_run: bool = False) -> None:
        self.files: list[FileLock] = []  # those that are held
        self._job = job
        self._is_for_run = is_for_run

    def take(self, lock_file: str | None) -> Run | FileLock | None:
        """Lock the job's name, and `lock_file`. Returns what is in the way: a run, or a file that another holds.

        Raises CronwardError if that cannot be told. Call `release` whatever the result.
        """
        job = self._job
        if not job.state.problem and (busy := self._take(FileLock(job.state.lock(job.name), 0o600))):
            return busy
        if self.files and self._is_for_run:
            self.files[0].stamp()
        # A job can unlock or delete the file that it inherits, so a free lock does not prove that no run is alive.
        if job.history.read(lambda db: runs.running(db, job.name)):
            from cronward.jobs.open_runs import find_open_runs

            if alive := find_open_runs(job).alive:
                return alive[0]
        if lock_file and not any(held.is_on(lock_file) for held in self.files):
            return self._take(FileLock(lock_file))
        return None

    def release(self) -> None:
        while self.files:
            self.files.pop().release()

    def _take(self, file: FileLock) -> FileLock | None:
        if not file.take():
            return file
        self.files.append(file)
        return None
