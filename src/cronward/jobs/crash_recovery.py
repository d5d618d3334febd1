"""Decides about runs that are on record as running: alive, dead, or beyond this process's sight."""

import os

from cronward.core.errors import CronwardError
from cronward.core.run import Run, Verdict
from cronward.host.processes import Process, all_processes, end_processes, realm, uptime, with_descendants
from cronward.host.users import host_name
from cronward.jobs.job import Job
from cronward.jobs.record_end import finish
from cronward.locks.file import FileLock
from cronward.records import runs
from cronward.records.live_output import read_live

_KILLED = "cronward was killed, as by kill -9 or for lack of memory, before it could record the end."


def settle(job: Job, *, end_orphans: bool) -> tuple[list[Run], list[Run]]:
    """Record the dead as crashed. Returns those that are alive, and those that only their lock can tell about."""
    alive: list[Run] = []
    unknown: list[Run] = []
    for run in job.history.read(lambda db: runs.on_shelf(db, job.name, "running")):
        if run.realm == realm():
            if not is_orphaned(run) or not _bury(job, run, end_orphans):
                alive.append(run)
        elif run.host == host_name() and run.realm.split()[0] != realm().split()[0]:
            record_crash(job, run, "The machine was restarted during the run.")
        elif _private_lock_is_free(job, run):
            record_crash(job, run, "cronward died with its machine or container.")
        else:
            unknown.append(run)
    return alive, unknown


def is_orphaned(run: Run) -> bool:
    """Whether both of its cronward processes are known to be dead."""
    return run.realm == realm() and not (Process.named(run.supervisor) or Process.named(run.guard))


def record_crash(job: Job, run: Run, reason: str) -> None:
    verdict = Verdict("crashed", None, f"Run {run.short_id} crashed. {reason}")
    if ending := finish(job, run, verdict, read_live(job.state, job.name, run.id), duration=None):
        job.crashes.append(ending)


def _bury(job: Job, run: Run, end_orphans: bool) -> bool:
    """False if something of the run lives on."""
    # It may have ended well since it was read, and then its leftovers are not ours to end.
    if job.history.read(lambda db: runs.has_ended(db, run)):
        return True
    orphans = _Orphans(run)
    if not orphans.find():
        record_crash(job, run, _KILLED)
        return True
    kill_at = uptime() + job.settings.kill_after
    if not end_orphans or end_processes(orphans.find, lambda: kill_at):
        return False
    record_crash(job, run, f"{_KILLED} The job was still running, unsupervised, and has been ended.")
    return True


class _Orphans:
    """What is left of a run whose cronward is dead. A job can shed any one of its marks, but hardly all."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._seen = {run.leader}
        self._born = int(run.supervisor.partition(":")[2] or 0)

    def find(self) -> list[Process]:
        processes = [p for p in all_processes() if p.started >= self._born and p.pid != os.getpid()]
        marked = [p for p in processes if p.identity in self._seen or p.carries(f"CRONWARD_RUN_ID={self._run.id}")]
        sessions = {process.session for process in marked} | self._leaders_session(processes)
        found = with_descendants((process for process in processes if process.session in sessions), processes)
        self._seen.update(process.identity for process in found)
        return found

    def _leaders_session(self, processes: list[Process]) -> set[int]:
        """Its number may have been reused since, so it counts only if a member holds the run's lock."""
        session, lock = int(self._run.leader.partition(":")[0] or 0), os.path.realpath(self._run.lock)
        held = any(p.session == session and p.locks(lock, f"{lock} (deleted)") for p in processes)
        return {session} if held else set()


def _private_lock_is_free(job: Job, run: Run) -> bool:
    lock = FileLock(job.state.run_file(job.name, run.id, "lock"), 0o600)
    try:
        return os.path.exists(lock.path) and lock.take()
    except CronwardError:
        return False
    finally:
        lock.release()
