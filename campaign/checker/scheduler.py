"""`cronward cron` starts each job on time, never goes back to a slot, and is reported once when it is gone."""

from itertools import pairwise

from campaign.checker.evidence import Entry, Evidence, Record
from campaign.checker.report import SILENT, STUCK, TWICE, Report

_LONGEST_GAP = 20  # It starts only the latest of the slots that pass while it waits for a processor.
_LONGEST_RUN = 15


def check(evidence: Evidence, report: Report) -> None:
    jobs = [job for job in evidence.jobs.values() if job.every]
    for job in jobs:
        _check_job(evidence, job, report)
    for each in evidence.rounds[1:] if jobs else ():
        for idle in each.idle_jobs:
            report.checked["restarts of the scheduler"] += 1
            if idle:
                report.violation(STUCK, f"The scheduler did not start {', '.join(idle)} in round {each.number}.")
        report.checked["dead schedulers that watch must report"] += 1
        heard = [alert for alert in each.alerts if alert.host == jobs[0].hosts[0]]
        if not any(alert.sort == ("silence" if len(jobs) > 1 else "missed") for alert in heard):
            report.violation(SILENT, f"Nobody was told that the scheduler had gone, in round {each.number}.")


def was_cut_off(evidence: Evidence, record: Record) -> bool:
    """Whether its container was killed or stopped just then. These runs have no calls that could be marked as hit."""
    faults = [fault for fault in record.round.faults if getattr(fault, "host", "") == record.host]
    started = evidence.moment_of(record)
    killed = any(fault.since - _LONGEST_RUN <= started <= fault.at for fault in faults)
    return record.outcome in ("crashed", "interrupted") and (
        killed or evidence.stalled(started, started + _LONGEST_RUN)
    )


def _check_job(evidence: Evidence, job: Entry, report: Report) -> None:
    [host] = job.hosts
    for earlier, later in pairwise(evidence.calls_of[host, job.name]):
        report.checked["slots of the scheduler that must rise"] += 1
        is_overtaken = later.start.slot < earlier.start.slot and not evidence.steps_during(later)
        if later.start.slot <= earlier.start.slot and not is_overtaken:  # One that is slow to start can be overtaken.
            report.violation(TWICE, f"The scheduler went back to {later.start.slot}: {earlier}, then {later}.")
    for earlier, later in pairwise(evidence.histories[host, job.name]):
        since, until = evidence.moment_of(earlier), evidence.moment_of(later)
        if earlier.round is later.round and until - since > _LONGEST_GAP and not evidence.stalled(since, until):
            faults = (fault for fault in later.round.faults if getattr(fault, "host", "") == host)
            if not any(fault.since <= until and since <= fault.at for fault in faults):
                report.violation(SILENT, f"The scheduler left out the slots between {earlier} and {later}.")
