"""Log lines: one for each event, in UTC. A line that cannot be written goes by another route, and stops nothing."""

import contextlib
import fcntl
import os
import select
import time

from cronward.core.output.masking import Masker
from cronward.core.settings.options import Settings
from cronward.core.text import one_line
from cronward.core.times import iso, stamp
from cronward.host.files import explain_os_error
from cronward.host.users import at_terminal, started_by_scheduler
from cronward.records.state_dir import StateDir

LARGEST_DEFAULT_LOG = 2 * 1024 * 1024  # Then it becomes cronward.log.1, in place of the last one.
_LONGEST_MESSAGE = 2000
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2, "/dev/fd/1": 1, "/dev/fd/2": 2}


class Log:
    def __init__(self, settings: Settings, state: StateDir, masker: Masker, run_id: str | None = None) -> None:
        self.masker = masker
        self.troubles: list[str] = []
        self._run_id = run_id
        self._settings = settings
        self._state = state
        self._own_path = None if state.problem else state.log

    def but(self, *, run_id: str | None = None, masker: Masker | None = None) -> "Log":
        """The same log, for lines about another run, or with more secrets to mask."""
        log = Log(self._settings, self._state, masker or self.masker, run_id or self._run_id)
        log.troubles = self.troubles
        return log

    def info(self, event: str, message: str) -> None:
        self._write("INFO", event, message)

    def warning(self, event: str, message: str) -> None:
        self._write("WARNING", event, message)

    def error(self, event: str, message: str, output: str = "", *, for_mail: str | None = None) -> None:
        """`output` is for the file alone: whoever reads stderr has seen it. `for_mail` replaces the message there."""
        self._write("ERROR", event, message, output, for_mail)

    def lost(self, what: str, path: str, error: OSError) -> None:
        self.trouble(
            "write_lost", f"Cannot write the {what} {path}: {explain_os_error(path, error)}. The job is not affected."
        )

    def trouble(self, event: str, message: str) -> None:
        """An error that does not fail the run. It is logged once, and kept for a notice."""
        if message not in self.troubles:
            self.troubles.append(message)
            self.error(event, message)

    def _write(self, level: str, event: str, message: str, output: str = "", for_mail: str | None = None) -> None:
        message = one_line(self.masker.mask(message), _LONGEST_MESSAGE)
        written = self._to_file(self._format(level, event, message, output))
        if level == "ERROR":
            _to_syslog(f"[{self._settings.job}] {message}")
        if started_by_scheduler() and self._to_container_log(self._format(level, event, message, output)):
            return
        if (level == "ERROR" or self._settings.trial or at_terminal()) and not _is_stderr(written):
            if for_mail and not (self._settings.trial or at_terminal()):
                message = one_line(self.masker.mask(for_mail), _LONGEST_MESSAGE)
            with contextlib.suppress(OSError):
                _write_to_stream(2, self._format(level, event, message))

    def _format(self, level: str, event: str, message: str, output: str = "") -> bytes:
        now, job = time.time(), self._settings.job
        if self._settings.log_format == "json":
            import json

            fields = {"time": iso(now), "level": level, "job": job, "event": event, "message": message}
            fields |= {"output": output} if output else {}
            return f"{json.dumps({**fields, 'run_id': self._run_id})}\n".encode()
        ending = one_line(f" Output ends: {' | '.join(output.splitlines())}", 2 * _LONGEST_MESSAGE) if output else ""
        return f"[{stamp(now)}] [{level}] [{job}] {message} {ending}".rstrip().encode() + b"\n"

    def _to_container_log(self, line: bytes) -> bool:
        """Through the scheduler's own pipe, which a crontab line's redirects do not touch."""
        from cronward.host.cron_link import log_descriptor

        if (fd := log_descriptor()) is None:
            return False
        if self._settings.log_file not in _STREAMS:  # or it is there already
            with contextlib.suppress(OSError):
                _write_to_stream(fd, line)
        return True

    def _to_file(self, line: bytes) -> os.stat_result | None:
        """To the chosen file or, failing that, to cronward's own."""
        for path in filter(None, (self._settings.log_file, self._own_path)):
            try:
                written = append(path, line, 0o600 if path == self._own_path else 0o666)
                if path == self._own_path and written.st_size > LARGEST_DEFAULT_LOG:
                    _rotate(path)
            except OSError as error:
                self.lost("log", path, error)
            else:
                return written
        return None


def append(path: str, line: bytes, mode: int) -> os.stat_result:
    """Opened for each line, so that logrotate may rename or truncate the file at any time."""
    if fd := _STREAMS.get(path):
        # Opened again, it would have an offset of its own, and might not be permitted at all.
        _write_to_stream(fd, line)
        return os.fstat(fd)
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, mode), "ab") as file:
        file.write(line)
        return os.fstat(file.fileno())


def _rotate(path: str) -> None:
    # If another run has it locked or has moved it, that run is rotating it.
    with contextlib.suppress(BlockingIOError, FileNotFoundError), open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.stat(path).st_size > LARGEST_DEFAULT_LOG:
            os.replace(path, f"{path}.1")
            append(path, b"", 0o600)


def _is_stderr(file: os.stat_result | None) -> bool:
    return file is not None and os.path.samestat(file, os.fstat(2))


def _write_to_stream(fd: int, line: bytes) -> None:
    if not select.select([], [fd], [], 1)[1]:  # A stuck reader must not hold the lock.
        raise TimeoutError("its reader is not reading")
    os.write(fd, line)


def _to_syslog(message: str) -> None:
    """Writes to the socket itself, since syslog(3) blocks for as long as the daemon does."""
    import socket

    priority = 9 * 8 + 3  # cron.err
    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, kind) as daemon:
            daemon.settimeout(0.5)
            daemon.connect("/dev/log")
            daemon.send(f"<{priority}>cronward[{os.getpid()}]: {message}\n".encode())
            return
