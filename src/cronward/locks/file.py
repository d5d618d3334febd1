"""The lock on one machine: a non-blocking flock."""

import contextlib
import errno
import fcntl
import os
import time

from cronward.core.errors import CronwardError
from cronward.core.times import format_duration
from cronward.host.files import explain_os_error
from cronward.host.processes import Process, all_processes


class FileLock:
    """The job inherits `fd`, so the lock outlives cronward. `release` unlocks it for the job's leftovers too."""

    def __init__(self, path: str, mode: int = 0o666) -> None:
        self.path = os.path.abspath(path)
        self.fd = -1
        self._mode = mode

    def take(self, *, is_new: bool = False) -> bool:
        """False only if another holds it. Any other trouble is an error."""
        try:
            for _ in range(10):
                # Whoever locked a file that was then deleted still holds the lock, by its name.
                if not is_new and not os.path.exists(self.path) and self._holder():
                    return False
                if (taken := self._try()) is not None:
                    return taken
            raise OSError(errno.ESTALE, "It keeps being replaced")
        except OSError as error:
            raise CronwardError(
                f"Cannot take the lock {self.path}: {explain_os_error(self.path, error)}. Its directory must exist,"
                " and the job's user must be able to open or create it."
            ) from None

    def release(self) -> None:
        if self.fd >= 0:
            fcntl.flock(self.fd, fcntl.LOCK_UN)
            os.close(self.fd)
            self.fd = -1

    def stamp(self) -> None:
        """Note on the file that it was taken now."""
        with contextlib.suppress(OSError):
            os.utime(self.fd, (time.time(),) * 2)

    def stamped_at(self) -> float:
        try:
            return os.stat(self.path).st_mtime
        except OSError:
            return 0.0

    def is_on(self, path: str) -> bool:
        return os.path.realpath(path) == os.path.realpath(self.path)

    def describe_holder(self) -> str:
        holder = self._holder()
        if not holder:
            return "a process that has just ended, or is another user's: see lslocks"
        return f"{holder}, which started {format_duration(holder.age)} ago"

    def _holder(self) -> Process | None:
        """The oldest process that holds it, among those that this user may look at."""
        path = os.path.realpath(self.path)
        holders = [process for process in all_processes() if process.locks(path, f"{path} (deleted)")]
        return min(holders, key=lambda process: process.started, default=None)

    def _try(self) -> bool | None:
        """None if the file was replaced between opening and locking it."""
        fd = self._open()
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(fd), os.stat(self.path)):
                return None
            self.fd = fd
        except BlockingIOError:
            return False
        except FileNotFoundError:
            return None
        finally:
            if self.fd != fd:
                os.close(fd)
        return True

    def _open(self) -> int:
        """For writing if possible, which NFS needs. Reading is enough elsewhere, as when root has made the file."""
        try:
            return os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOCTTY | os.O_NONBLOCK, self._mode)
        except OSError:
            if not os.path.exists(self.path):
                raise
            return os.open(self.path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
