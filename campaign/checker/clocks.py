"""A clock that was wrong for a moment causes no silence, and no duration comes from it."""

import re

from campaign.checker.evidence import Call, Evidence
from campaign.checker.messages import epoch
from campaign.checker.overlaps import OLDEST_SLOT
from campaign.checker.report import SILENT, Report

_LONGER_THAN_A_ROUND = 3600
_HOURS_OF_HANGING = re.compile(r"(running after|ended after|skipped for) \d+[hd]")


def check(evidence: Evidence, report: Report) -> None:
    for record in (record for history in evidence.histories.values() for record in history):
        call = evidence.by_run.get(record.id)
        is_timed = call and not (call.hits or call.job.every)
        report.checked["durations that must be true"] += 1
        if not 0 <= record.duration <= (call.exited - call.called + 1 if is_timed else _LONGER_THAN_A_ROUND):
            report.violation(SILENT, f"A duration of {record.duration:.0f}s is untrue: {record}.")
    for alert in (alert for each in evidence.rounds for alert in each.alerts):
        if _HOURS_OF_HANGING.search(alert.headline):
            report.violation(SILENT, f"A duration is untrue: {alert}.")
    for call in evidence.calls.values():
        if call.job.only_when_due and call.code == 0 and not call.start and _is_in_slot(evidence, call):
            report.checked["calls that were not due, and must have had a reason"] += 1
            if not any(_may_have_used_slot(other, call) for other in evidence.calls_of[call.host, call.job.name]):
                report.violation(SILENT, f"A job that was due did nothing, and said nothing: {call}.")


def _is_in_slot(evidence: Evidence, call: Call) -> bool:
    slot = call.round.slot
    return slot <= call.clock and call.exit_clock < slot + OLDEST_SLOT and not evidence.steps_during(call)


def _may_have_used_slot(other: Call, call: Call) -> bool:
    if other.round is not call.round or other.called > call.exited or other is call:
        return False
    if other.start:
        return epoch(other.start.slot) == call.round.slot
    return bool(other.hits or other.code) or other.exited > call.called  # It may have had the slot in hand.
