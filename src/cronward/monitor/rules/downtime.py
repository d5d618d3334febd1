"""What the monitor's own downtime means for a check, and how it says so."""

from cronward.core.alerts.alert import Alert
from cronward.core.text import plural
from cronward.core.times import HOUR, MINUTE, format_duration, stamp
from cronward.monitor.rules import deadlines
from cronward.monitor.rules.check import ASSUMED_PERIOD, Check

NEVER_RAN = 0.0  # The start of the gap before a first start, on a database that an import has filled.
WORTH_REPORTING = MINUTE  # A shorter gap is reported only if a ping was due in it.
SOON = HOUR  # If a job is due again this soon, wait for that run instead of reporting doubt.


def excuse(check: Check, start: float, end: float) -> bool:
    """Move the check's deadlines past this gap, in which its pings may have been lost. True if any moved."""
    runs = check.runs
    was_due = _was_due(check, start, end)
    if not (was_due or runs):
        return False
    check.runs = [
        run._replace(unseen=True, timed_from=max(run.timed_from, end - (run.limit or 0.0)))
        if deadlines.hang_at(check, run) >= start
        else run
        for run in runs
    ]
    if check.status != "paused":
        # A run whose start was lost may still be going, and keep the next slots from running.
        busy = check.last_duration if check.run_limit and check.last_duration and not runs else 0.0
        check.counted_from = max(check.counted_from, end + busy)
    if was_due and not runs and deadlines.due_at(check) > end + check.grace + SOON:
        check.doubt_at = end + check.grace
    deadlines.refresh(check)
    return True


def _was_due(check: Check, start: float, end: float) -> bool:
    if check.due_at is None or not deadlines.expects_ping(check):
        return False
    # A job with a period may come as early as it may come late.
    early = deadlines.CLOCK_SKEW if check.schedule else min(check.grace, (check.period or ASSUMED_PERIOD) / 2)
    return check.due_at - early <= end and start <= check.due_at + check.grace


def gap_notice(start: float, end: float, excused: int, host: str) -> Alert | None:
    if start == NEVER_RAN or (not excused and end - start < WORTH_REPORTING):
        return None
    reason = f"It was down for {format_duration(end - start)}, from {stamp(start)} UTC."
    if excused:
        reason += f" Pings from {plural(excused, 'check')} may have been lost; those that stay silent will be reported."
    else:
        reason += " No ping was due in that time."
    return Alert("notice", "The monitor", host, reason, end, scope="monitor")
