"""Work that may block, done beside a loop that must not."""

import threading
from collections.abc import Callable


class Background:
    """Starts at once, and never holds up the process's exit. `wake` is called when it is done."""

    def __init__(self, work: Callable[[], object], wake: Callable[[], None] = lambda: None) -> None:
        self.done = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work, wake), daemon=True)
        self._thread.start()

    def result(self, patience: float) -> None:
        """Wait at most so long for it, and raise what it raised."""
        self._thread.join(max(patience, 0))
        if self._error:
            raise self._error

    def _run(self, work: Callable[[], object], wake: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._error = error
        self.done = True
        wake()
