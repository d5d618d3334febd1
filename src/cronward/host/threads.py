"""Work that may block, done beside a loop that must not."""

import _thread  # Importing `threading` would slow every run.
from collections.abc import Callable

from cronward.core.errors import CronwardError


class Background:
    """Starts at once, and never holds up the process's exit. `wake` is called when it is done."""

    def __init__(self, work: Callable[[], object], wake: Callable[[], None] = lambda: None) -> None:
        self.done = False
        self._error: Exception | None = None
        self._busy = _thread.allocate_lock()
        self._busy.acquire()
        try:
            _thread.start_new_thread(self._run, (work, wake))
        except RuntimeError:
            raise CronwardError(
                "Cannot start a thread: too many processes, or too little memory. See ulimit -a."
            ) from None

    def result(self, patience: float) -> None:
        """Wait at most so long for it, and raise what it raised."""
        if self._busy.acquire(timeout=max(patience, 0)):
            self._busy.release()
        if self._error:
            raise self._error

    def _run(self, work: Callable[[], object], wake: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._error = error
        self.done = True
        wake()
        self._busy.release()
