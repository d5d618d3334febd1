"""The campaign is a row of rounds: a storm of runs and faults, and then a calm in which everything must come right.

Rounds are two hours apart by the hosts' clocks, so that each has a slot, and starts with no job counted as flapping.
The clocks move only while nothing runs. They lie in the past, since no host may be far ahead of a store.
"""

import math
import random
import time
from collections.abc import Iterator, Sequence
from functools import partial

from campaign.catalog import GRACE, LEASE, SKIPPED, Job
from campaign.checker import monitor_owes
from campaign.faults.strike import Fault, Strike
from campaign.hosts import Host
from campaign.processes import PATIENCE, on_hosts, wait_until
from campaign.world import World

MOST_RUNS_IN_A_ROUND = 1000
MOST_FAULTS_IN_A_ROUND = 40
_APART = 2 * 3600
_BEFORE_SLOT = 12
_PAST_EVERY_RETRY = 25 * 60
_LARGEST_SKEW = 8
_AT_ONCE, _AT_ONCE_WITH_SLOW_ONES = 4, 16
_TRIES_TO_STRIKE, _TRIES_TO_PROBE = 120, 5


class Campaign:
    def __init__(self, world: World, seed: int, faults: Sequence[Fault]) -> None:
        self._world = world
        self._dice = random.Random(seed)
        self._called = [job for job in world.jobs if not job.every]  # Those for which the campaign plays cron.
        self._deck = self._deal([fault for fault in faults if any(map(fault.suits, world.jobs))])

    def play(self, runs: int, faults: int, minutes: float) -> Iterator[str]:
        """Yields a line after each round. None begins once `minutes` have passed."""
        until = time.monotonic() + 60 * minutes
        rounds = max(math.ceil(runs / MOST_RUNS_IN_A_ROUND), math.ceil(faults / MOST_FAULTS_IN_A_ROUND))
        first_slot = (time.time() // _APART - rounds - 1) * _APART
        self._introduce_jobs(first_slot - _APART / 2)
        for number in range(1, rounds + 1):
            slot = first_slot + (number - 1) * _APART
            self._world.rounds_behind = rounds + 3 - number
            self._open_round(number, slot)
            self._storm(math.ceil(runs * number / rounds) if self._called else 0, math.ceil(faults / rounds))
            self._calm(slot)
            yield f"Round {number} of {rounds} is over."
            if time.monotonic() > until:
                break
        self._world.each(self._note_history, self._world.hosts)

    def _deal(self, faults: Sequence[Fault]) -> Iterator[Fault]:
        """One of each first, so that even a short campaign has them all."""
        yield from self._dice.sample(faults, len(faults))
        deck = [fault for fault in faults for _ in range(fault.weight)]
        while deck:
            yield from self._dice.sample(deck, len(deck))

    def _introduce_jobs(self, now: float) -> None:
        """No slot is missed before the job is known, and no room is kept for a dispatcher before it has reported."""
        self._world.ledger.note("round", number=0, slot=now, silent=None)
        self._set_clocks(now)
        jobs = [job for job in self._world.jobs if job.tasks or (job.scheduled and not job.store)]
        self._world.each(self._probe, jobs)
        for host in {host for job in jobs for host in self._world.hosts_of(job)}:
            self._world.ledger.note("status", host=host.name, items=[], runs=host.new_run_ids())

    def _open_round(self, number: int, slot: float) -> None:
        world = self._world
        lines = [(host, job) for host in world.hosts for job in world.jobs_on(host) if job.scheduled and not job.store]
        # The first of them is monitored. A job that is silent twice running has one spell, not two.
        lines = [line for line in lines if line != world.silent and (number > 1 or line[1] is lines[0][1])]
        world.silent = self._dice.choice(lines) if lines else None
        world.ledger.note("round", number=number, slot=slot, silent=world.silent and [s.name for s in world.silent])
        self._set_clocks(slot - _BEFORE_SLOT)
        if world.scheduler:
            world.scheduler.start()

    def _set_clocks(self, now: float) -> None:
        world, shift = self._world, now - time.time()
        for host in world.hosts:
            host.clock.shift = shift + self._dice.uniform(-_LARGEST_SKEW, _LARGEST_SKEW)
        if world.monitor:
            with world.ledger.span("downtime"):
                world.monitor.kill()
                world.monitor.clock.shift = shift
                world.monitor.start()

    def _storm(self, runs: int, faults: int) -> None:
        """Until the campaign has had so many runs."""
        world, dice = self._world, self._dice
        due = sorted((world.runs + dice.uniform(0, 0.7) * (runs - world.runs) for _ in range(faults)), reverse=True)
        strikes = []
        while (made := world.runs + len(world.open_calls)) < runs or due:
            if due and min(due[-1], runs) <= made:
                due.pop()
                if fault := next(self._deck, None):
                    strikes.append(world.begin(partial(self._strike, fault, random.Random(dice.random()))))
            elif dice.random() < 0.02:
                strikes.append(world.begin(dice.choice(world.hosts).watch))
            else:
                self._fire()
        for strike in strikes:
            strike.result()

    def _fire(self) -> None:
        """Fire one job's line: once, twice on one host, or on all hosts together."""
        world, dice = self._world, self._dice
        [job] = dice.choices(self._called, [job.weight for job in self._called])
        hosts = world.hosts_of(job)
        if not job.store or (job.forced and dice.random() < 0.7):
            hosts = [dice.choice(hosts)] * (2 if dice.random() < 0.1 else 1)
        self._wait_for_room()
        failures = [] if job.steady or job.in_burst else ["fail", "fail", *_other_failures(job)]
        plans = ["quick"] * 90 + ["slow"] * 6 + failures
        for host in hosts:
            world.call(host, job, dice.choice(plans))

    def _wait_for_room(self) -> None:
        until = time.monotonic() + PATIENCE
        while not self._has_room() and time.monotonic() < until:
            self._world.a_call_has_exited.wait(0.1)
            self._world.a_call_has_exited.clear()

    def _has_room(self) -> bool:
        """Calls that have lasted a second are waiting for something, and leave the processors to new ones."""
        ages = [time.monotonic() - call.called_at for call in list(self._world.open_calls)]
        return sum(age < 1 for age in ages) < _AT_ONCE and len(ages) < _AT_ONCE_WITH_SLOW_ONES

    def _strike(self, fault: Fault, dice: random.Random) -> None:
        world = self._world
        lines = [(host, job) for job in world.jobs if fault.suits(job) for host in world.hosts_of(job)]
        for _ in range(_TRIES_TO_STRIKE):
            if fault.act(Strike(world, fault, *dice.choice(lines), dice)):
                return
            time.sleep(0.5)

    def _calm(self, slot: float) -> None:
        world = self._world
        if world.scheduler:
            world.scheduler.expect_runs()
            world.scheduler.stop()
        self._wait_for_cronward()
        leases_end = time.monotonic() + LEASE
        for host in world.hosts:
            host.clock.shift += 60  # Past the slot, however short the storm was.
        for job in (job for job in world.jobs if job.only_when_due):
            world.each(lambda call: call.exited.wait(PATIENCE), [world.call(host, job) for host in world.hosts_of(job)])
        world.each(self._probe, [job for job in self._called if not job.store])
        if world.stores:
            time.sleep(max(leases_end - time.monotonic(), 0))
            world.each(self._probe, [job for job in world.jobs if job.store])
        self._wait_for_cronward()
        if monitor := world.monitor:
            time.sleep(max(slot + GRACE + 1 - monitor.clock.now(), 0))

        self._set_clocks(world.hosts[0].clock.now() + _PAST_EVERY_RETRY)
        world.each(self._send_what_waits, world.hosts)
        if world.monitor:
            wait_until(lambda: not monitor_owes(world.ledger.path), every=1)
        self._wait_for_cronward()
        world.ledger.note("settled", processes=on_hosts())

    def _wait_for_cronward(self) -> None:
        """Not for the jobs: one that has lost its cronward would go on for good."""
        wait_until(lambda: not self._world.open_calls)
        wait_until(lambda: all(process["is_job"] for process in on_hosts()), every=0.1)

    def _probe(self, job: Job) -> None:
        """With all faults healed the job must run, on each host. A loaded machine may fail it, but never skip it."""
        world = self._world
        for host in world.hosts_of(job):
            for _ in range(_TRIES_TO_PROBE):
                call = world.call(host, job, probe=True)
                if not call.exited.wait(PATIENCE) or call.process.returncode in (0, SKIPPED):
                    break
                time.sleep(LEASE if job.store else 0)

    def _send_what_waits(self, host: Host) -> None:
        for _ in range(3):
            host.watch()
            status = host.ask("status")
            if not any(item["undelivered_alerts"] for item in status):
                break
        self._world.ledger.note("status", host=host.name, items=status, runs=host.new_run_ids())

    def _note_history(self, host: Host) -> None:
        for job in self._world.jobs_on(host):
            for name in (job.name, *(f"{job.name}/{task}" for task in job.tasks)):
                self._world.ledger.note("history", host=host.name, job=name, runs=host.ask("history", name))


def _other_failures(job: Job) -> list[str]:
    return ["die"] * (job.program == "php") + ["task-fail"] * bool(job.tasks) + ["spam"] * ("webhook" in job.channels)
