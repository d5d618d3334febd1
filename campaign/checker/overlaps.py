"""Property 1: no two runs of a job overlap, no slot runs twice, and the fence rises.

Two runs overlap if the earlier one writes to the ledger after the later one has. No clock is involved.
"""

from collections import defaultdict

from campaign.checker.evidence import Call, Entry, Evidence, overlaps
from campaign.checker.messages import epoch
from campaign.checker.report import TWICE, Report

OLDEST_SLOT = 300  # the default --catch-up


def check(evidence: Evidence, report: Report) -> None:
    started = [call for call, entry in evidence.writes if entry.kind == "start"]
    _check_each_host(evidence, report)
    _check_shared_locks(evidence, report)
    _check_fences([call for call in started if call.job.store], report)
    _check_slots(
        evidence, [call for call in started if call.job.store or call.job.only_when_due or call.job.every], report
    )


def _check_each_host(evidence: Evidence, report: Report) -> None:
    latest: dict[tuple[str, str], Call] = {}
    found: dict[Call, Call] = {}
    for call, entry in evidence.writes:
        place = call.host, call.job.name
        if entry.kind == "start":
            latest[place] = call
            report.checked["runs alone on their host"] += 1
        elif latest[place] is not call:
            found.setdefault(call, latest[place])
    for earlier, later in found.items():
        report.violation(TWICE, f"Overlap on one host: {earlier} still worked after {later} had started.")


def _check_shared_locks(evidence: Evidence, report: Report) -> None:
    """Acts as a database that guards itself with the fence. Each write that it would refuse needs an excuse."""
    newest: dict[str, Call] = {}
    found: dict[tuple[Call, str | None], Call] = {}
    for call, entry in evidence.writes:
        if call.job.store:
            holder = newest[call.job.name] = max(newest.get(call.job.name, call), call, key=lambda c: c.start.fence)
            report.checked["runs alone among the hosts"] += entry.kind == "start"
            if holder is not call:
                found.setdefault((call, _excuse(evidence, call, entry)), holder)
    for (call, excuse), holder in found.items():
        if excuse:
            report.excused[f"overlap that the fence refused: {excuse}"] += 1
        else:
            report.violation(TWICE, f"Overlap among hosts: {call} still worked after {holder} had started.")


def _excuse(evidence: Evidence, call: Call, write: Entry) -> str | None:
    """The cases in docs/several-servers.md in which the fence is the only protection."""
    if _data_was_lost(evidence, call, write.at):
        return "the store lost its data"
    if ("run", "frozen") in call.hits:
        return "the whole run was frozen"
    if ("cronward", "killed") in call.hits and getattr(write, "by", "") == "child":
        return "a descendant outlived all of cronward"
    return "the machine stalled" if evidence.stalled(call.called, write.at) else None


def _data_was_lost(evidence: Evidence, call: Call, until: float) -> bool:
    faults = (fault for each in evidence.rounds for fault in each.faults)
    flushes = (fault for fault in faults if fault.name == "flush-store" and fault.store == call.job.store)
    return any(overlaps(flush, call.called, until) for flush in flushes)


def _check_fences(started: list[Call], report: Report) -> None:
    """Nothing excuses these: the fence is what is left when all else fails."""
    earlier: defaultdict[str, list[Call]] = defaultdict(list)
    for call in started:
        report.checked["fences that must rise"] += 1
        for other in earlier[call.job.name]:
            fence, before = call.start.fence, other.start.fence
            if fence == before or (fence < before and other.start.at < call.called):
                report.violation(TWICE, f"The fence did not rise: {before} for {other}, then {fence} for {call}.")
                break
        earlier[call.job.name].append(call)


def _check_slots(evidence: Evidence, started: list[Call], report: Report) -> None:
    taken: dict[tuple[str, str, str], Call] = {}
    for call in (call for call in started if not call.forced):
        slot = call.start.slot
        report.checked["slots that must run once"] += 1
        errors, started = [0, *(step.by for step in evidence.steps_during(call))], call.start.at - call.called
        if not any(-OLDEST_SLOT <= epoch(slot) - error - call.clock <= started + 1 for error in errors):
            report.violation(TWICE, f"The slot {slot} does not fit the time of {call}.")
        key = call.job.name, "" if call.job.store else call.host, slot
        if (first := taken.get(key)) and _data_was_lost(evidence, first, call.start.at):
            report.excused["slot run again with a higher fence: the store lost its data"] += 1
        elif first:
            report.violation(TWICE, f"The slot {slot} ran twice: {first}, and {call}.")
        taken[key] = call
