"""Processes are killed or frozen."""

import signal
import time
from collections.abc import Callable

from campaign.faults.strike import Strike, in_use
from campaign.hosts import Host
from campaign.processes import children, on_hosts, send, wait_until
from campaign.world import Call, World


def parts(call: Call) -> dict[str, list[int]]:
    guard = [call.process.pid] if call.process.returncode is None else []
    supervisor = children(guard)
    job = children(supervisor)
    parts = {"guard": guard, "supervisor": supervisor, "cronward": guard + supervisor, "job": job}
    return parts | {"run": guard + supervisor + job + children(job)}


def at_some_moment(strike: Strike, part: str) -> Call:
    """Returns at a random moment of a new run. Most of the danger is in the milliseconds around the job."""
    moments = ["working", "working", "forking"] + ["ending"] * (part != "job")
    moment = strike.dice.choice(moments + ["starting", "notifying"] * (part in ("guard", "cronward", "run")))
    call = strike.call(strike.dice.choice(["fail", "slow"]) if moment in ("ending", "notifying") else "hold")

    def until(condition: Callable[[dict[str, list[int]]], object]) -> None:
        wait_until(lambda: call.exited.is_set() or condition(parts(call)), every=0.001)

    if moment == "working":
        strike.world.wait_for_start(call)
    elif moment != "starting":
        until(lambda parts: parts["supervisor" if moment == "forking" and part != "job" else "job"])
    if moment in ("ending", "notifying"):
        until(lambda parts: not parts["job" if moment == "ending" else "supervisor"])
    time.sleep(strike.dice.uniform(0, {"working": 0.5, "starting": 0.1, "notifying": 0.1}.get(moment, 0.005)))
    return call


def kill(part: str, strike: Strike) -> bool:
    """A job that holds is not released afterwards: if it ends, cronward has ended it."""
    call = at_some_moment(strike, part)
    pids = parts(call)[part]
    if len(pids) > 1:
        send(pids, signal.SIGSTOP)  # Or the later ones would see the first die.
    if not send(pids, signal.SIGKILL):
        call.release.touch()
        return False
    strike.hit([call.number], part, "killed")
    if strike.dice.random() < 0.7:
        strike.contend(strike.outage() if strike.job.store else 0)
    return strike.landed()


def kill_all(world: World, host: Host) -> None:
    """Every process at once, as in a power cut: runs, jobs, `watch` and the senders of alerts."""
    calls = {call.number for call in list(world.open_calls) if call.host is host}

    def none_is_left() -> bool:
        found = [process for process in on_hosts() if process["host"] == host.name]
        calls.update(process["call"] for process in found if process["call"])
        for number in (signal.SIGSTOP, signal.SIGKILL):
            send([process["pid"] for process in found], number)
        return not found

    wait_until(lambda: none_is_left() and none_is_left())
    world.ledger.note("hit", calls=sorted(calls), part="run", how="killed")


def kill_host(strike: Strike, *, reboot: bool = False) -> bool:
    at_some_moment(strike, "run")
    with strike.host.booted, strike.lasting(host=strike.host.name):
        kill_all(strike.world, strike.host)
        if reboot:
            strike.host.begin_boot()
    strike.contend(0)
    return True


def freeze(part: str, strike: Strike) -> bool:
    call = at_some_moment(strike, part)
    pids = parts(call)[part]
    if frozen := send(pids, signal.SIGSTOP):
        with strike.lasting(host=strike.host.name):
            strike.hit([call.number], part, "frozen")
            strike.contend(strike.outage())
            send(pids, signal.SIGCONT)
        time.sleep(0.3)
    call.release.touch()
    return frozen


def kill_monitor(strike: Strike) -> bool:
    monitor = strike.world.monitor
    assert monitor
    with in_use[monitor]:
        call = at_some_moment(strike, "run")
        with strike.world.ledger.span("downtime"), strike.lasting():
            monitor.kill()
            call.release.touch()
            strike.contend(strike.dice.uniform(0, 3), ("fail", "quick"))
            monitor.start()
    return True
