"""The one file of evidence. The jobs and the campaign append to it, so its order is the order in which things happened.

Each entry is a JSON object after a newline. `at` is the machine's monotonic clock, which no host shifts.
"""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_WHOLE_STEP = re.compile(rb'^\{"kind": ?"(?:start|end)".*\}$', re.MULTILINE)


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND)
        self._mutex = threading.Lock()
        self._read_to = 0
        self._steps: set[tuple[str, int]] = set()
        self._last_starts: dict[tuple[str, str], float] = {}

    def note(self, kind: str, **fields: object) -> None:
        os.write(self._fd, b"\n" + json.dumps({"kind": kind, "at": time.monotonic(), **fields}).encode())

    @contextlib.contextmanager
    def span(self, kind: str, **fields: object) -> Iterator[None]:
        """An entry for something that lasts, from `since` to `at`."""
        since = time.monotonic()
        yield
        self.note(kind, since=since, **fields)

    def has(self, kind: str, call: int) -> bool:
        """Whether the job of this call has noted its "start" or its "end"."""
        self._catch_up()
        return (kind, call) in self._steps

    def last_start(self, host: str, job: str) -> float:
        self._catch_up()
        return self._last_starts.get((host, job), 0.0)

    def _catch_up(self) -> None:
        with self._mutex:
            news = os.pread(self._fd, os.fstat(self._fd).st_size - self._read_to, self._read_to)
            self._read_to += max(news.rfind(b"\n"), 0)  # The last entry may not be whole yet.
            for entry in map(json.loads, _WHOLE_STEP.findall(news)):
                self._steps.add((entry["kind"], entry["call"]))
                if entry["kind"] == "start":
                    self._last_starts[entry["host"], entry["job"]] = entry["at"]
