"""The file in which a dispatcher reports its tasks. Hold the board's lock to read it."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from io import BufferedReader

from cronward.core.tasks.protocol import LONGEST_LINE
from cronward.host.libc import free_blocks
from cronward.records.state_dir import StateDir

LARGEST_BACKLOG = 32 * 1024 * 1024
_MOVE_AWAY_AT = 256 * 1024
_TIME_TO_WRITE = 2.0  # for a writer that opened the stream just before it was moved away


class TaskStream:
    """`offsets` says how far each file has been read, and is kept up to date."""

    def __init__(self, state: StateDir, job: str, offsets: dict[str, int]) -> None:
        self.path = state.task_stream(job)
        self._moved = state.task_file(job, "lines")
        self._offsets = offsets

    def backlog(self) -> int:
        return sum(map(self._unread, self._files().values()))

    def lines(self, *, is_final: bool = False) -> Iterator[bytes]:
        """The new lines. Unless `is_final`, one that has no line break yet is left for later."""
        files = self._files()
        for inode in self._offsets.keys() - {str(found.st_ino) for found in files.values()}:
            del self._offsets[inode]
        for path, found in files.items():
            inode = str(found.st_ino)
            with contextlib.suppress(FileNotFoundError), open_plain(path) as file:
                offset = self._offsets.get(inode, 0)
                file.seek(offset if offset <= found.st_size else 0)
                while file.tell() < found.st_size and (line := file.readline(LONGEST_LINE + 1)):
                    if not (line.endswith(b"\n") or len(line) > LONGEST_LINE or is_final):
                        break
                    self._offsets[inode] = file.tell()
                    yield line

    def move_away(self, *, even_if_small: bool = False) -> None:
        """Have writers start a new file. The old one is read on, for a writer that has it open."""
        files = self._files()
        stream, moved = files.get(self.path), files.get(self._moved)
        if not stream or (stream.st_size < _MOVE_AWAY_AT and not even_if_small):
            return
        if moved and (self._unread(moved) or abs(time.time() - moved.st_ctime) < _TIME_TO_WRITE):
            return
        os.replace(self.path, self._moved)
        if moved:
            self._offsets.pop(str(moved.st_ino), None)

    def erase_read_lines(self, *, may_have_writers: bool) -> None:
        """They are not masked, so they must not stay on the disk."""
        for path, found in self._files().items():
            if path == self._moved and not may_have_writers:
                os.unlink(path)
                self._offsets.pop(str(found.st_ino), None)
            else:
                free_blocks(path, 0, self._offsets.get(str(found.st_ino), 0))

    def drop_backlog(self) -> None:
        """Emptied and not deleted, or a writer that keeps it open would fill the disk unseen."""
        for path in self._files():
            os.truncate(path, 0)
        self._offsets.clear()

    def _unread(self, file: os.stat_result) -> int:
        """A file that has shrunk was written anew."""
        offset = self._offsets.get(str(file.st_ino), 0)
        return file.st_size - offset if offset <= file.st_size else file.st_size

    def _files(self) -> dict[str, os.stat_result]:
        files = {}
        for path in (self._moved, self.path):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((found := os.lstat(path)).st_mode):
                    files[path] = found
        return files


def open_plain(path: str) -> BufferedReader:
    """Raises OSError for a pipe or a device, which reading could block on, or take another's input from."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(f"{path} is not a plain file")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
