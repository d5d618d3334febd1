"""Finds all of a run's processes, and ends them."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence

from cronward.core.run import Run
from cronward.host.processes import Process, all_processes, end_processes, hidden_children, uptime, with_descendants
from cronward.jobs.job import Job
from cronward.runner.run_locks import RunLocks

_NO_SUBREAPER = (
    "This system refuses PR_SET_CHILD_SUBREAPER, as some sandboxes do. Jobs run as usual, with one weakness: a process"
    " that leaves its job's session and also drops CRONWARD_RUN_ID is not found, so no timeout or stop ends it."
)


class JobTree:
    """The processes below `parent`, which is the supervisor or, once that has died, the guard."""

    def __init__(self, run: Run, parent: int, *, adopts_orphans: bool, not_before: int = 0) -> None:
        self._parent = parent
        self._not_before = not_before
        self._leader = int(run.leader.partition(":")[0] or 0)
        self._find_orphans: Callable[[], list[Process]] = list
        if not adopts_orphans:
            from cronward.jobs.open_runs import Orphans

            self._find_orphans = Orphans(run).find

    def find(self) -> list[Process]:
        processes = all_processes()
        children = [each for each in processes if each.parent == self._parent and each.started >= self._not_before]
        found = with_descendants([*children, *self._find_orphans()], processes)
        hidden = hidden_children([self._parent, *(each.pid for each in found)])
        # Not every kernel lists children, but a parent can always ask after its own.
        if self._leader and self._parent == os.getpid() and (leader := Process.hidden(self._leader, self._parent)):
            hidden.append(leader)
        # What shares this process's session was started by the program that uses the Python API.
        return with_descendants([*found, *(each for each in hidden if each.session != os.getsid(0))], processes)


def say_once_that_orphans_escape(job: Job) -> None:
    with contextlib.suppress(OSError):
        os.close(os.open(f"{job.state.path}/no-subreaper", os.O_CREAT | os.O_EXCL, 0o600))
        job.log.error("no_subreaper", _NO_SUBREAPER)


def warning_before_end(processes: list[Process], killed: Sequence[str] = ()) -> str:
    """What to say of remote clients among these. An upgrade in place must not keep the job from being ended."""
    try:
        from cronward.host.remote_clients import warning_for
    except ImportError:
        return ""
    return warning_for(processes, killed)


def end_tree(job: Job, find: Callable[[], list[Process]], locks: RunLocks, kill_after: float) -> None:
    """Returns only when none is left: while one lives, the lock must stay held."""
    kill_at = uptime() + kill_after
    if survivors := end_processes(find, lambda: min(kill_at, locks.kill_by())):
        job.log.error(
            "unkillable",
            f"Cannot end {survivors[0]}: it runs as another user, as under sudo, or is stuck in the kernel."
            " The lock stays held until it is gone.",
        )
        while end_processes(find, lambda: 0):
            time.sleep(5)
