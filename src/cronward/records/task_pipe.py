"""A dispatcher's stream where no file system has room: a named pipe, whose lines a detached `cat` keeps in memory.

The `cat` outlives cronward, as a file would. Writers cannot be given its memory file: PHP cannot open a path to one.
"""

import contextlib
import fcntl
import os
import select
import signal
import stat
import time
import zlib

from cronward.host.libc import open_memory_file
from cronward.host.processes import Process

_CAPACITY = 1024 * 1024  # The kernel keeps a line in one piece if it fits.
_TIME_TO_COPY = 2.0
# The shell ends at once, so that `cat` is no child of cronward's.
_KEEPER = "exec 3<&0; /bin/cat <&3 2>/dev/null & echo $! >&2"


class TaskPipe:
    def __init__(self, path: str) -> None:
        self.path = path
        self.kept = f"{path}-kept"  # a link to the memory file, through /proc
        self._name = f"cronward-{zlib.crc32(os.fsencode(path)):08x}"

    def exists(self) -> bool:
        try:
            return stat.S_ISFIFO(os.lstat(self.path).st_mode)
        except OSError:
            return False

    def keeper(self) -> Process | None:
        """If it lives. Its pid may have been used again, so its file must have our name."""
        with contextlib.suppress(OSError):
            target = os.readlink(self.kept)
            if self._name in os.readlink(target):
                return Process.find(target.split("/")[2])
        return None

    def open(self) -> None:
        """Make the pipe and start its keeper, where either is missing. Raises OSError, and then leaves no pipe."""
        try:
            if not self.exists():
                self.close()
                os.mkfifo(self.path, 0o600)
                os.chmod(self.path, 0o600)
                os.utime(self.path, (0, 0))  # Any other time then shows that it has been written to.
            if not self.keeper():
                self._start_keeper()
        except OSError:
            self.close()
            raise

    def wait_until_copied(self) -> None:
        if not (keeper := self.keeper()):
            return
        give_up_at, waiting = time.monotonic() + _TIME_TO_COPY, select.poll()
        with contextlib.suppress(OSError), open(self.path, "rb", opener=_at_once) as pipe:
            waiting.register(pipe, select.POLLIN)
            while (waiting.poll(0) or _is_busy(keeper)) and time.monotonic() < give_up_at:
                time.sleep(0.002)

    def close(self) -> None:
        """The pipe goes first, or a writer would wait at it for ever."""
        keeper = self.keeper()
        for path in (self.path, self.kept):
            with contextlib.suppress(OSError):
                os.unlink(path)
        if keeper:
            keeper.send(signal.SIGKILL)

    def _start_keeper(self) -> None:
        import subprocess

        os.stat("/bin/cat")
        with open(self.path, "r+b", buffering=0) as pipe, open(open_memory_file(self._name), "wb") as memory:
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CAPACITY)
            fcntl.fcntl(memory, fcntl.F_SETFL, os.O_APPEND)
            shell = subprocess.run(
                ["/bin/sh", "-c", _KEEPER],
                stdin=pipe,
                stdout=memory,
                stderr=subprocess.PIPE,
                cwd="/",
                env={},
                start_new_session=True,
                check=False,
            )
        if not (pid := shell.stderr.strip()).isdigit():
            raise OSError("cat did not start")
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.kept)
            os.symlink(f"/proc/{int(pid)}/fd/1", self.kept)
        except OSError:
            os.kill(int(pid), signal.SIGKILL)
            raise


def _is_busy(keeper: Process) -> bool:
    """It sleeps only when it has written all that it has read."""
    with open(f"/proc/{keeper.pid}/stat") as file:
        return file.read().rpartition(") ")[2][:1] in ("R", "D")


def _at_once(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
