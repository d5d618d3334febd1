"""Carries one of the job's streams to where it was going, and keeps what the records need of it.

Each relay is a thread, since a write may block for as long as its reader likes, and deadlines must go on.
"""

import _thread
import contextlib
import fcntl
import os
import select
import signal
import stat
import time
from collections.abc import Callable

from cronward.core.output.excerpt import HEAD, TAIL, Excerpt, omission
from cronward.core.output.matching import DumpWatcher, Matcher
from cronward.core.verdict import Printed
from cronward.host.threads import Background
from cronward.host.users import started_by_scheduler
from cronward.jobs.job import Job
from cronward.records.live_output import DELAY, LiveWriter

QUIET_KEEPS = 2 * 1024 * 1024  # of each end
# With its reader gone the job may still finish, but one that prints without end gets the SIGPIPE it would have had.
MOST_DISCARDED = 64 * 1024 * 1024
_CHUNK = 256 * 1024
_USUAL_PIPE = 64 * 1024
_TIME_TO_CATCH_UP = 0.5


class Relay:
    def __init__(self, job: Job, run_id: str, destination: int, *, is_data: bool = False) -> None:
        self.destination = destination
        self.is_data = is_data
        self.error: OSError | None = None
        self.last_output_at = 0.0
        self._keeping = _thread.allocate_lock()  # Held from reading a piece until it is kept.
        self._source, self.inlet = os.pipe()
        self._stop, self._stopper = os.pipe()
        self._masker = job.log.masker
        self._excerpt = Excerpt(HEAD, TAIL, self._masker.reach)
        self._held = Excerpt(QUIET_KEEPS, QUIET_KEEPS) if job.settings.quiet else None
        self._matcher = Matcher((*job.settings.fail_on_output, *job.settings.expect_output), self._masker)
        # A dump tool complains on stderr. The same words in data are a quotation.
        self._dumps = DumpWatcher(self._masker, is_on=not (is_data or job.settings.trust_exit_code))
        self._live = LiveWriter(job.state.run_file(job.name, run_id, "data" if is_data else self.name), self._masker)
        self._discarded = 0
        self._enlarged = False
        self._at_end = False
        self._has_stopped = False

    @property
    def name(self) -> str:
        return "stdout" if self.destination == 1 else "stderr"

    def start(self, wake: Callable[[], None]) -> Background:
        os.close(self.inlet)
        return Background(self._pump, wake)

    def stop(self) -> None:
        """The command has exited: pass on what is in the pipe now, and do not wait for its end."""
        os.write(self._stopper, b"1")

    def printed(self) -> Printed:
        text, matches = self._excerpt.masked(self._masker), tuple(self._matcher.matches)
        return Printed(text, self._excerpt.size, self.destination == 2, self.is_data, matches, self._dumps.error())

    def printed_so_far(self) -> Printed:
        """For another thread, while the job runs. It includes what is still in the pipe, unless the reader is slow."""
        waiting, give_up_at = select.poll(), time.monotonic() + _TIME_TO_CATCH_UP
        waiting.register(self._source, select.POLLIN)
        while any(events & select.POLLIN for _, events in waiting.poll(0)) and time.monotonic() < give_up_at:
            time.sleep(0.001)
        with self._keeping:
            return Printed(self._excerpt.masked(self._masker), self._excerpt.size, self.destination == 2, self.is_data)

    def would_corrupt(self) -> bool:
        """Whether a second attempt's output would spoil data that this one has delivered."""
        if not self.is_data or not self._excerpt.size or self._held:
            return False
        mode = os.fstat(self.destination).st_mode
        appends = stat.S_ISREG(mode) and fcntl.fcntl(self.destination, fcntl.F_GETFL) & os.O_APPEND
        return not appends and not stat.S_ISCHR(mode)

    def release_held(self) -> None:
        if self._held:
            head, left_out, tail = self._held.parts()
            self._deliver(head + (omission(left_out).encode() if left_out else b"") + tail)

    def close(self) -> bool:
        """Returns False, and keeps the pipe, if a leftover of the job still has it open."""
        if not (self._at_end and self._has_stopped):
            return False
        for fd in (self._source, self._stop, self._stopper):
            os.close(fd)
        return True

    def hand_over(self) -> None:
        hand_over(self._source, None if self._held or self.error else self.destination)

    def _pump(self) -> None:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        poll.register(self._stop, select.POLLIN)
        flush_at = None
        while True:
            ready = dict(poll.poll(None if flush_at is None else 1000 * max(flush_at - time.monotonic(), 0)))
            if self._stop in ready:
                self._drain()
                break
            if ready and not self._carry(_CHUNK):
                poll.unregister(self._source)
            if flush_at is None and self._live.has_news:
                flush_at = time.monotonic() + DELAY
            elif flush_at is not None and time.monotonic() >= flush_at:
                self._live.flush()
                flush_at = None
        self._matcher.finish()
        self._live.finish()
        self._has_stopped = True

    def _drain(self) -> None:
        """One read takes all that a pipe holds, and a leftover that keeps writing cannot prolong it."""
        os.set_blocking(self._source, False)
        with contextlib.suppress(BlockingIOError):
            if not self._at_end and self._carry(fcntl.fcntl(self._source, fcntl.F_GETPIPE_SZ)):
                self._carry(1)  # To learn whether that was the end.
        os.set_blocking(self._source, True)

    def _carry(self, most: int) -> bool:
        """False when there will be no more."""
        if self._discarded > MOST_DISCARDED and isinstance(self.error, BrokenPipeError):
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._source, inheritable=False)
        with self._keeping:
            if data := os.read(self._source, most):
                self.last_output_at = time.monotonic()
                for keeper in (self._excerpt, self._matcher, self._dumps, self._live):
                    keeper.feed(data)
        if not data:
            self._at_end = True
            return False
        if len(data) == _USUAL_PIPE and not self._enlarged:
            self._enlarged = True
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._source, fcntl.F_SETPIPE_SZ, 4 * _CHUNK)
        if self._held:
            self._held.feed(data)
        else:
            self._deliver(data)
        return True

    def _deliver(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest and not self.error:
            try:
                rest = rest[os.write(self.destination, rest) :]
            except BlockingIOError:  # Whoever shares the descriptor has made it non-blocking.
                select.select([], [self.destination], [])
            except OSError as error:
                self.error = error
        self._discarded += len(rest)


def hand_over(pipe: int, destination: int | None) -> None:
    """Leave a pipe to a detached `cat`, so that a leftover that writes to it does not die of SIGPIPE."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    plumbing = ((pipe, 0), (nowhere if destination is None else destination, 1), (nowhere, 2))
    actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in plumbing]
    with contextlib.suppress(OSError):
        os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=actions, setpgroup=0, setsigdef=[signal.SIGPIPE])
    os.close(nowhere)


def make_relays(job: Job, run_id: str) -> tuple[list[Relay], dict[int, int]]:
    """The relays, stderr's first, and the pipe that each of the job's descriptors is to be."""
    streams = [fd for fd in (2, 1) if os.get_inheritable(fd)]  # One that was closed stays closed.
    together = len(streams) == 2 and os.path.samestat(os.fstat(1), os.fstat(2))
    if together and not job.settings.fail_on_stderr:
        both = Relay(job, run_id, 1)  # Only one pipe keeps the order.
        return [both], {1: both.inlet, 2: both.inlet}
    is_data = not together
    if started_by_scheduler():
        from cronward.host.cron_link import stdout_is_logged

        is_data &= not stdout_is_logged()
    relays = [Relay(job, run_id, fd, is_data=fd == 1 and is_data) for fd in streams]
    return relays, {relay.destination: relay.inlet for relay in relays}


def reserve_standard_streams() -> None:
    """If one is closed, the next file that is opened would take its number."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
