"""The pipes between a job's shell and cronward. The job inherits none: it opens them by their paths in /proc."""

import fcntl
import os

from cronward.core.shell.rewriting import Sensor, SharedPipe
from cronward.core.shell.sensors import HttpSensor
from cronward.runner.process.relay import hand_over


class ShellPipes:
    """A pipe is known by the number of its write end, which cronward keeps open so that the pipe never ends."""

    def __init__(self) -> None:
        self.folder = f"/proc/{os.readlink('/proc/self')}/fd"
        self.shared: dict[SharedPipe, int] = {}
        self.sensors: dict[int, Sensor] = {}
        self.sources: dict[int, int] = {}  # The read ends of those that the job writes to.
        self._inlets: list[int] = []

    def shared_pipe(self, name: SharedPipe) -> int:
        if name not in self.shared:
            self.shared[name] = self._new(job_writes=True)
        return self.shared[name]

    def pipe_for(self, sensor: Sensor) -> int:
        """curl writes its headers to it. A shell waits on it for the answer to a report."""
        number = self._new(job_writes=isinstance(sensor, HttpSensor))
        self.sensors[number] = sensor
        return number

    def check_paths(self) -> None:
        """Raises OSError where the job could not open them, as when cronward runs with a changed user id."""
        for number in list(self.sources)[:1]:
            os.close(os.open(f"{self.folder}/{number}", os.O_WRONLY | os.O_NONBLOCK))

    def read(self, number: int) -> bytes:
        """All that a pipe holds now. A writer that keeps going cannot prolong this."""
        source = self.sources[number]
        try:
            return os.read(source, fcntl.fcntl(source, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return b""

    def disconnect(self) -> None:
        """A shell that waits for an answer goes on, and no later one finds a pipe. The numbers stay taken."""
        with open(os.devnull, "wb") as nowhere:
            for number in self._inlets:
                os.dup2(nowhere.fileno(), number, inheritable=False)

    def close(self) -> None:
        """What a leftover of the job still writes to is left to a `cat`, so that it does not die of SIGPIPE."""
        for number in self._inlets:
            os.close(number)
        for number, source in self.sources.items():
            self.read(number)
            try:
                has_writer = bool(os.read(source, 1))
            except BlockingIOError:
                has_writer = True
            if has_writer:
                os.set_blocking(source, True)
                hand_over(source, None)
            os.close(source)

    def _new(self, *, job_writes: bool) -> int:
        source, inlet = os.pipe()
        self._inlets.append(inlet)
        if job_writes:
            os.set_blocking(source, False)
            os.fchmod(inlet, 0o622)  # Like /dev/null, a program under sudo can open it again as /dev/stderr.
            self.sources[inlet] = source
        else:
            os.close(source)
        return inlet
