"""What a dispatcher says of a task between its runs. Only the dispatcher knows when a task is due."""

from cronward.core.alerts.policy import AlertState
from cronward.core.run import Event
from cronward.core.text import one_line
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.ping import Ping


def apply_task_event(change: Change, ping: Ping) -> str:
    """Returns the reason to store with the ping."""
    check, reason = change.check, one_line(ping.body.decode(errors="replace"))
    if ping.details.event == "excused":
        if check.trouble == "missed" and not AlertState.from_json(check.alert_state).failures:
            change.conclude("success", ping.at)
            change.report(Event("success", reason), ping.at)
        return reason
    slot = ping.details.slot or ping.at
    if check.shared and (check.runs or (check.last_ping or 0.0) >= slot):
        return "It did not run on this host, but on another."
    change.conclude("missed", ping.at, reason)
    if ping.details.event == "missed":  # For one that is "covered", the dispatcher's own alert is enough.
        change.report(Event("missed", reason, f"slot {slot}"), ping.at)
    return reason
