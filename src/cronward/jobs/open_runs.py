"""Looks at the runs that are on record as running: alive, crashed, or out of this process's sight. Changes nothing."""

import fcntl
import os
from typing import NamedTuple

from cronward.core.run import Run
from cronward.host.processes import Process, all_processes, is_this_boot, pid_scope, with_descendants
from cronward.host.users import host_name
from cronward.jobs.job import Job
from cronward.locks.file import FileLock
from cronward.records import runs

KILLED = "cronward was killed, as by kill -9 or for lack of memory, before it could record the end."


class OpenRuns(NamedTuple):
    """Each list is newest first."""

    alive: list[Run]
    orphaned: list[Run]  # those of `alive` whose job goes on although both of its cronward processes are dead
    out_of_sight: list[Run]  # in another container or on another machine, so that only their lock can tell
    crashed: list[tuple[Run, str]]  # each with how it is known


def find_open_runs(job: Job) -> OpenRuns:
    found = OpenRuns([], [], [], [])
    for run in job.history.read(lambda db: runs.running(db, job.name)):
        if run.pid_scope == pid_scope():
            _add_run_in_sight(found, job, run)
        elif run.host == host_name() and not is_this_boot(run) and not _has_its_lock(job, run):
            found.crashed.append((run, "The machine was restarted during the run."))
        elif _private_lock_is_free(job, run):
            found.crashed.append((run, "cronward died with its machine or container."))
        else:
            found.out_of_sight.append(run)
    return found


def _add_run_in_sight(found: OpenRuns, job: Job, run: Run) -> None:
    if Process.named(run.supervisor) or Process.named(run.guard):
        found.alive.append(run)
    elif job.history.read(lambda db: runs.has_ended(db, run)):
        return  # It ended well since it was read, so what it left behind are no orphans.
    elif job.is_task:
        from cronward.jobs.tasks.commands import lives_on

        if lives_on(job, run):
            found.alive.append(run)
        else:
            found.crashed.append((run, KILLED))
    elif (orphans := Orphans(run)).find() or orphans.are_hidden():
        found.alive.append(run)
        found.orphaned.append(run)
    else:
        found.crashed.append((run, KILLED))


class Orphans:
    """The processes of a run whose cronward is dead, found by pid, variable and session: a job may shed any one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._seen = {run.leader}
        self._leader_pid = int(run.leader.partition(":")[0] or 0)
        self._born = int(run.supervisor.partition(":")[2] or 0)

    def find(self) -> list[Process]:
        processes = [p for p in all_processes() if p.started >= self._born and p.pid != os.getpid()]
        marked = [p for p in processes if p.identity in self._seen or p.carries(f"CRONWARD_RUN_ID={self._run.id}")]
        sessions = {process.session for process in marked} | self._leaders_session(processes)
        found = with_descendants((process for process in processes if process.session in sessions), processes)
        self._seen.update(process.identity for process in found)
        return found

    def are_hidden(self) -> bool:
        """Whether the job's process group lives although /proc shows none of it, as with hidepid and a setuid job.

        Such a group is waited for and never signalled, since nothing proves that its number was not reused.
        """
        group = self._leader_pid
        if not group or not _group_exists(group):
            return False
        listed = (Process.find(name, even_dead=True) for name in os.listdir("/proc") if name.isdigit())
        return not any(each and _group_of(each) == group for each in listed) and _group_exists(group)

    def _leaders_session(self, processes: list[Process]) -> set[int]:
        """The session's number may have been reused since, so it counts only if a member holds the run's lock."""
        session, lock = self._leader_pid, os.path.realpath(self._run.lock)
        held = any(p.session == session and p.locks(lock, f"{lock} (deleted)") for p in processes)
        return {session} if held else set()


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _group_of(process: Process) -> int | None:
    try:
        return os.getpgid(process.pid)
    except OSError:
        return None


def _has_its_lock(job: Job, run: Run) -> bool:
    """Another boot may be another machine of the same name. A task has its dispatcher's lock."""
    if os.path.exists(private := job.state.run_file(job.name, run.id, "lock")):
        return _is_held(private)
    lock = FileLock(job.state.lock(job.name.partition("/")[0]))
    return _is_held(lock.path) and lock.stamped_at() <= run.started_at  # Or a later run has taken it.


def _private_lock_is_free(job: Job, run: Run) -> bool:
    private = job.state.run_file(job.name, run.id, "lock")
    return os.path.exists(private) and not _is_held(private)


def _is_held(path: str) -> bool:
    """True also if that cannot be told. The lock is taken shared, so that two who look do not mislead each other."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
