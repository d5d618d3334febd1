"""Reads back what a job adds to a log file. The job writes to the real file, as it would unwrapped."""

import os
import stat

from cronward.core.output.excerpt import omission

_MOST_AT_ONCE = 128 * 1024  # of each end of what is new


class LogFollower:
    """Takes all that the file gains from now on. Nothing here raises: a log that cannot be read has no news."""

    def __init__(self, path: str, *, is_data: bool, will_be_emptied: bool = False) -> None:
        self.is_data = is_data
        self.is_over = False
        self._path = path
        self._file: int | None = None
        self._offset = 0
        self._open()
        self._before_emptying: tuple[int, int] | None = None  # Its size and the time of its last change.
        if self._file is not None:
            found = os.fstat(self._file)
            self._offset = 0 if will_be_emptied else found.st_size
            self._before_emptying = (found.st_size, found.st_ctime_ns) if will_be_emptied else None

    def news(self) -> bytes:
        self._open()
        if self._file is None or self.is_over:
            return b""
        try:
            found = os.fstat(self._file)
            if (size := found.st_size, found.st_ctime_ns) == self._before_emptying:
                return b""
            if size < self._offset:  # It has been emptied, as logrotate may do.
                self._offset = 0
            start, end = self._own_part(size)
            return _read_part(self._file, start, end)
        except OSError:
            return b""

    def gives_way_to(self, later: "LogFollower") -> bool:
        """Whether it would take the lines of a later command, which has a follower of its own."""
        return self._file is not None and later._file is not None and os.path.sameopenfile(self._file, later._file)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self.is_over = None, True

    def _own_part(self, size: int) -> tuple[int, int]:
        start, self._offset = self._offset, size
        return start, size

    def _open(self) -> None:
        try:
            # Opening a device or a FIFO can have effects, and /dev/stdout would be cronward's own.
            if self._file is None and not self.is_over and stat.S_ISREG(os.stat(self._path).st_mode):
                self._file = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except (OSError, ValueError):
            pass


class HeldLogFollower(LogFollower):
    """Follows a file that the job's shell holds open for appending, and that other jobs may write to as well.

    The shell shares its position in the file with the job, and only the job's own writes move it. So what comes after
    that position is another's. Others' lines are taken only if the job writes after them and before the next look.
    """

    def __init__(self, pid: int, descriptor: int, *, is_data: bool) -> None:
        super().__init__(f"/proc/{pid}/fd/{descriptor}", is_data=is_data)
        self.is_over = self._file is None
        self._details = f"/proc/{pid}/fdinfo/{descriptor}"
        self._position = 0
        self._last_skip = self._offset  # Where it started.

    def gives_way_to(self, later: LogFollower) -> bool:
        return False

    def _own_part(self, size: int) -> tuple[int, int]:
        try:
            with open(self._details, "rb") as details:
                position = int(details.readline().removeprefix(b"pos:"))
            if self._file is None or not os.path.samestat(os.stat(self._path), os.fstat(self._file)):
                return 0, 0  # A command inside the brackets has a redirect of its own.
        except (OSError, ValueError):  # The shell has ended.
            self.is_over = True
            return super()._own_part(size)
        if position in (0, self._position):
            self._last_skip, self._offset = self._offset, size
            return 0, 0
        # A write shows in the size a moment before it shows in the position.
        start = self._offset if position > self._offset else self._last_skip
        self._position = self._offset = self._last_skip = position
        return start, position


def _read_part(file: int, start: int, end: int) -> bytes:
    if end - start <= 2 * _MOST_AT_ONCE:
        return os.pread(file, max(end - start, 0), start)
    # Whole lines only, since half a secret cannot be masked.
    head = os.pread(file, _MOST_AT_ONCE, start).rpartition(b"\n")[0]
    tail = os.pread(file, _MOST_AT_ONCE, end - _MOST_AT_ONCE).partition(b"\n")[2]
    return head + omission(end - start - len(head) - len(tail)).encode() + tail
