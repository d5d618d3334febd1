"""All that the campaign sets up, and the calls of `cronward run` that it makes there."""

import contextlib
import dataclasses
import itertools
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from campaign.catalog import GRACE, HOSTS, LEASE, Job
from campaign.endpoints import Channel, Relay
from campaign.hosts import Host, crontab_line
from campaign.ledger import Ledger
from campaign.monitor import PING_KEY, Monitor
from campaign.processes import wait_until
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB, Postgres, Redis

T = TypeVar("T")
_SERVERS = {"redis": Redis, "postgres": Postgres, "mysql": MariaDB}


@dataclasses.dataclass
class Call:
    """One firing of a crontab line. `process` is the cronward that cron would have started."""

    number: int
    host: Host
    job: Job
    process: subprocess.Popen[bytes]
    called_at: float
    release: Path  # A job with the plan "hold" goes on until this exists.
    exited: threading.Event = dataclasses.field(default_factory=threading.Event)


class World(contextlib.ExitStack):
    def __init__(self, folder: Path, jobs: Sequence[Job], source: Path | None) -> None:
        super().__init__()
        self.jobs = jobs
        self.ledger = Ledger(folder / "ledger")
        self.calls: list[Call] = []
        self.silent: tuple[Host, Job] | None = None  # whose crontab line is gone in this round
        self._folder = folder
        self._numbers = itertools.count(1)
        self._threads = ThreadPoolExecutor(256)
        self._environment = {"PATH": "/usr/bin:/bin"} | ({"PYTHONPATH": str(source)} if source else {})

    def build(self) -> None:
        self.callback(self._threads.shutdown, wait=False)
        (self._folder / "releases").mkdir()
        self.ledger.note("settings", lease=LEASE, grace=GRACE, jobs=[dataclasses.asdict(job) for job in self.jobs])
        needed = sorted({job.store for job in self.jobs if job.store})
        self.stores = dict(zip(needed, self.each(lambda s: self.enter_context(_SERVERS[s]()), needed), strict=True))
        self.proxies = {
            (host, store): self.enter_context(Proxy(server.port))
            for host in HOSTS
            for store, server in self.stores.items()
        }
        self.channels = {name: self.enter_context(Channel(name, self.ledger)) for name in self._channel_names()}
        self.monitor, monitor_url = self._build_monitor() if "monitor" in self.channels else (None, "")
        self.hosts = [Host(name, self._folder / name, self._environment) for name in HOSTS]
        for host in self.hosts:
            urls = {store: self.proxies[host.name, store].url(server.url) for store, server in self.stores.items()}
            host.configure(self.jobs, urls, self.channels, monitor_url)
            # The small disk goes with the namespace, and its log is what explains a violation.
            self.callback(shutil.copytree, host.disk, host.folder / "last-disk")
        threading.Thread(target=self._note_stalls, daemon=True).start()

    def begin(self, work: Callable[[], T]) -> Future[T]:
        return self._threads.submit(work)

    def each(self, work: Callable[..., T], items: Iterable[object]) -> list[T]:
        """All at once."""
        return list(self._threads.map(work, items))

    def call(self, host: Host, job: Job, plan: str = "quick", *, probe: bool = False) -> Call:
        """`plan` is "quick", "slow", "fail" or "hold"."""
        number, forced = next(self._numbers), job.forced or (probe and bool(job.store or job.only_when_due))
        release = self._folder / "releases" / str(number)
        variables = {
            "CAMPAIGN_LEDGER": str(self.ledger.path),
            "CAMPAIGN_CALL": str(number),
            "CAMPAIGN_PLAN": plan,
            "CAMPAIGN_CHILD": "1" if job.has_child and plan in ("slow", "hold") else "",
            "CAMPAIGN_RELEASE": str(release),
        }
        facts = {"host": host.name, "job": job.name, "plan": plan, "forced": forced, "probe": probe}
        self.ledger.note("call", call=number, clock=host.clock(), **facts)
        process = host.start(crontab_line(job, forced=forced), variables, subprocess.DEVNULL)
        call = Call(number, host, job, process, time.monotonic(), release)
        self.calls.append(call)
        threading.Thread(target=self._await_exit, args=[call], daemon=True).start()
        return call

    def wait_for_start(self, call: Call) -> bool:
        """False if its job is not running, as after a skip."""
        wait_until(lambda: call.exited.is_set() or self.ledger.has_started(call.number))
        return not call.exited.is_set()

    def _await_exit(self, call: Call) -> None:
        self.ledger.note("exit", call=call.number, code=call.process.wait())
        call.exited.set()

    def _channel_names(self) -> list[str]:
        names = {channel for job in self.jobs for channel in job.channels}
        return sorted(names | {"monitor" for job in self.jobs if job.monitored})

    def _build_monitor(self) -> tuple[Monitor, str]:
        monitor = Monitor(self._folder / "monitor", self.channels["monitor"].command, self._environment)
        self.callback(monitor.kill)
        relay = self.enter_context(Relay(monitor.port, monitor.clock, self.ledger))
        return monitor, f"http://{relay.address}/ping/{PING_KEY}/"

    def _note_stalls(self) -> None:
        """A machine so loaded that a sleeper wakes a tenth of a lease late is, for that time, a frozen machine."""
        while True:
            since = time.monotonic()
            time.sleep(0.05)
            if time.monotonic() - since > 0.05 + LEASE / 10:
                self.ledger.note("stall", since=since)
