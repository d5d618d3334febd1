"""A clock is wrong for some seconds."""

import time

from campaign.faults.strike import Strike, in_use
from campaign.processes import PATIENCE

_ROUND = 2 * 3600
_DAY = 24 * 3600


def step_clock(strike: Strike, *, forward: bool) -> bool:
    """By whole rounds, so that jobs seem due. A step forward also passes the stores' clocks, which are the real one."""
    world, host = strike.world, strike.host
    ahead = strike.dice.choice([_ROUND * (world.rounds_behind + strike.dice.randint(1, 4))] * 2 + [365 * _DAY])
    by = ahead if forward else -_ROUND
    waiting = [job for job in world.jobs if job.only_when_due and host in world.hosts_of(job)]
    with (
        in_use[host.clock],
        strike.held_run(),
        strike.lasting(host=host.name, by=by),
        host.clock.wrong_by(by),
    ):
        calls = [world.call(host, job) for job in waiting]
        strike.contend(strike.dice.uniform(0.5, 2), ("fail", "quick"))
        if strike.dice.random() < 0.5:
            host.watch()
        for call in calls:
            call.exited.wait(PATIENCE)
    return True


def step_monitor_clock(strike: Strike) -> bool:
    """For less than the ten seconds after which it would follow."""
    monitor = strike.world.monitor
    with in_use[monitor], strike.lasting(), monitor.clock.wrong_by(strike.dice.choice([_DAY, -_ROUND])):
        strike.call(strike.dice.choice(["fail", "quick"]))
        time.sleep(2)
    return True
