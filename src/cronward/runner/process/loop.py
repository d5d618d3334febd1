"""The supervisor's one loop: it sleeps until a child ends, a signal comes, or a deadline is near."""

import os
import select
import signal
import time
from collections.abc import Callable

from cronward.core.run import Verdict
from cronward.core.times import NEVER
from cronward.core.verdict import STOPPED, interrupted, timed_out
from cronward.host.libc import usage
from cronward.host.processes import STOP_REQUEST, own_descendants, uptime
from cronward.runner.process.signals import Signals
from cronward.runner.run_locks import RunLocks

_LOOK_AGAIN = 0.1
_GUARD_KILLED = interrupted(signal.SIGKILL)._replace(
    reason="Interrupted: the cronward process that started the run was killed, so the job was ended."
)


def verdict_for(number: int) -> Verdict:
    return STOPPED if number == STOP_REQUEST else interrupted(number)


class Meter:
    """Measures the job's CPU time and peak memory.

    The kernel knows the peak of the largest process. What several hold together is sampled, less often as time passes.
    """

    _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
    _CPU_SHARE = 0.01  # that sampling may take
    _GROWTH_BEFORE_EXEC = 2 * 2**20

    def __init__(self) -> None:
        self.sample_at = NEVER
        self._started = NEVER
        self._sampled = 0

    def start(self) -> None:
        self._started = min(self._started, uptime())
        self.sample_at = uptime() + self._SHORTEST_PAUSE

    def sample(self) -> None:
        before, processes = time.thread_time(), own_descendants()
        self._sampled = max(self._sampled, sum(each.memory(among_others=len(processes) > 1) for each in processes))
        pause = min(max((uptime() - self._started) / 4, self._SHORTEST_PAUSE), self._LONGEST_PAUSE)
        self.sample_at = uptime() + max(pause, (time.thread_time() - before) / self._CPU_SHARE)

    def read(self) -> tuple[float, int]:
        """CPU seconds and bytes, once the job has ended."""
        cpu_time, largest, page_faults = usage(of_children=True)
        # The leader starts as a copy of this process, and the kernel's peak includes that.
        if largest > usage(of_children=False)[1] + self._GROWTH_BEFORE_EXEC:
            return cpu_time, max(largest, self._sampled)
        return cpu_time, self._sampled or min(largest, page_faults * os.sysconf("SC_PAGE_SIZE"))


class Loop:
    def __init__(
        self, signals: Signals, lifeline: int, locks: RunLocks, timeout: float | None, counted: Callable[[float], float]
    ) -> None:
        """`counted` gives the part of the elapsed time that counts against the timeout."""
        self.cut_short: Verdict | None = None  # the first reason to end the run early
        self.leader = 0
        self.status: int | None = None  # the leader's, once it has ended
        self.has_children = False
        self.meter = Meter()
        self._signals = signals
        self._lifeline: int | None = lifeline  # a pipe that closes when the guard dies
        self._locks = locks
        self._timeout = timeout
        self._counted = counted
        self._deadline = NEVER

    @property
    def guard_is_alive(self) -> bool:
        if self._lifeline is None:
            return False
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        return not poll.poll(0)

    def start_clock(self) -> None:
        """The timeout counts from the start of the first attempt."""
        self._deadline = min(self._deadline, uptime() + (self._timeout or NEVER))
        self.meter.start()

    def wait(self, done: Callable[[], object], seconds: float = NEVER) -> None:
        """Until `done()`, or so many seconds have passed, or the run is cut short."""
        until = uptime() + seconds
        self._notice(0)
        while not (done() or self.cut_short or uptime() >= until):
            if uptime() >= self.meter.sample_at:
                self.meter.sample()
            self._notice(min(until, self._deadline, self._locks.next_check(), self.meter.sample_at))

    def wait_by_looking(self, done: Callable[[], object], seconds: float = NEVER) -> None:
        """For what no signal announces."""
        until = uptime() + seconds
        while not (done() or self.cut_short or uptime() >= until):
            self.wait(lambda: False, _LOOK_AGAIN)

    @property
    def may_outlast(self) -> bool:
        """Whether the run is cut short although nobody asked for that, and its locks can still be held."""
        return bool(self.cut_short and (self.cut_short.outcome == "timeout" or self.cut_short == _GUARD_KILLED))

    def outlast(self, done: Callable[[], object]) -> bool:
        """Wait on, although the run is cut short. False if `stop`, a signal or a lost lease ended the wait."""
        first, self._timeout, self._deadline = self.cut_short, None, NEVER
        while self.may_outlast and not done():
            self.cut_short = None
            self.wait_by_looking(done)
            self.cut_short = self.cut_short or first
        has_lasted = self.may_outlast
        self.cut_short = self._locks.lost() or first
        return has_lasted

    def reap(self) -> None:
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.leader:
                    self.status = os.waitstatus_to_exitcode(child[1])
            self.has_children = True
        except ChildProcessError:
            self.has_children = False

    def _notice(self, until: float) -> None:
        verdicts = [verdict_for(number) for number in self._signals.wait(until, self._lifeline)]
        self.reap()
        if self._lifeline is not None and not self.guard_is_alive:
            self._lifeline = None
            verdicts.append(_GUARD_KILLED)
        if self._timeout and uptime() >= self._deadline:
            if (left := self._timeout - self._counted(self._timeout)) > 0:
                self._deadline = uptime() + left
            else:
                verdicts.append(timed_out(self._timeout))
        self.cut_short = self.cut_short or self._locks.lost() or next(iter(verdicts), None)
