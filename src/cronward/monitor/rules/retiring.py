"""Retiring the check of a job that is no longer started, on purpose.

A ping key is enough for it, so it deletes nothing, the channels hear of it once, and the next ping undoes it.
"""

from cronward.core.alerts.ping import Details, Retirement
from cronward.core.alerts.policy import AlertState
from cronward.core.run import Event
from cronward.monitor.rules import pauses
from cronward.monitor.rules.action import Action
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.naming import names_a_host


def judge_retirement(check: Check, details: Details) -> Retirement:
    """Only the job that last reported to a check may retire it."""
    host = "" if names_a_host(check.slug) else check.host
    owners = ((host, details.host), (check.user, details.user), (check.job, details.job))
    if details.shared or check.shared or any(known and known != sender for known, sender in owners):
        return Retirement.SHARED
    return Retirement.HELD if check.is_held_by_operator else Retirement.DONE


def retire(change: Change, now: float, who: str) -> None:
    check = change.check
    if check.is_retired:
        return
    for run in check.runs:
        change.abandon(run, "unknown", "Its job was retired before it ended.")
    check.trouble, check.reason, check.counted_from = None, "", now
    pauses.pause(change, now, "retirement", None, who=who)
    change.actions.append(Action(now, who, "retired", by_host=True))
    # An open incident ends with a recovery, which takes the place of the one reminder.
    state = AlertState.from_json(check.alert_state)._replace(flapping=False, recalled_at=None)
    check.alert_state, alerts_before = state.to_json(), len(change.alerts)
    change.report(Event("success", check.why), now)
    if len(change.alerts) > alerts_before:
        check.alert_state = AlertState(recalled_at=now).to_json()
