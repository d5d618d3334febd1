"""Ends all of a run's processes."""

import time
from collections.abc import Callable

from cronward.host.processes import Process, end_processes, uptime
from cronward.jobs.job import Job
from cronward.runner.run_locks import RunLocks


def end_tree(job: Job, find: Callable[[], list[Process]], locks: RunLocks) -> None:
    """Returns only when none is left: while one lives, the lock must stay held."""
    kill_at = uptime() + job.settings.kill_after
    if survivors := end_processes(find, lambda: min(kill_at, locks.kill_by())):
        job.log.error(
            "unkillable",
            f"Cannot end {survivors[0]}: it runs as another user, as under sudo, or is stuck in the kernel."
            " The lock stays held until it is gone.",
        )
        while end_processes(find, lambda: 0):
            time.sleep(5)
