"""All that the campaign sets up, and the calls of `cronward run` that it makes there."""

import contextlib
import dataclasses
import itertools
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from campaign.catalog import CONTAINER, GRACE, LEASE, WEB_HOSTS, Job
from campaign.docker import Docker
from campaign.endpoints import Channel, Relay
from campaign.hosts import Host, crontab_line
from campaign.ledger import Ledger
from campaign.monitor import PING_KEY, Monitor
from campaign.processes import wait_until
from campaign.scheduler import Scheduler
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB, Postgres, Redis, SentinelGroup

T = TypeVar("T")
# The Sentinel waits to be told, since on a loaded machine it would fail over at times that the ledger does not know.
_SENTINEL = partial(SentinelGroup, sentinels=1, down_after=3600)
_SERVERS = {"redis": Redis, "sentinel": _SENTINEL, "postgres": Postgres, "mysql": MariaDB}


@dataclasses.dataclass(eq=False)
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
    def __init__(self, folder: Path, jobs: Sequence[Job]) -> None:
        super().__init__()
        self.jobs = jobs
        self.ledger = Ledger(folder / "ledger")
        self.open_calls: set[Call] = set()
        self.a_call_has_exited = threading.Event()
        self.runs = 0  # that have ended, without tasks and those of the scheduler
        self.rounds_behind = 0  # how far the hosts' clocks are behind the stores'
        self.silent: tuple[Host, Job] | None = None  # whose crontab line is gone in this round
        self._folder = folder
        self._numbers = itertools.count(1)
        self._threads = ThreadPoolExecutor(256)
        self._environment = {"PATH": "/usr/bin:/bin", "CAMPAIGN_LEDGER": str(self.ledger.path)}

    def build(self) -> None:
        self.callback(self._threads.shutdown, wait=False)
        (self._folder / "releases").mkdir()
        self.ledger.note("settings", lease=LEASE, grace=GRACE, jobs=[dataclasses.asdict(job) for job in self.jobs])
        needed = sorted({job.store for job in self.jobs if job.store})
        self.stores = dict(zip(needed, self.each(lambda s: self.enter_context(_SERVERS[s]()), needed), strict=True))
        self.proxies = {
            (host, store): self.enter_context(Proxy(server.port))
            for host in WEB_HOSTS
            for store, server in self.stores.items()
            if store != "sentinel"
        }
        self.channels = {name: self.enter_context(Channel(name, self.ledger)) for name in self._channel_names()}
        self.monitor, monitor_url = self._build_monitor() if "monitor" in self.channels else (None, "")
        hosts: dict[str, Host] = {}
        self._environment["CAMPAIGN_DOCKER_PORT"] = str(self.enter_context(Docker(hosts)).server_address[1])
        for name in sorted({name for job in self.jobs for name in job.hosts}):
            hosts[name] = self._build_host(name, monitor_url)
        self.hosts = list(hosts.values())
        container = hosts.get(CONTAINER)
        self.scheduler = container and Scheduler(container, self.jobs_on(container), self.ledger)
        threading.Thread(target=self._note_stalls, daemon=True).start()

    def jobs_on(self, host: Host) -> list[Job]:
        return [job for job in self.jobs if host.name in job.hosts]

    def hosts_of(self, job: Job) -> list[Host]:
        """Those that have its crontab line in this round."""
        return [host for host in self.hosts if host.name in job.hosts and (host, job) != self.silent]

    def begin(self, work: Callable[[], T]) -> Future[T]:
        return self._threads.submit(work)

    def each(self, work: Callable[..., T], items: Iterable[object]) -> list[T]:
        """All at once."""
        return list(self._threads.map(work, items))

    def call(
        self, host: Host, job: Job, plan: str = "quick", *, probe: bool = False, crontab: Mapping[str, str] = {}
    ) -> Call:
        """`plan` is one that the files in `jobs/` know. `crontab` has variables that are set above the line."""
        number, forced = next(self._numbers), job.forced or (probe and bool(job.store or job.only_when_due))
        release = self._folder / "releases" / str(number)
        variables = {
            **crontab,
            "CAMPAIGN_CALL": str(number),
            "CAMPAIGN_PLAN": plan,
            "CAMPAIGN_CHILD": "1" if job.has_child and plan in ("slow", "hold") else "",
            "CAMPAIGN_RELEASE": str(release),
            "CAMPAIGN_TASKS": " ".join(job.tasks),
        }
        facts = {"host": host.name, "job": job.name, "plan": plan, "forced": forced, "probe": probe}
        with host.booted:
            self.ledger.note("call", call=number, clock=host.clock.now(), **facts)
            process = host.start(crontab_line(job, forced=forced), variables)
            call = Call(number, host, job, process, time.monotonic(), release)
            self.open_calls.add(call)
        threading.Thread(target=self._await_exit, args=[call], daemon=True).start()
        return call

    def wait_for_start(self, call: Call) -> bool:
        """False if its job is not running, as after a skip."""
        wait_until(lambda: call.exited.is_set() or self.ledger.has("start", call.number))
        return not call.exited.is_set()

    def _await_exit(self, call: Call) -> None:
        self.ledger.note("exit", call=call.number, code=call.process.wait())
        with call.host.booted:  # A fault that is killing the host must still find the call.
            self.open_calls.discard(call)
        if not call.job.only_when_due:  # A call that is not due is no run.
            self.runs += 1
        call.exited.set()
        self.a_call_has_exited.set()

    def _channel_names(self) -> list[str]:
        names = {channel for job in self.jobs for channel in job.channels}
        return sorted(names | {"monitor" for job in self.jobs if job.monitored})

    def _build_host(self, name: str, monitor_url: str) -> Host:
        host = Host(name, self._folder / name, self._environment)
        self.callback(host.close)
        urls = {store: server.url for store, server in self.stores.items()}
        urls |= {store: proxy.url(urls[store]) for (owner, store), proxy in self.proxies.items() if owner == name}
        host.configure(self.jobs_on(host), urls, self.channels, monitor_url)
        # The small disk goes with the namespace, and its log is what explains a violation.
        self.callback(shutil.copytree, host.disk, host.folder / "last-disk", symlinks=True)
        return host

    def _build_monitor(self) -> tuple[Monitor, str]:
        monitor = Monitor(self._folder / "monitor", self.channels, self._environment)
        self.callback(monitor.kill)
        relay = self.enter_context(Relay(monitor.port, monitor.clock.now, self.ledger))
        return monitor, f"http://{relay.address}/ping/{PING_KEY}/"

    def _note_stalls(self) -> None:
        """A machine so loaded that a sleeper wakes a tenth of a lease late is, for that time, a frozen machine."""
        while True:
            since = time.monotonic()
            time.sleep(0.05)
            if time.monotonic() - since > 0.05 + LEASE / 10:
                self.ledger.note("stall", since=since)
