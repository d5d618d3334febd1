"""The wall clock of a host or of the monitor."""

import contextlib
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.clock import shifted


class Clock:
    def __init__(self, file: Path) -> None:
        self.shift = 0.0  # from the real one. Only processes that start later see a change.
        self._file = file
        file.write_bytes(bytes(8))

    def now(self) -> float:
        """The time that it should show, whatever step is in force."""
        return time.time() + self.shift

    def variables(self) -> dict[str, str]:
        return shifted(self.shift) | {"TEST_CLOCK_STEP_FILE": str(self._file)}

    @contextlib.contextmanager
    def wrong_by(self, seconds: int) -> Iterator[None]:
        """It steps under all running processes, and back when the block ends."""
        with self._file.open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack("q", seconds), 0)
            yield
            os.pwrite(file.fileno(), bytes(8), 0)
