"""A worker never ends, so it sends signs of life. Only a run that has promised them is missed without."""

from cronward.core.health import WORKER_IS_WELL_AFTER
from cronward.core.times import NEVER, format_duration, stamp
from cronward.monitor.rules import deadlines
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check, OpenRun
from cronward.monitor.rules.ping import Ping


def take_sign(change: Change, ping: Ping) -> bool:
    """True if the run had to be opened: its start was lost, or it was given up for dead."""
    check = change.check
    known = next((run for run in check.runs if run.rid == ping.rid), None)
    if known is None:
        check.n_pings += 1
    run = known or OpenRun(ping.rid, check.n_pings, ping.at, ping.at, NEVER, ping.details.host or "")
    run = run._replace(unseen=False, sign_every=ping.details.sign_every, signed_at=ping.at)
    check.runs = sorted([*(other for other in check.runs if other != known), run], key=lambda each: each.n)
    if check.status == "paused":
        return known is None
    is_back = known is None and check.trouble == "missed"
    if is_back:
        check.counted_from, check.doubt_at = deadlines.covered_until(check, ping.at, None), None
    # If cron should keep calling the job, the skipped runs say whether it is well.
    if is_back or (check.waits_for(run) and ping.at >= run.started_at + WORKER_IS_WELL_AFTER):
        change.mark_worker_up(ping.at)
    return known is None


def why_lost(check: Check, run: OpenRun) -> str:
    every, grace = format_duration(run.sign_every or 0.0), format_duration(check.grace)
    return (
        f"It was running, but has sent no sign of life since {stamp(run.signed_at)} UTC (due every {every}; "
        f"grace {grace}). Check its machine and the network."
    )
