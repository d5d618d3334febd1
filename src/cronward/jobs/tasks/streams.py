"""Gives a run a stream that has room, and frees the spare in /dev/shm once nothing writes to it."""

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
        cleanup.callback(free_spare, job)
        with contextlib.suppress(OSError), BoardFile(job.state, job.name).change(_PATIENCE) as board:
            with contextlib.suppress(OSError):
                cleanup.enter_context(_lock_of_writers(job, fcntl.LOCK_SH))
            path = TaskStream(job.state, job.name, board.offsets).choose(is_dispatcher=job.has_tasks)
        yield path


def free_spare(job: Job) -> None:
    if not any(map(os.path.lexists, job.state.task_streams(job.name)[1:])):
        return
    with (
        contextlib.suppress(OSError),
        BoardFile(job.state, job.name).change(_PATIENCE) as board,
        _lock_of_writers(job, fcntl.LOCK_EX),
    ):
        stream = TaskStream(job.state, job.name, board.offsets)
        if not (board.running() or stream.backlog()):
            stream.free_spare()


@contextlib.contextmanager
def _lock_of_writers(job: Job, kind: int) -> Iterator[None]:
    """Each run holds it shared, so that its spare is not freed. It is on the job's folder, which needs no new file."""
    folder = os.open(job.state.job_dir(job.name), os.O_RDONLY)
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
        yield
    finally:
        os.close(folder)
