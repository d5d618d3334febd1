"""Reads the file that a task's output goes to. Only one that was made for cronward is trimmed or deleted."""

import contextlib
import os

from cronward.core.errors import CronwardError
from cronward.core.output.excerpt import HEAD, TAIL, Excerpt, Output
from cronward.core.tasks.board import OpenTask
from cronward.host.libc import free_blocks, reserve_blocks
from cronward.jobs.job import Job
from cronward.records.live_output import LiveWriter
from cronward.records.task_stream import open_plain

_KEPT_AT_EACH_END = 1024 * 1024
_RESERVE = 256 * 1024


def read_output(dispatcher: Job, task: OpenTask, more: str = "") -> Output:
    """`more` has been masked, and follows what the file holds."""
    masker = dispatcher.log.masker
    excerpt = Excerpt(HEAD, TAIL, masker.reach)
    with contextlib.suppress(OSError), open_plain(task.start.output_file) as file:
        size = os.fstat(file.fileno()).st_size
        start = file.seek(task.start.output_offset if task.start.output_offset <= size else 0)
        excerpt.feed(file.read(HEAD + masker.reach))
        file.seek(max(file.tell(), size - TAIL - masker.reach))
        excerpt.feed(file.read(TAIL + masker.reach))
        excerpt.size = file.tell() - start
    output = Output().after(1, [(more[-TAIL:], False), (excerpt.masked(masker), False)])
    return output._replace(has_captured=True)


def delete_output(dispatcher: Job, task: OpenTask) -> None:
    if _is_ours(dispatcher, task.start.output_file):
        with contextlib.suppress(OSError):
            os.unlink(task.start.output_file)


class LiveCopy:
    """Keeps a masked copy of a running task's output where a job's is, for `logs` and for the alert of a hang."""

    def __init__(self, dispatcher: Job, task: Job, running: OpenTask) -> None:
        self._path = running.start.output_file
        self._offset = running.start.output_offset
        self._may_trim = _is_ours(dispatcher, self._path)
        self._writer = LiveWriter(task.state.run_file(task.name, running.run_id, "stdout"), task.log.masker)
        with contextlib.suppress(CronwardError):  # On a full disk there is no copy, but the limits must still hold.
            task.state.prepare(task.name)

    def catch_up(self) -> None:
        with contextlib.suppress(OSError), open_plain(self._path) as file:
            size = os.fstat(file.fileno()).st_size
            if size - self._offset > _KEPT_AT_EACH_END:
                file.seek(size - _KEPT_AT_EACH_END)
                file.readline(TAIL)  # Half a line cannot be masked.
                self._writer.feed(b"\n")
            else:
                file.seek(self._offset if self._offset <= size else 0)
            self._writer.feed(file.read(_KEPT_AT_EACH_END))
            has_grown, self._offset = file.tell() > self._offset, file.tell()
            if self._writer.has_news:
                self._writer.flush()
            if has_grown and self._may_trim and size > 4 * _KEPT_AT_EACH_END:
                free_blocks(self._path, _KEPT_AT_EACH_END, size - 2 * _KEPT_AT_EACH_END)
            if self._may_trim and (has_grown or not os.fstat(file.fileno()).st_blocks):
                with open(self._path, "r+b") as writable:  # So that it can write on for a while if the disk fills.
                    reserve_blocks(writable.fileno(), _RESERVE)


def _is_ours(dispatcher: Job, path: str) -> bool:
    folder, name = os.path.split(path)
    is_beside_a_stream = folder in dispatcher.state.task_folders(dispatcher.name)
    return is_beside_a_stream and name.startswith("tasks.") and not os.path.islink(path)
