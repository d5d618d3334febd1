"""What the monitor's own downtime means for a check, and how it says so."""

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import AlertState, not_after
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
        run._replace(unseen=True, timed_from=max(run.timed_from, end - (run.limit or 0.0)), signed_at=end)
        if deadlines.hang_at(check, run) >= start
        else run
        for run in runs
    ]
    if check.status != "paused":
        # A run whose start was lost may still be going, and keep the next slots from running.
        busy = check.last_duration if check.run_limit and check.last_duration and not runs else 0.0
        check.counted_before_gap, check.counted_from = check.counted_from, max(check.counted_from, end + busy)
    if was_due and not runs and deadlines.due_at(check) > end + check.grace + SOON:
        check.doubt_at = end + check.grace
    deadlines.refresh(check)
    return True


def rewind(check: Check, now: float) -> None:
    """The clock was ahead. Bring the times that it stored back to now, or they would put off every deadline."""
    may_be_ahead = deadlines.NAMED_SLOT_SKEW if check.schedule else (check.last_duration or 0.0)
    was_ahead = check.counted_from > now + may_be_ahead
    was_only_excused = was_ahead and 0 < check.counted_before_gap <= now and check.heard_at <= now
    check.runs = [
        run._replace(
            started_at=min(run.started_at, now), timed_from=min(run.timed_from, now), signed_at=min(run.signed_at, now)
        )
        for run in check.runs
    ]
    check.heard_at, check.missed_until = min(check.heard_at, now), min(check.missed_until, now)
    check.last_ping = check.last_ping and min(check.last_ping, now)
    check.last_success = check.last_success and min(check.last_success, now)
    check.quiet_until = 0.0  # The window is looked up again.
    if check.alert_state:
        check.alert_state = not_after(AlertState.from_json(check.alert_state), now).to_json()
    if was_ahead:
        check.counted_from = max(check.counted_before_gap, check.heard_at) if was_only_excused else now
        check.doubt_at = None
    deadlines.refresh(check)
    if was_only_excused:  # It keeps its old deadline, unless that came while the monitor may really have been down.
        excuse(check, check.counted_from, now)


def _was_due(check: Check, start: float, end: float) -> bool:
    if check.due_at is None or not deadlines.expects_ping(check):
        return False
    # A job with a period may come as early as it may come late.
    early = deadlines.CLOCK_SKEW if check.schedule else min(check.grace, (check.period or ASSUMED_PERIOD) / 2)
    return check.due_at - early <= end and start <= check.due_at + check.grace


def gap_notice(start: float, end: float, excused: int, host: str, leap: float) -> Alert | None:
    """`leap` is the step of the clock that made the gap, if one did."""
    if start == NEVER_RAN or (not excused and end - start < WORTH_REPORTING):
        return None
    reason = f"It was down for {format_duration(end - start)}, from {stamp(start)} UTC."
    if leap:
        reason = (
            f"Its clock stepped forward by {format_duration(leap)} at {stamp(start)} UTC, or its machine was paused."
        )
    if excused:
        reason += f" Pings from {plural(excused, 'check')} may have been lost; those that stay silent will be reported."
    else:
        reason += " No ping was due in that time."
    return Alert("notice", "The monitor", host, reason, end, scope="monitor")
