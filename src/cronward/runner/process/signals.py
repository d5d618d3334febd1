"""Signals as data: handlers do nothing, and a loop reads the numbers from a pipe."""

import contextlib
import os
import select
from typing import TYPE_CHECKING, Any, Self

from cronward.host.processes import STOP_REQUEST, uptime

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without turning each result into an enum, which is slow.

_FATAL = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGXCPU, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO, signal.SIGPWR),
)
_LONGEST_POLL = 86400.0


class Signals:
    """Catches what would end this process, and remembers how things were, for the job."""

    def __enter__(self) -> Self:
        # One that is ignored, as under nohup, stays ignored.
        self._caught = [number for number in _FATAL if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        self._caught += [signal.SIGCHLD, STOP_REQUEST]  # type: ignore[list-item]
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._caught)
        self._wakeup = self._open_pipe()
        self._handlers: dict[int, Any] = {n: signal.signal(n, lambda *_: None) for n in self._caught}
        self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        signal.set_wakeup_fd(self._wakeup)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        self._close_pipe()

    def fork(self) -> int:
        """The child gets a pipe of its own, and no signal is lost in between."""
        signal.pthread_sigmask(signal.SIG_BLOCK, self._caught)
        try:
            if (pid := os.fork()) == 0:
                self._close_pipe()
                self._open_pipe()
        finally:
            self._listen()
        return pid

    def wake(self) -> None:
        """From another thread: end the current `wait`."""
        with contextlib.suppress(OSError):
            os.write(self._writer, bytes([signal.SIGCHLD]))

    def wait(self, until: float, also: int | None = None) -> list[int]:
        """Sleep until a signal, a wake, the uptime `until`, or `also` is readable. Returns the fatal signals."""
        poll = select.poll()
        for fd in (self._reader, also):
            if fd is not None:
                poll.register(fd, select.POLLIN)
        poll.poll(None if until == float("inf") else 1000 * min(max(until - uptime(), 0), _LONGEST_POLL))
        try:
            return [n for n in os.read(self._reader, 4096) if n != signal.SIGCHLD and n in self._caught]
        except BlockingIOError:
            return []

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask - {signal.SIGCHLD, STOP_REQUEST})

    def _open_pipe(self) -> int:
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        return signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def _close_pipe(self) -> None:
        os.close(self._reader)
        os.close(self._writer)
