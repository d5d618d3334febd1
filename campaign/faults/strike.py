"""What all faults share."""

import contextlib
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from campaign.catalog import LEASE, Job
from campaign.hosts import Host
from campaign.world import Call, World

in_use: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)


class Fault(NamedTuple):
    name: str
    weight: int
    suits: Callable[[Job], object]  # the jobs that it can be aimed at
    act: Callable[["Strike"], bool]


class Strike:
    """One fault, aimed at one job on one host."""

    def __init__(self, world: World, fault: Fault, host: Host, job: Job, dice: random.Random) -> None:
        self.world, self.host, self.job, self.dice = world, host, job, dice
        self._name = fault.name

    def lasting(self, **where: object) -> contextlib.AbstractContextManager[None]:
        return self.world.ledger.span("fault", name=self._name, **where)

    def landed(self) -> bool:
        self.world.ledger.note("fault", since=time.monotonic(), name=self._name)
        return True

    def hit(self, calls: Sequence[int], part: str, how: str) -> None:
        self.world.ledger.note("hit", calls=calls, part=part, how=how)

    def call(self, plan: str) -> Call:
        return self.world.call(self.host, self.job, plan)

    @contextlib.contextmanager
    def held_run(self) -> Iterator[Call | None]:
        """A run that goes on until the block ends. None if the job did not start."""
        call = self.call("hold")
        try:
            yield call if self.world.wait_for_start(call) else None
        finally:
            call.release.touch()

    def contend(self, seconds: float, plans: Sequence[str] = ("slow",)) -> None:
        """Call the job again and again for so long, and once more after it, from each host that shares its lock."""
        hosts = self.world.hosts_of(self.job) if self.job.store else [self.host]
        until = time.monotonic() + seconds
        while True:
            is_last = time.monotonic() >= until
            self.world.call(self.dice.choice(hosts), self.job, self.dice.choice(plans)).exited.wait(2)
            if is_last:
                return
            time.sleep(min(0.7, max(until - time.monotonic(), 0)))

    @contextlib.contextmanager
    def between_ups_and_downs(self) -> Iterator[None]:
        """So that the job's state often changes just as the fault begins or heals."""
        self.contend(0, ("fail", "quick"))
        yield
        self.contend(0, ("fail", "quick"))

    def outage(self) -> float:
        """Either well within a lease, or longer than one."""
        return LEASE * self.dice.choice([self.dice.uniform(0.1, 0.4), self.dice.uniform(1.0, 1.3)])
