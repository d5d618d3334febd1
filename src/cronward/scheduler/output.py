"""Carries the jobs' output and log lines to the scheduler's own streams, in threads, so that no reader holds it up."""

import json
import os
import select
import threading
import time
from typing import Literal

from cronward.core.text import one_line, plural, printable
from cronward.core.times import iso, stamp

Level = Literal["INFO", "WARNING", "ERROR"]

MOST_WAITING = 1024 * 1024  # Bytes, for each stream.
LONGEST_LINE = 16 * 1024  # A longer one is continued on the next.
_CHUNK = 64 * 1024
_PATIENCE = 2.0  # A reader that takes longer over one write is stuck.


class Outlet:
    """One of the scheduler's streams. A slow reader slows the jobs that print. A stuck one loses lines."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._waiting = bytearray()
        self._lost = 0
        self._moved_at = time.monotonic()
        self._changed = threading.Condition()
        threading.Thread(target=self._write_for_ever, daemon=True).start()

    def put(self, lines: bytes, *, may_wait: bool) -> None:
        with self._changed:
            if may_wait:
                self._wait_until_at_most(MOST_WAITING // 2)  # The rest is kept for lines that cannot wait.
            if len(self._waiting) > MOST_WAITING:
                self._lost += lines.count(b"\n")
                return
            if not self._waiting:
                self._moved_at = time.monotonic()
            self._waiting += lines
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _PATIENCE / 4)

    def _wait_until_at_most(self, size: int) -> None:
        while len(self._waiting) > size and (left := self._moved_at + _PATIENCE - time.monotonic()) > 0:
            self._changed.wait(left)

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                piece = self._waiting[:_CHUNK]
            written = self._write(piece)
            with self._changed:
                del self._waiting[:written]
                self._moved_at = time.monotonic()
                if self._lost:
                    loss = f"{plural(self._lost, 'line')} left out: this stream was not read. See cronward logs."
                    self._waiting += log_line("WARNING", loss, as_json=False)
                    self._lost = 0
                self._changed.notify_all()

    def _write(self, piece: bytearray) -> int:
        try:
            return os.write(self._fd, piece)
        except BlockingIOError:
            select.select([], [self._fd], [])
            return 0
        except OSError:
            return len(piece)  # The reader has gone, or the disk is full. Neither stops the jobs.


class LineMarker:
    """Turns a stream's pieces into whole lines that start with a mark, and cannot drive a terminal."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._unfinished = b""

    def feed(self, data: bytes) -> bytes:
        """Empty `data` is the end of the stream."""
        text = self._unfinished + data
        end = text.rfind(b"\n") + 1
        if not data or len(text) - end > LONGEST_LINE:
            end = len(text)
        self._unfinished = text[end:]
        if not end:
            return b""
        lines = printable(text[:end].decode(errors="replace")).removesuffix("\n")
        return (self._mark + lines.replace("\n", f"\n{self._mark}") + "\n").encode()


class ContainerLog:
    """`log_inlet` is the one pipe for the log lines of all runs, which already name their jobs."""

    def __init__(self) -> None:
        self.as_json = False
        self._stderr = Outlet(2)
        # Two threads that wrote to one file would cut into each other's lines.
        self._stdout = self._stderr if os.path.samestat(os.fstat(1), os.fstat(2)) else Outlet(1)
        self._sources: dict[int, tuple[LineMarker, Outlet]] = {}
        self._poll = select.epoll()
        self._carrying = threading.Lock()
        self.log_inlet = self.inlet("", to_stdout=False)
        threading.Thread(target=self._carry_for_ever, daemon=True).start()

    def say(self, level: Level, message: str) -> None:
        self._stderr.put(log_line(level, message, as_json=self.as_json), may_wait=False)

    def inlet(self, mark: str, *, to_stdout: bool) -> int:
        """The writing end of a new pipe, which the caller closes."""
        source, inlet = os.pipe()
        self._sources[source] = LineMarker(mark), self._stdout if to_stdout else self._stderr
        self._poll.register(source, select.EPOLLIN)
        return inlet

    def flush(self) -> None:
        """Before the exit: give what is on its way a moment to arrive."""
        give_up_at = time.monotonic() + _PATIENCE / 4
        while self._poll.poll(0) and time.monotonic() < give_up_at:
            time.sleep(0.01)
        if self._carrying.acquire(timeout=_PATIENCE / 4):
            self._carrying.release()
        for outlet in {self._stdout, self._stderr}:
            outlet.flush()

    def _carry_for_ever(self) -> None:
        while True:
            for source, _ in self._poll.poll():
                with self._carrying:
                    self._carry(source)

    def _carry(self, source: int) -> None:
        marker, outlet = self._sources[source]
        data = os.read(source, LONGEST_LINE)
        if lines := marker.feed(data):
            outlet.put(lines, may_wait=True)
        if not data:
            self._poll.unregister(source)
            del self._sources[source]
            os.close(source)


def log_line(level: Level, message: str, *, as_json: bool) -> bytes:
    """In the form of a run's lines, with `cron` for the job."""
    now, message = time.time(), one_line(message, 2000)
    if as_json:
        fields = {"time": iso(now), "level": level, "job": "cron", "event": "cron", "message": message, "run_id": None}
        return f"{json.dumps(fields)}\n".encode()
    return f"[{stamp(now)}] [{level}] [cron] {message}\n".encode()
