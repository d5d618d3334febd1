"""Jobs misbehave, or are hard to supervise."""

import time

from campaign.catalog import GRACE
from campaign.faults.strike import Strike
from campaign.processes import PATIENCE


def hang(strike: Strike) -> bool:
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


def outlast_timeout(strike: Strike) -> bool:
    with strike.held_run() as call:
        return bool(call and call.exited.wait(PATIENCE)) and strike.landed()


def hide(strike: Strike) -> bool:
    """The job becomes another user, whose processes /proc does not show, and outlasts its timeout."""
    call = strike.call(strike.dice.choice(["sudo", "sudo", "setuid"]))
    if not strike.world.wait_for_start(call):
        return False
    strike.contend(strike.job.timeout + 3)
    return strike.landed()


def outlast_timeout_elsewhere(strike: Strike) -> bool:
    """Behind `docker exec`, where cronward cannot end it."""
    with strike.held_run() as call:
        if call:
            strike.contend(strike.job.timeout + 3)
    return bool(call) and strike.landed()


def follow_plan(plan: str, strike: Strike) -> bool:
    call = strike.call(plan)
    call.exited.wait(PATIENCE)
    return strike.world.ledger.has("end", call.number) and strike.landed()


def fail_in_task(strike: Strike) -> bool:
    return follow_plan("task-fail", strike)


def exit_0(strike: Strike) -> bool:
    return follow_plan("die" if strike.job.program == "php" else "fail", strike)


def hang_in_task(strike: Strike) -> bool:
    call = strike.call("task-hang")
    call.exited.wait(PATIENCE)
    call.release.touch()
    return call.exited.wait(PATIENCE) and strike.world.ledger.has("end", call.number) and strike.landed()


def set_hostile_variables(strike: Strike) -> bool:
    """Meant for the job: modules that hide Python's own, and a locale that cannot hold the job's error message."""
    modules = strike.host.folder / "modules"
    modules.mkdir(exist_ok=True)
    for name in ("sqlite3", "tomllib", "typing"):
        (modules / f"{name}.py").write_text("raise ImportError('This belongs to the job.')")
    crontab = {"PYTHONPATH": str(modules), "LC_ALL": "C", "PYTHONUTF8": "0"}
    for plan in ("quick", "fail", "quick"):
        strike.world.call(strike.host, strike.job, plan, crontab=crontab).exited.wait(PATIENCE)
    return strike.landed()
