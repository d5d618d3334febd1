"""Gives a run a stream that has room, and frees the memory that streams took once nothing writes to them."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from cronward.jobs.job import Job
from cronward.records.task_board import BoardFile
from cronward.records.task_stream import TaskStream

_PATIENCE = 5.0


@contextlib.contextmanager
def stream_for_run(job: Job) -> Iterator[str]:
    """Its path. No trouble here stops the job, which then gets the usual one."""
    path = job.state.task_stream(job.name)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(free_streams, job)
        with contextlib.suppress(OSError), BoardFile(job.state, job.name).change(_PATIENCE) as board:
            with contextlib.suppress(OSError):
                cleanup.enter_context(_lock_of_writers(job, fcntl.LOCK_SH))
            # The usual stream's file would make a dispatcher of a job that has never reported a task.
            path = TaskStream(job.state, job.name, board.offsets).choose(only_spare=not job.has_tasks)
        yield path


def free_streams(job: Job) -> None:
    if not any(map(os.path.lexists, job.state.spare_task_streams(job.name))):
        return
    with (
        contextlib.suppress(OSError),
        BoardFile(job.state, job.name).change(_PATIENCE) as board,
        _lock_of_writers(job, fcntl.LOCK_EX),
    ):
        stream = TaskStream(job.state, job.name, board.offsets)
        if not (board.running() or stream.backlog()):
            stream.free_spares()


@contextlib.contextmanager
def _lock_of_writers(job: Job, kind: int) -> Iterator[None]:
    """Runs share it. It is on the job's folder, since a full disk may refuse a new file."""
    folder = os.open(job.state.job_dir(job.name), os.O_RDONLY)
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
        yield
    finally:
        os.close(folder)
