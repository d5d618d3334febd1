"""Gives each attempt the same standard input. Without retries, stdin is never touched."""

import fcntl
import os
import select
import stat

# Cron writes what follows a % into a pipe and closes it, a moment after it starts the job.
_WAIT_FOR_WRITER = 200


class Stdin:
    def __init__(self) -> None:
        mode = os.fstat(0).st_mode
        self._offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._whole: bytes | None = None
        if stat.S_ISFIFO(mode) and _poll(select.POLLHUP, _WAIT_FOR_WRITER):
            self._whole = os.read(0, fcntl.fcntl(0, fcntl.F_GETPIPE_SZ))
        self._had_data = self._is_stream and _poll(select.POLLIN, 0)

    def can_repeat(self) -> bool:
        """Not a stream that has carried anything: the first attempt may have used it up."""
        return self._whole is not None or not self._is_stream or not (self._had_data or _poll(select.POLLIN, 0))

    def rewind(self) -> None:
        if self._offset is not None:
            os.lseek(0, self._offset, os.SEEK_SET)
        elif self._whole:
            reader, writer = os.pipe()
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, len(self._whole))
            os.write(writer, self._whole)
            os.dup2(reader, 0)
            os.close(reader)
            os.close(writer)


def _poll(event: int, milliseconds: int) -> bool:
    poll = select.poll()
    poll.register(0, event)
    return bool(poll.poll(milliseconds))
