"""What befalls `cronward cron`. After each, its jobs must run again."""

import time
from collections.abc import Callable

from campaign.faults.signals import kill_all
from campaign.faults.strike import Strike, in_use
from campaign.processes import wait_until
from campaign.scheduler import Scheduler

_SOME_SLOTS = 6  # seconds


def disturb_container(disturb: Callable[[Strike, Scheduler], None], strike: Strike, *, by: int = 0) -> bool:
    """`by` is a step of its clock meanwhile."""
    world, host = strike.world, strike.host
    with in_use[world.scheduler]:
        since = time.monotonic()
        wait_until(lambda: world.ledger.last_start(host.name, strike.job.name) > since, 10)
        with strike.lasting(host=host.name, by=by), host.clock.wrong_by(by):
            disturb(strike, world.scheduler)
        world.scheduler.expect_runs()
    return True


def kill(strike: Strike, scheduler: Scheduler) -> None:
    kill_all(strike.world, strike.host)
    scheduler.processes.pop().wait()
    scheduler.start()


def restart(_: Strike, scheduler: Scheduler) -> None:
    scheduler.stop()
    scheduler.start()
    time.sleep(_SOME_SLOTS)


def replace(_: Strike, scheduler: Scheduler) -> None:
    """As in a deployment: for a while the old and the new one share the state directory."""
    scheduler.start()
    time.sleep(_SOME_SLOTS)
    scheduler.stop()
