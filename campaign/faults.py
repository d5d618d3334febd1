"""The faults. Each makes the calls that give it something to break, and heals before it returns.

It returns False if it found nothing to hit. It then does not count, and is tried again.
"""

import contextlib
import errno
import random
import signal
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from campaign.catalog import GRACE, LEASE, SKIPPED, Job
from campaign.hosts import Host
from campaign.processes import PATIENCE, children, on_hosts, send, wait_until
from campaign.world import Call, World

_in_use: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)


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

    def lasting(self, **where: str) -> contextlib.AbstractContextManager[None]:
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
        hosts = self.world.hosts if self.job.store else [self.host]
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


def _parts(call: Call) -> dict[str, list[int]]:
    guard = [call.process.pid] if call.process.returncode is None else []
    supervisor = children(guard)
    job = children(supervisor)
    parts = {"guard": guard, "supervisor": supervisor, "cronward": guard + supervisor, "job": job}
    return parts | {"run": guard + supervisor + job + children(job)}


def _at_some_moment(strike: Strike, part: str) -> Call:
    """Returns at a random moment of a new run. Most of the danger is in the milliseconds around the job."""
    moments = ["working", "working", "forking"] + ["ending"] * (part != "job")
    moment = strike.dice.choice(moments + ["starting", "notifying"] * (part in ("guard", "cronward", "run")))
    call = strike.call(strike.dice.choice(["fail", "slow"]) if moment in ("ending", "notifying") else "hold")

    def until(condition: Callable[[dict[str, list[int]]], object]) -> None:
        wait_until(lambda: call.exited.is_set() or condition(_parts(call)), every=0.001)

    if moment == "working":
        strike.world.wait_for_start(call)
    elif moment != "starting":
        until(lambda parts: parts["supervisor" if moment == "forking" and part != "job" else "job"])
    if moment in ("ending", "notifying"):
        until(lambda parts: not parts["job" if moment == "ending" else "supervisor"])
    time.sleep(strike.dice.uniform(0, {"working": 0.5, "starting": 0.1, "notifying": 0.1}.get(moment, 0.005)))
    return call


def _kill(part: str, strike: Strike) -> bool:
    """A job that holds is not released afterwards: if it ends, cronward has ended it."""
    call = _at_some_moment(strike, part)
    pids = _parts(call)[part]
    if len(pids) > 1:
        send(pids, signal.SIGSTOP)  # Or the later ones would see the first die.
    if not send(pids, signal.SIGKILL):
        call.release.touch()
        return False
    strike.hit([call.number], part, "killed")
    if strike.dice.random() < 0.7:
        strike.contend(strike.outage() if strike.job.store else 0)
    return strike.landed()


def _kill_host(strike: Strike) -> bool:
    """Every process at once, as in a power cut: runs, jobs, `watch` and the senders of alerts."""
    world, host = strike.world, strike.host
    _at_some_moment(strike, "run")
    with host.booted:
        calls = {call.number for call in list(world.calls) if call.host is host and not call.exited.is_set()}

        def none_is_left() -> bool:
            found = [process for process in on_hosts() if process["host"] == host.name]
            calls.update(process["call"] for process in found if process["call"])
            for number in (signal.SIGSTOP, signal.SIGKILL):
                send([process["pid"] for process in found], number)
            return not found

        wait_until(lambda: none_is_left() and none_is_left())
        strike.hit(sorted(calls), "run", "killed")
    return strike.landed()


def _freeze(part: str, strike: Strike) -> bool:
    call = _at_some_moment(strike, part)
    pids = _parts(call)[part]
    if frozen := send(pids, signal.SIGSTOP):
        with strike.lasting(host=strike.host.name):
            strike.hit([call.number], part, "frozen")
            strike.contend(strike.outage())
            send(pids, signal.SIGCONT)
        time.sleep(0.3)
    call.release.touch()
    return frozen


def _hang(strike: Strike) -> bool:
    job = strike.job
    with strike.held_run() as call:
        if not call:
            return False
        time.sleep(job.warn_after + (GRACE + 1) * job.monitored)
        # The run's own processes may be slow to notice, but after a whole pass of watch there is no excuse.
        if not strike.host.watch():
            return False
        strike.world.ledger.note("overdue", call=call.number)
        return not call.exited.wait(0.5) and strike.landed()


def _outlast_timeout(strike: Strike) -> bool:
    with strike.held_run() as call:
        return bool(call and call.exited.wait(PATIENCE)) and strike.landed()


def _delete_lock_files(strike: Strike) -> bool:
    with strike.held_run() as call:
        if not call:
            return False
        with strike.lasting():
            for path in strike.host.lock_files(strike.job):
                path.unlink(missing_ok=True)
            strike.contend(0.5)
    return True


def _fill_disk(strike: Strike) -> bool:
    filler, over = strike.host.disk / "filler", threading.Event()

    def fill() -> None:
        with filler.open("ab", buffering=0) as file:
            while not over.is_set():
                try:
                    file.write(bytes(1 << 20))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    over.wait(0.02)  # and then take whatever has been freed

    with _in_use[filler], strike.between_ups_and_downs(), strike.lasting(host=strike.host.name):
        filling = strike.world.begin(fill)
        strike.contend(strike.dice.uniform(2, 8), ("fail", "quick"))
        over.set()
        filling.result()
        filler.unlink()
    return True


def _lock_history(strike: Strike) -> bool:
    """As a forgotten sqlite3 shell does, or a cronward that was stopped in the middle of a transaction."""
    path = strike.host.state / "history.db"
    if not path.exists():
        return False
    with _in_use[path], strike.between_ups_and_downs(), strike.lasting(host=strike.host.name):
        shell = sqlite3.connect(path, timeout=PATIENCE)
        shell.execute("BEGIN EXCLUSIVE")
        strike.contend(strike.dice.uniform(1, 8), ("fail", "quick"))
        shell.close()
    return True


def _take_channel_down(strike: Strike) -> bool:
    names = [*strike.job.channels, *["monitor"] * 2 * strike.job.monitored]
    channel = strike.world.channels[strike.dice.choice(names)]
    with _in_use[channel], strike.lasting():
        channel.mode = strike.dice.choice(["refusing", "refusing", "mute"])
        for _ in range(5):
            call = strike.call("fail")
            call.exited.wait(PATIENCE if channel.mode == "refusing" else 1)
            if call.process.returncode != SKIPPED:
                break
            time.sleep(0.3)
        strike.contend(strike.dice.uniform(0, 4), ("fail", "quick"))
        channel.mode = "up"
    return True


def _kill_monitor(strike: Strike) -> bool:
    monitor = strike.world.monitor
    assert monitor
    with _in_use[monitor]:
        call = _at_some_moment(strike, "run")
        with strike.world.ledger.span("downtime"), strike.lasting():
            monitor.kill()
            call.release.touch()
            strike.contend(strike.dice.uniform(0, 3), ("fail", "quick"))
            monitor.start()
    return True


def _disturb_store(disturb: Callable[[Strike], None], strike: Strike, *, one_host: bool = False) -> bool:
    where = {"store": strike.job.store} | ({"host": strike.host.name} if one_host else {})
    with _in_use[strike.job.store], strike.held_run(), strike.lasting(**where):
        disturb(strike)
    return True


def _freeze_store(strike: Strike) -> None:
    with strike.world.stores[strike.job.store].frozen():
        strike.contend(strike.outage())


def _partition(strike: Strike) -> None:
    proxy = strike.world.proxies[strike.host.name, strike.job.store]
    proxy.freeze()
    strike.contend(strike.outage())
    proxy.thaw()


def _cut(strike: Strike) -> None:
    proxy = strike.world.proxies[strike.host.name, strike.job.store]
    proxy.refusing = True
    proxy.cut()
    strike.contend(strike.outage())
    proxy.refusing = False


def _flush(strike: Strike) -> None:
    strike.world.stores[strike.job.store].lose_data()
    strike.contend(0.5)


def _runs_when_called(job: Job) -> bool:
    return job.forced or not (job.store or job.only_when_due)


def _any(_: Job) -> bool:
    return True


def _shared(job: Job) -> bool:
    return bool(job.store) and job.forced


FAULTS = (
    Fault("kill-job", 2, _runs_when_called, partial(_kill, "job")),
    Fault("kill-supervisor", 3, _runs_when_called, partial(_kill, "supervisor")),
    Fault("kill-guard", 3, _any, partial(_kill, "guard")),
    Fault("kill-cronward", 4, _any, partial(_kill, "cronward")),
    Fault("kill-host", 1, _runs_when_called, _kill_host),
    Fault("kill-monitor", 1, lambda job: job.monitored, _kill_monitor),
    Fault("freeze-supervisor", 1, _runs_when_called, partial(_freeze, "supervisor")),
    Fault("freeze-run", 1, _runs_when_called, partial(_freeze, "run")),
    Fault("hang", 2, lambda job: _runs_when_called(job) and job.warn_after < LEASE, _hang),
    Fault("time-out", 1, lambda job: job.timeout, _outlast_timeout),
    Fault("delete-lock", 2, _runs_when_called, _delete_lock_files),
    Fault("fill-disk", 2, _runs_when_called, _fill_disk),
    Fault("lock-history", 1, _runs_when_called, _lock_history),
    Fault("channel-down", 2, _runs_when_called, _take_channel_down),
    Fault("freeze-store", 1, _shared, partial(_disturb_store, _freeze_store)),
    Fault("partition", 1, _shared, partial(_disturb_store, _partition, one_host=True)),
    Fault("cut-store", 1, _shared, partial(_disturb_store, _cut, one_host=True)),
    Fault("flush-store", 1, lambda job: _shared(job) and job.store == "redis", partial(_disturb_store, _flush)),
)
