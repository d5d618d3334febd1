"""When a host counts as silent, and what its incident does to its checks."""

from collections.abc import Sequence

from cronward.core.alerts import silence
from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import AlertState
from cronward.core.times import NEVER
from cronward.host.zones import load_zone
from cronward.monitor.rules import counting, deadlines
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check

UNHEARD = ("missed", "hung")  # The troubles that a dead host causes.


def belongs_to_host(check: Check) -> bool:
    """A shared check may be run by another host, and nothing is expected of a paused one."""
    return bool(check.host) and not check.shared and check.status != "paused"


def gives_evidence(change: Change, heard_at: float, now: float) -> bool:
    """Whether it has just gone down for lack of a ping that was due after its host's last one."""
    check = change.check
    if change.lapse is None or check.in_silence:
        return False
    return _skips_are_overdue(check, heard_at, now) if check.trouble == "hung" else change.lapse.due_at > heard_at


def went_down_since(change: Change, heard_at: float) -> bool:
    check = change.check
    if not belongs_to_host(check) or check.trouble not in UNHEARD:
        return False
    return bool(change.lapse) or (AlertState.from_json(check.alert_state).troubled_at or 0.0) > heard_at


def is_silent(down: Sequence[Change], heard_at: float, now: float) -> bool:
    """`down` are the host's checks that went down since its last ping."""
    checks = (change.check for change in down if not change.check.in_silence)
    missed = sum(check.trouble == "missed" or _skips_are_overdue(check, heard_at, now) for check in checks)
    return missed >= silence.MISSES_FOR_SILENCE


def join(change: Change) -> str | None:
    """Let the host's incident stand for this check. Returns the check's own incident, if that must end with it."""
    check = change.check
    if change.lapse:
        check.alert_state = change.lapse.alert_state
        del change.alerts[change.lapse.alerts_before :]
    state, was_told = silence.take_over(AlertState.from_json(check.alert_state), deadlines.policy(check))
    check.alert_state, check.in_silence = state.to_json() if state else "", True
    deadlines.refresh(check)
    return Alert("missed", "", "", "", 0.0, scope=check.unique_key).incident if was_told else None


def release(change: Change, now: float) -> None:
    """Its host is back. The check stays down, and gets its own alert unless its job runs soon."""
    check = change.check
    if check.status == "paused" or check.trouble not in UNHEARD:
        check.in_silence = False
        return
    counting.end_spell(change, now)
    check.resumed_down, check.counted_from = True, max(check.counted_from, now)
    deadlines.refresh(check)
    alert_at = silence.still_missed_at(check.due_at, deadlines.lateness(check), now)
    if not check.runs and alert_at < deadlines.missed_at(check):
        check.doubt_at = alert_at
        deadlines.refresh(check)


def _skips_are_overdue(check: Check, heard_at: float, now: float) -> bool:
    """While a run hangs, a live host still reports each call by cron. Without those, it has missed a run too."""
    if check.schedule is None:
        next_call = heard_at + (check.period or NEVER)
    else:
        next_call = deadlines.parsed_schedule(check.schedule).next_slot(heard_at, load_zone(check.tz)) or NEVER
    return next_call + check.grace <= now
