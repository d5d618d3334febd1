"""Pausing and resuming a check."""

from cronward.core.alerts.policy import AlertState
from cronward.core.run import Event
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import ASSUMED_PERIOD, OUTCOME_CODES, Check
from cronward.monitor.rules.deadlines import refresh


def pause(change: Change, now: float, by: str, until: float | None, *, mute: bool = False, who: str = "") -> None:
    """Begin a pause, or change one. An operator's pause with an end always mutes; one with none only if asked to."""
    check = change.check
    # A run that is skipped for the pause repeats its ping, and so shows that cron still calls the job.
    check.counted_before_pause = check.counted_from if by == "job" and check.status != "paused" else 0.0
    if check.status != "paused":
        check.counted_from = now
    check.paused_by, check.paused_until, check.doubt_at, check.blocked_by = by, until, None, ""
    check.muted = by == "operator" and (mute or until is not None)
    check.pauser = who
    change.flip("paused", now, check.why)
    if by == "operator" and (check.manual_resume or not check.muted):
        check.runs = []  # As in Healthchecks. With manual_resume their ends would be ignored, too.
    refresh(check)


def resume(change: Change, now: float) -> None:
    """End the pause. A check with trouble is down at once."""
    check = change.check
    unreported = check.muted_troubles
    change.flip("new", now)
    check.counted_from = _counted_after_pause(check, now)
    state = AlertState.from_json(check.alert_state)
    if state.told_at is not None:
        # Trouble from before the pause still gets its recovery, and any more of it is news.
        check.alert_state = state._replace(told=(), told_at=now).to_json()
    if check.trouble:
        change.flip("down", now, check.reason)
        check.resumed_down = True
        _report_muted_trouble(change, unreported, now)
    else:
        check.last_ping = None
        if state.trouble and check.recent.rstrip(OUTCOME_CODES["unknown"]).endswith(OUTCOME_CODES["success"]):
            change.report(Event("success", "It succeeded while its check was paused."), now)
    refresh(check)


def _counted_after_pause(check: Check, now: float) -> float:
    """A period goes on through a pause that no run fell into. Otherwise daily deployments would hide a dead job."""
    if check.schedule or check.trouble:
        return now
    next_start = check.counted_before_pause + (check.period or ASSUMED_PERIOD) - (check.last_duration or 0.0)
    return check.counted_before_pause if now < next_start else now


def _report_muted_trouble(change: Change, count: int, now: float) -> None:
    """The alert policy hears of each, since it counts failures in a row, and alerts once."""
    check = change.check
    event = Event("hang" if check.trouble == "hung" else "failed", check.reason, f"pause-{now}")
    for _ in range(min(count, check.alert_after)):
        change.report(event, now)
