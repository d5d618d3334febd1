"""Tells whether this process is part of a run of some job.

It looks at the process's ancestors, since a daemon that a finished run left behind still has CRONWARD_JOB.
"""

import contextlib
import os

from cronward.host.libc import open_memory_file
from cronward.host.processes import ancestors


def mark_as_supervisor(job: str) -> None:
    """The mark is the name of a file in memory, which /proc shows for as long as this process lives."""
    with contextlib.suppress(OSError):
        open_memory_file(_mark(job))


def is_inside_run_of(job: str) -> bool:
    target = f"/memfd:{_mark(job)} (deleted)"
    return any(path == target for process in ancestors() for _, path in process.files())


def _mark(job: str) -> str:
    return f"cronward supervises {job} for {os.geteuid()}"
