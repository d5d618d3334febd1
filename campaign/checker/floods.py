"""Nobody is flooded: a burst goes as a digest, a notice is not repeated, and a shared channel hears once."""

import math
from collections import defaultdict

from campaign.checker.alerts import BAD_FOR_THE_HISTORY, history_may_have_suffered
from campaign.checker.evidence import Call, Entry, Evidence, Round
from campaign.checker.report import SILENT, Report

_SURELY_A_BURST = 11  # Five go at once, and more than five that wait go together.
_PING_WAITS = 6


def check(evidence: Evidence, report: Report) -> None:
    for each in evidence.rounds:
        for burst in each.bursts:
            _check_burst(evidence, each, burst, report)
        _check_notices(each, report)
        for ping in each.pings:
            if ping.signal not in ("start", "log", "0"):
                _check_told_once(evidence, each, ping, report)


def _check_burst(evidence: Evidence, during: Round, burst: Entry, report: Report) -> None:
    calls = [evidence.calls[number] for number in burst.calls]
    runs = {call.start.run[:8] for call in calls}
    arrivals = {alert.run: alert.arrived for alert in reversed(during.alerts) if alert.run in runs}
    if len(arrivals) >= _SURELY_A_BURST and not any(call.hits for call in calls):
        report.checked["bursts that must go as a digest"] += 1
        if len(set(arrivals.values())) == len(arrivals):
            report.violation(SILENT, f"A flood: each of {len(arrivals)} failures came alone, in round {during.number}.")


def _check_notices(during: Round, report: Report) -> None:
    """A fault can make a host forget, once, that it has sent one."""
    times = defaultdict(set)
    for alert in during.alerts:
        if alert.sort == "notice" and alert.channel in ("command", "webhook"):
            times[alert.channel, alert.host, alert.headline.partition(": ")[2]].add((alert.job, alert.raised))
    for (_, host, reason), raised in times.items():
        report.checked["notices that must not be repeated"] += 1
        faults = [fault for fault in during.faults if getattr(fault, "host", "") == host]
        if len(raised) > 1 + sum(
            fault.name in (*BAD_FOR_THE_HISTORY, "clock-forward", "clock-back") for fault in faults
        ):
            report.violation(SILENT, f'A flood: {host} said "{reason}" {len(raised)} times in round {during.number}.')


def _check_told_once(evidence: Evidence, during: Round, ping: Entry, report: Report) -> None:
    """If the shared channel had the host's alert before the ping left, and in time, the monitor must not repeat it."""
    call = evidence.by_run.get(ping.run)
    if not call or not call.end or call.hits or ping.since - call.end.at > _PING_WAITS - 1:
        return
    heard = [alert for alert in during.alerts if alert.channel == "shared" and alert.sort == "failure"]
    heard = [alert for alert in heard if (alert.host, alert.job) == (call.host, call.job.name)]
    if not any(alert.run == ping.run[:8] and alert.arrived < ping.since for alert in heard):
        return
    report.checked["failures that a shared channel must hear of once"] += 1
    raised = range(math.floor(ping.sent), math.floor(ping.answered) + 1)
    rivals = [other for other in during.pings if other.check == ping.check and abs(other.at - ping.at) < 2]
    is_only_cause = all(other.run == ping.run or other.signal in ("start", "log", "0") for other in rivals)
    if is_only_cause and any(alert.links_to_monitor and alert.raised in raised for alert in heard):
        if history_may_have_suffered(evidence, during, call.host) or evidence.steps_during(call):
            report.excused["shared channel told by both, since the host's history or clock was in doubt"] += 1
        elif any(other.signal == "0" and other.at > call.end.at for other in rivals):
            report.excused["shared channel told by both, since the ping of an earlier success came late"] += 1
        elif _monitor_was_behind(during, call, ping):
            report.excused["shared channel told by both, since the monitor was still sending an older alert"] += 1
        else:
            report.violation(SILENT, f"Host and monitor both told the shared channel of {call}.")


def _monitor_was_behind(during: Round, call: Call, ping: Entry) -> bool:
    """An alert that it had raised before this ping reached the shared channel only after the ping had left."""
    return any(
        alert.raised and alert.raised < math.floor(ping.sent) and alert.arrived > ping.since
        for alert in during.alerts
        if (alert.channel, alert.host, alert.job) == ("shared", call.host, call.job.name) and alert.links_to_monitor
    )
