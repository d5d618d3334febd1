"""Pausing and resuming a check."""

from cronward.core.alerts.policy import AlertState
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.deadlines import refresh

_REASONS = {
    "job": "The job was paused with cronward pause, so no run is expected.",
    "operator": "Its check was paused on the monitor, so nobody is told if it stops.",
}


def pause(change: Change, now: float, by: str, until: float | None) -> None:
    check = change.check
    if check.status != "paused":
        check.counted_from = now
    change.flip("paused", now, _REASONS[by])
    check.paused_by, check.paused_until, check.doubt_at = by, until, None
    if by == "operator":
        check.runs = []
    refresh(check)


def resume(change: Change, now: float) -> None:
    """End the pause. The check's status is new, and its next deadline counts from now."""
    check = change.check
    change.flip("new", now)
    check.counted_from, check.last_ping = now, None
    state = AlertState.from_json(check.alert_state)
    if state.told_at is not None:
        # Trouble from before the pause still gets its recovery, and any more of it is news.
        check.alert_state = state._replace(told=(), told_at=now).to_json()
    refresh(check)


def is_muted(check: Check) -> bool:
    """An operator's pause with an end is for maintenance: it lasts whatever the job reports."""
    return check.paused_by == "operator" and check.paused_until is not None
