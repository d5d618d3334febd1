"""Alerts are hard to deliver."""

import time

from campaign.catalog import SKIPPED
from campaign.faults.strike import Strike, in_use
from campaign.processes import PATIENCE, wait_until

_LONGEST_DELAY = 6  # A sender waits ten seconds.


def take_channel_down(strike: Strike) -> bool:
    names = [*strike.job.channels, *["monitor"] * 2 * strike.job.monitored]
    channel = strike.world.channels[strike.dice.choice(names)]
    with in_use[channel], strike.lasting():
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


def burst(strike: Strike) -> bool:
    """Many jobs fail at once. The channel is slow until all have, so that it does not matter how fast the host is."""
    world = strike.world
    jobs, channel = [job for job in world.jobs if job.in_burst], world.channels["webhook"]
    with in_use[channel]:
        channel.mode = "slow"
        calls = [world.call(strike.host, job, "fail") for job in jobs]
        wait_until(lambda: all(world.ledger.has("end", call.number) for call in calls), _LONGEST_DELAY, every=0.1)
        time.sleep(1)
        world.ledger.note("burst", calls=[call.number for call in calls if world.ledger.has("end", call.number)])
        channel.mode = "up"
        for call in calls:
            call.exited.wait(PATIENCE)
    return strike.landed()
