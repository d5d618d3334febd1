"""Property 2 at the monitor: the pings are true, and its alerts are those that the pings call for.

All times are by the monitor's clock. It dealt with a ping between `sent` and `answered`, and for certain only if it
answered 200 or 201.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from campaign.checker.alerts import FLAPPING, is_flapping
from campaign.checker.evidence import Entry, Evidence, Round, overlaps
from campaign.checker.messages import Alert
from campaign.checker.report import SILENT, Report

_ACKNOWLEDGED = (200, 201)


def check(evidence: Evidence, report: Report) -> None:
    _check_pings(evidence, report)
    for each in evidence.rounds:
        check_owed(evidence, each, report)
        pings = _by_check(each)
        for alert in each.alerts:
            if alert.channel == "monitor" and alert.sort != "recovery" and alert.job != "The monitor":
                report.checked["monitor's alerts that must have a cause"] += 1
                if not _has_cause(evidence, each, alert, pings[_check_name(evidence, alert.host, alert.job)]):
                    report.violation(SILENT, f"An alert without a cause, in round {each.number}: {alert}.")
                elif alert.sort == "notice":
                    report.excused["notice that the monitor could not tell, having been down"] += 1


def check_owed(evidence: Evidence, during: Round, report: Report) -> None:
    for name, pings in _by_check(during).items():
        heard = _heard(evidence, during, name)
        for ping in (ping for ping in pings if ping.status in _ACKNOWLEDGED):
            if _is_failure(ping):
                report.checked["failures that the monitor acknowledged"] += 1
                _check_told(during, ping, ping.answered, pings, heard, report)
            elif ping.signal == "start" and _never_ended_in_time(evidence, ping, pings, report):
                report.checked["hangs that the monitor saw"] += 1
                _check_told(during, ping, math.inf, pings, heard, report)
    if during.silent and evidence.jobs[during.silent[1]].monitored:
        report.checked["silences that the monitor saw"] += 1
        name = _check_name(evidence, *during.silent)
        if not any(
            alert.sort == "missed" or "Could not tell" in alert.headline for alert in _heard(evidence, during, name)
        ):
            report.violation(SILENT, f"The monitor did not report the silence of {name} in round {during.number}.")


def _check_pings(evidence: Evidence, report: Report) -> None:
    ends = [ping for each in evidence.rounds for ping in each.pings if ping.signal not in ("start", "log")]
    failed = {record.id for history in evidence.histories.values() for record in history if record.is_failure}
    for ping in ends:
        call = evidence.by_run.get(ping.run)
        if not (ping.run in failed if _is_failure(ping) else call and call.job_succeeded):
            report.violation(SILENT, f"The ping /{ping.signal} to {ping.check} is untrue of run {ping.run[:8]}.")
    reported = {ping.run for ping in ends}
    for run, call in evidence.by_run.items():
        cronward_lived = not any(how == "killed" and part not in ("job", "supervisor") for part, how in call.hits)
        if call.job.monitored and cronward_lived:
            report.checked["ends that must be pinged"] += 1
            if run not in reported:
                report.violation(SILENT, f"No end was pinged for {call}.")


def _check_told(
    during: Round, ping: Entry, by: float, pings: Sequence[Entry], heard: Sequence[Alert], report: Report
) -> None:
    """Some trouble must have been reported since the last success that was certainly before this ping."""
    successes = (other for other in pings if other.signal == "0" and other.status in _ACKNOWLEDGED)
    since = math.floor(max((other.sent for other in successes if other.at < ping.since), default=0))
    if any(alert.is_trouble and since <= alert.raised <= by for alert in heard):
        return
    if is_flapping(heard, by):
        report.excused[f"{FLAPPING}, at the monitor"] += 1
    else:
        what = f"/{ping.signal} of run {ping.run[:8]} to {ping.check}"
        report.violation(SILENT, f"The monitor sent no alert after the ping {what}, in round {during.number}.")


def _never_ended_in_time(evidence: Evidence, start: Entry, pings: Sequence[Entry], report: Report) -> bool:
    allowed = _time_allowed(evidence, start.check)
    if any(end.sent <= start.answered + allowed for end in _ends_of(start, pings)):
        return False
    if any(overlaps(gap, start.since, start.at + allowed + 1) for gap in (*evidence.downtimes, *evidence.stalls)):
        report.excused["run with no end, while the monitor was down"] += 1
        return False
    return True


def _has_cause(evidence: Evidence, during: Round, alert: Alert, pings: Sequence[Entry]) -> bool:
    """An end that was sent while the monitor was down counts as sent: it must not blame the job for that."""
    match alert.sort:
        case "failure":
            return any(_is_failure(ping) and ping.sent - 1 <= alert.raised <= ping.answered for ping in pings)
        case "hang":
            allowed = _time_allowed(evidence, alert.job)
            starts = (ping for ping in pings if ping.signal == "start" and ping.sent + allowed - 1 <= alert.raised)
            return any(all(end.answered >= start.sent + allowed for end in _ends_of(start, pings)) for start in starts)
        case "missed":
            return not _ran_in_time(evidence, during, pings)
        case "notice":
            known = [ping for ping in pings if ping.status in _ACKNOWLEDGED]
            unended = any(ping.signal == "start" and not _ends_of(ping, known) for ping in pings)
            return unended or not _ran_in_time(evidence, during, known)
    return False


def _ran_in_time(evidence: Evidence, during: Round, pings: Sequence[Entry]) -> bool:
    ends = (ping for ping in pings if ping.signal not in ("start", "log"))
    return any(during.slot <= end.sent and end.answered < during.slot + evidence.settings.grace for end in ends)


def _time_allowed(evidence: Evidence, check_name: str) -> float:
    job = evidence.jobs[check_name.rpartition("--")[2]]
    return (job.timeout or job.warn_after) + evidence.settings.grace


def _ends_of(start: Entry, pings: Sequence[Entry]) -> list[Entry]:
    return [ping for ping in pings if ping.run == start.run and ping.signal != "start"]


def _is_failure(ping: Entry) -> bool:
    return ping.signal not in ("start", "log", "0")


def _by_check(during: Round) -> defaultdict[str, list[Entry]]:
    pings = defaultdict(list)
    for ping in during.pings:
        pings[ping.check].append(ping)
    return pings


def _check_name(evidence: Evidence, host: str, job: str) -> str:
    """As docs/heartbeats.md has it: hosts that share a lock share a check."""
    return job if job in evidence.jobs and evidence.jobs[job].store else f"{host}--root--{job}"


def _heard(evidence: Evidence, during: Round, name: str) -> list[Alert]:
    alerts = (alert for alert in during.alerts if alert.channel == "monitor")
    return [alert for alert in alerts if _check_name(evidence, alert.host, alert.job) == name]
