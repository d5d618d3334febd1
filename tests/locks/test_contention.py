"""Eight hosts fight over a few keys while things break. The jobs' own ledgers say whether the lock held."""

import contextlib
import random
import shutil
import signal
import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import pytest

from tests.support.command import ROOT, Cronward
from tests.support.contender import MINUTES_PER_SECOND
from tests.support.hosts import each_store
from tests.support.leases import in_clear
from tests.support.proxy import Proxy
from tests.support.system import wait_for

HOSTS = 8
KEYS = 5
LEASE = 1.5
ACQUISITIONS = 500


class Line(NamedTuple):
    event: str
    fence: int
    slot: str
    host: int
    supervisor: int


def read(ledger):
    rows = map(str.split, ledger.read_text().splitlines())
    return [Line(event, int(fence), slot, int(host), int(pid)) for event, fence, slot, _, host, pid in rows]


def violations(lines):
    """Lines are appended as things happen, so their order is the order of events, whatever the clocks say."""
    found, slots, current = set(), set(), 0
    for line in lines:
        if line.event != "start":
            if line.fence != current:
                found.add("overlap")
            continue
        if line.fence <= current:
            found.add("fence did not rise")
        if line.slot in slots:
            found.add("slot ran twice")
        slots.add(line.slot)
        current = line.fence
    return found


class Contest(contextlib.ExitStack):
    def __init__(self, folder, server, *, keys, source=ROOT / "src"):
        super().__init__()
        self.folder, self.server, self.source = folder, server, source
        self.chance = random.Random(5)
        self.ledgers = [folder / f"job{number}" for number in range(keys)]
        self.proxies = []

    def start(self):
        for ledger in self.ledgers:
            ledger.touch()
        first_minute = int(time.monotonic() * MINUTES_PER_SECOND)
        for number in range(HOSTS):
            proxy = self.enter_context(Proxy(self.server.port))
            self.proxies.append(proxy)
            host = Cronward(self.folder / f"host{number}")
            self.callback(host.clean_up)
            arguments = [proxy.url(in_clear(self.server.url)), str(LEASE), str(number), *self.ledgers]
            env = host.env | {"PYTHONPATH": str(self.source), "HOST": str(number), "FIRST_MINUTE": str(first_minute)}
            command = [sys.executable, "-P", ROOT / "tests/support/contender.py", *arguments]
            contender = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self.callback(contender.wait)
            self.callback(contender.kill)
        wait_for(lambda: len({line.host for line in self.starts()}) > HOSTS // 2, timeout=90)

    def starts(self):
        return [line for ledger in self.ledgers for line in read(ledger) if line.event == "start"]

    def violations(self):
        return set().union(*(violations(read(ledger)) for ledger in self.ledgers))

    @contextlib.contextmanager
    def lingering(self, ledger):
        """Make the key's next job stay for the length of the block."""
        seen = {line.fence for line in read(ledger) if line.event == "alive"}
        ledger.with_suffix(".linger").touch()
        holder = wait_for(lambda: [line for line in read(ledger) if line.event == "alive" and line.fence not in seen])[
            0
        ]
        yield holder
        ledger.with_suffix(f".{holder.fence}").unlink()

    def let_others_try(self):
        before = sum(proxy.connections for proxy in self.proxies)
        wait_for(lambda: sum(proxy.connections for proxy in self.proxies) > before + 8 * len(self.ledgers))

    def outlast_the_lease(self, ledger):
        with self.lingering(ledger) as holder:
            time.sleep(LEASE / 2)
            self.proxies[holder.host].cut()
            time.sleep(LEASE / 2)
            self.let_others_try()

    def kill_the_holder(self, ledger):
        with self.lingering(ledger) as holder, contextlib.suppress(psutil.NoSuchProcess):
            supervisor = psutil.Process(holder.supervisor)
            guard = supervisor.parent()
            victims = self.chance.choice([[guard], [supervisor], [guard, supervisor], [guard, supervisor]])
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in victims:
                    process.send_signal(number)

    def partition_the_holder(self, ledger):
        """Heal it once another host has the lock, so that the old holder's requests arrive late."""
        with self.lingering(ledger) as holder:
            self.proxies[holder.host].freeze()
            with self.lingering(ledger):
                self.proxies[holder.host].thaw()
                self.let_others_try()

    def freeze_the_store(self, ledger):
        with self.lingering(ledger), self.server.frozen():
            time.sleep(self.chance.uniform(0.3, 1.2) * LEASE)

    def cut_connections(self, _ledger):
        for _ in range(20):
            self.chance.choice(self.proxies).cut()
            time.sleep(0.01)


@pytest.mark.timeout(600)
@each_store
def test_no_overlap_no_slot_twice_and_rising_fences(tmp_path, server):
    with Contest(tmp_path, server, keys=KEYS) as contest:
        contest.start()
        faults = [contest.outlast_the_lease, contest.partition_the_holder, contest.freeze_the_store]
        faults += [contest.kill_the_holder] * 5 + [contest.cut_connections] * 5
        contest.chance.shuffle(faults)
        for number, fault in enumerate(faults):
            fault(contest.ledgers[number % KEYS])
        wait_for(lambda: time.sleep(0.2) or len(contest.starts()) >= ACQUISITIONS, timeout=500)
    assert contest.violations() == set()
    assert len({line.host for line in contest.starts()}) == HOSTS


@pytest.mark.parametrize(
    ("server", "file", "code", "broken", "fault", "violation"),
    [
        (
            "redis",
            "lease.py",
            "store.renew(self._key, self._request.owner, self._request.lease_ms)",
            "True",
            Contest.outlast_the_lease,
            "overlap",
        ),
        (
            "redis",
            "stores/redis.py",
            "if old[1] ~= ARGV[1] then return 0 end",
            "",
            Contest.partition_the_holder,
            "overlap",
        ),
        ("postgres", "stores/sql.py", '"owner = %(owner)s"', '"true"', Contest.partition_the_holder, "overlap"),
        ("redis", "protocol.py", "if held or claimed:", "if held:", Contest.cut_connections, "slot ran twice"),
    ],
    indirect=["server"],
    ids=["no renewal", "no owner check in Redis", "no owner check in SQL", "no slot check"],
)
def test_the_ledger_catches_a_broken_copy_of_the_protocol(tmp_path, server, file, code, broken, fault, violation):
    path = shutil.copytree(ROOT / "src", tmp_path / "src") / "cronward/locks" / file
    assert path.read_text().count(code) == 1
    path.write_text(path.read_text().replace(code, broken))
    with Contest(tmp_path, server, keys=1, source=tmp_path / "src") as contest:
        contest.start()
        # A race can be lost by luck, so the fault is repeated until it shows.
        wait_for(lambda: fault(contest, contest.ledgers[0]) or violation in contest.violations(), timeout=90)
