"""What a run in progress has printed, masked and bounded: for `logs`, for a hang's alert, and for after a crash."""

import contextlib
import os
import time
from io import BufferedReader

from cronward.core.output.excerpt import HEAD, TAIL, Excerpt, Output, shortened
from cronward.core.output.masking import Masker
from cronward.records.state_dir import StateDir

# A stream's file is named for what it holds. Only "data" must not leave the machine.
STREAMS = ("data", "stdout", "stderr")
DELAY = 0.25  # between a line and its being written, so that a flood costs few writes
_LARGEST = 1024 * 1024
_LONGEST_WAITING_LINE = 32 * 1024
_CARRIED_OVER = b"\xff"  # Never in UTF-8. Ends what a shortened file repeats of the one that it replaced.


class LiveWriter:
    """Writes whole lines only, since half a secret cannot be masked. A write that fails must not disturb the job."""

    def __init__(self, path: str, masker: Masker) -> None:
        self.has_news = False
        self._born = time.monotonic()
        self._path = path
        self._masker = masker
        self._lines = self._new_excerpt()
        self._earlier = ""  # the unmasked end of what has been written, in which a private key may have begun
        self._partial = b""
        self._in_long_line = False

    def feed(self, data: bytes) -> None:
        cut = data.rfind(b"\n") + 1
        if cut:
            start = data.find(b"\n") if self._in_long_line else 0
            self._lines.feed(self._partial)
            self._lines.feed(data[start:cut])
            self._partial, self._in_long_line, self.has_news = b"", False, True
        if self._in_long_line:
            return
        self._partial += data[cut:]
        if len(self._partial) > _LONGEST_WAITING_LINE:
            self._partial, self._in_long_line = b"[cronward: a very long line]", True

    def flush(self) -> None:
        text = self._lines.masked(self._masker, self._earlier)
        head, _, tail = self._lines.parts()
        self._earlier = (self._earlier + (head + tail)[-HEAD:].decode(errors="replace"))[-HEAD:]
        self._lines, self.has_news = self._new_excerpt(), False
        with contextlib.suppress(OSError):
            with open(self._path, "ab", opener=_private) as file:
                file.write(text.encode())
                size = file.tell()
            if size > _LARGEST:
                self._shorten()

    def finish(self) -> None:
        """A run that has ended at once needs no file: its output goes straight to the history."""
        if time.monotonic() >= self._born + DELAY and (self.has_news or self._partial):
            self._lines.feed(self._partial + b"\n" if self._partial else b"")
            self.flush()

    def _shorten(self) -> None:
        with open(f"{self._path}.new", "wb", opener=_private) as file:
            file.write(_start_and_end(self._path).encode() + _CARRIED_OVER)
        os.replace(file.name, self._path)

    def _new_excerpt(self) -> Excerpt:
        return Excerpt(HEAD, TAIL, self._masker.reach)


class LiveReader:
    """Follows a run's files. They stay open, so their last lines can be read after the run has deleted them."""

    def __init__(self, state: StateDir, job: str, run_id: str) -> None:
        self._paths = [state.run_file(job, run_id, stream) for stream in STREAMS]
        self._files: dict[str, BufferedReader] = {}

    def news(self) -> str:
        return b"".join(map(self._news_of, self._paths)).replace(_CARRIED_OVER, b"").decode(errors="replace")

    def _news_of(self, path: str) -> bytes:
        known = self._files.get(path)
        try:
            if known and os.path.samestat(os.stat(path), os.fstat(known.fileno())):
                return known.read()
            self._files[path] = open(path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            return known.read() if known else b""
        if not known:
            return self._files[path].read()
        with known:
            return known.read() + self._files[path].read().partition(_CARRIED_OVER)[2]


def read_live(state: StateDir, job: str, run_id: str) -> Output:
    streams = []
    for stream in reversed(STREAMS):
        with contextlib.suppress(OSError):
            streams.append((_start_and_end(state.run_file(job, run_id, stream)), stream == "data"))
    return Output().after(1, streams)


def drop_run_files(state: StateDir, job: str, run_id: str) -> None:
    for suffix in ("lock", *STREAMS, *(f"{stream}.new" for stream in STREAMS)):
        with contextlib.suppress(OSError):
            os.unlink(state.run_file(job, run_id, suffix))


def _start_and_end(path: str) -> str:
    with open(path, "rb") as file:
        return shortened(file.read().replace(_CARRIED_OVER, b"").decode(errors="replace"))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
