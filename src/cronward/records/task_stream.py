"""The files in which a dispatcher reports its tasks. Hold the board's lock to read them.

A run is given the file on the disk, with space reserved in case the disk fills. If it is full already, the run is
given a spare in /dev/shm. If that is full too, the reserve must do. Both files are read as one stream.
"""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

from cronward.core.tasks.protocol import LONGEST_LINE
from cronward.host.libc import free_blocks, reserve_blocks
from cronward.records.state_dir import StateDir, is_nearly_full

LARGEST_BACKLOG = 32 * 1024 * 1024
_RESERVE = 1024 * 1024  # enough for a run that lists, starts and ends as many tasks as a dispatcher may have
_MOVE_AWAY_AT = 256 * 1024
_TIME_TO_WRITE = 2.0  # for a writer that opened the stream just before it was moved away


class _StreamFile(NamedTuple):
    key: str  # of its offset
    written_as: str  # the path by which writers knew it
    found: os.stat_result


class TaskStream:
    """`offsets` says how far each file has been read, and is kept up to date."""

    def __init__(self, state: StateDir, job: str, offsets: dict[str, int]) -> None:
        self.source = state.task_stream(job)  # the path that the latest line was written to
        self._state = state
        self._job = job
        self._offsets = offsets

    def choose(self, *, is_dispatcher: bool) -> str:
        """The path for a run that is about to start. Any other job gets no file, and so no reserve. Raises OSError."""
        self._forget_missing()
        self.renew_reserves()
        usual, is_usable = self._state.task_stream(self._job), _reserve if is_dispatcher else _has_room
        if is_usable(usual):
            return usual
        self._state.prepare_memory(self._job)
        spare = self._streams()[-1]
        return _with_files_of(usual, spare) if is_usable(spare) else usual

    def renew_reserves(self) -> None:
        for path in filter(os.path.exists, self._streams()):
            if not _has_reserve(path):
                _reserve(path, even_if_nearly_full=True)

    def may_have_lost_lines(self) -> bool:
        """For lack of space, in the file that is in use: the spare, if there is one."""
        path = next(filter(os.path.exists, reversed(self._streams())), self._state.task_stream(self._job))
        return not (_has_room(path) or _has_reserve(path))

    def backlog(self) -> int:
        return sum(map(self._unread, self._files().values()))

    def lines(self, *, is_final: bool = False) -> Iterator[bytes]:
        """The new lines. Unless `is_final`, one that has no line break yet is left for later."""
        self._forget_missing()
        for path, (key, written_as, found) in self._files().items():
            with contextlib.suppress(FileNotFoundError), open_plain(path) as file:
                offset = self._offsets.get(key, 0)
                file.seek(offset if offset <= found.st_size else 0)
                while file.tell() < found.st_size and (line := file.readline(LONGEST_LINE + 1)):
                    if not (line.endswith(b"\n") or len(line) > LONGEST_LINE or is_final):
                        break
                    self._offsets[key], self.source = file.tell(), written_as
                    yield line.lstrip(b"\0")  # Erased lines read as zeros, which an outdated offset leads into.

    def move_away(self, *, even_if_small: bool = False) -> None:
        """Have writers start a new file, if there is room for one. The old one is read on, for one that has it open."""
        files = self._files()
        for path in self._streams():
            stream, moved = files.get(path), files.get(_moved(path))
            if not stream or stream.found.st_size < (1 if even_if_small else _MOVE_AWAY_AT):
                continue
            if moved and (self._unread(moved) or abs(time.time() - moved.found.st_ctime) < _TIME_TO_WRITE):
                continue
            if _reserve(path):
                os.replace(path, _moved(path))
                _reserve(path, even_if_nearly_full=True)
                if moved:
                    self._offsets.pop(moved.key, None)

    def erase_read_lines(self, *, may_have_writers: bool) -> None:
        """They are not masked, so they must not stay on the disk."""
        for path, file in self._files().items():
            if path == _moved(file.written_as) and not may_have_writers:
                os.unlink(path)
                self._offsets.pop(file.key, None)
            else:
                free_blocks(path, 0, self._offsets.get(file.key, 0))

    def drop_backlog(self) -> None:
        """Emptied and not deleted, or a writer that keeps it open would fill the disk unseen."""
        for path in self._files():
            os.truncate(path, 0)
        self._offsets.clear()

    def free_spare(self) -> None:
        for path, file in self._files().items():
            if file.written_as != self._state.task_stream(self._job):
                os.unlink(path)
        self._forget_missing()

    def _streams(self) -> list[str]:
        return self._state.task_streams(self._job)

    def _forget_missing(self) -> None:
        """A new file may get the inode of one that is gone."""
        for key in self._offsets.keys() - {file.key for file in self._files().values()}:
            del self._offsets[key]

    def _unread(self, file: _StreamFile) -> int:
        """A file that has shrunk was written anew."""
        offset, size = self._offsets.get(file.key, 0), file.found.st_size
        return size - offset if offset <= size else size

    def _files(self) -> dict[str, _StreamFile]:
        """By path. Those that were written to earlier come first."""
        files, latest = {}, {}
        for place, stream in zip(("disk", "shm"), self._streams(), strict=False):
            for path in (_moved(stream), stream):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((found := os.lstat(path)).st_mode):
                        files[path] = _StreamFile(f"{place} {found.st_ino}", stream, found)
                        latest[stream] = found.st_mtime
        return dict(sorted(files.items(), key=lambda item: latest[item[1].written_as]))


def _moved(stream: str) -> str:
    return f"{os.path.dirname(stream)}/task-lines"


def _with_files_of(usual: str, spare: str) -> str:
    """Link to what the dispatcher keeps beside its stream from run to run, such as its tasks' names."""
    folder, prefix = os.path.split(f"{usual}.")
    for name in os.listdir(folder):
        if name.startswith(prefix) and not name.endswith(".out"):
            link = f"{spare}.{name.removeprefix(prefix)}"
            with contextlib.suppress(OSError):
                if os.path.lexists(link):
                    os.unlink(link)
                os.symlink(f"{folder}/{name}", link)
    return spare


def _has_room(stream: str) -> bool:
    return not is_nearly_full(os.path.dirname(stream))


def _has_reserve(stream: str) -> bool:
    try:
        return os.lstat(stream).st_blocks * 512 >= _RESERVE // 2
    except OSError:
        return False


def _reserve(stream: str, *, even_if_nearly_full: bool = False) -> bool:
    """Make the file if need be. False if there is no room."""
    if not (even_if_nearly_full or _has_room(stream)):
        return False
    try:
        fd = os.open(stream, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | os.O_NOFOLLOW, 0o600)
    except OSError:
        return False
    try:
        return reserve_blocks(fd, _RESERVE)
    finally:
        os.close(fd)


def open_plain(path: str) -> BufferedReader:
    """Raises OSError for a pipe or a device, which reading could block on, or take another's input from."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(f"{path} is not a plain file")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
