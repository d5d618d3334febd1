"""The ground of property 2: exit codes and the history say what the jobs' own ledger says."""

from campaign.checker.evidence import SKIPPED, Call, Evidence, Record, overlaps
from campaign.checker.report import SILENT, Report
from campaign.checker.scheduler import was_cut_off


def check(evidence: Evidence, report: Report) -> None:
    records = [record for history in evidence.histories.values() for record in history]
    records = [record for record in records if "/" not in record.job.name]  # Tasks have their own check.
    by_id = {record.id: record for record in records}
    failed_unstarted: set[Call] = set()
    for record in records:
        if record.is_failure:
            calls = evidence.calls_that_may_be(record)
            failed_unstarted.update(calls)
            if not any(may_fail(evidence, call) for call in calls) and not (
                record.job.every and was_cut_off(evidence, record)
            ):
                report.violation(SILENT, f"A healthy run is on record as failed: {record}.")
            elif "restarted" in record.reason and not any(map(_was_rebooted, calls)):
                report.violation(SILENT, f"A reboot is blamed that did not happen: {record}.")
        elif record.outcome == "success" and record.id not in evidence.by_run:
            report.violation(SILENT, f"A success is on record for a job that never started: {record}.")

    for call in evidence.calls.values():
        report.checked["calls held against exit code and history"] += 1
        if call.start:
            problem = _problem_of_started(call, by_id.get(call.start.run))
        else:
            problem = _problem_of_unstarted(call, has_failure=call in failed_unstarted)
        if problem:
            report.violation(SILENT, f"{problem}: {call}, exit code {call.code}.")


def may_fail(evidence: Evidence, call: Call) -> bool:
    """Whether anything was wrong with it. If not, it is a healthy run."""
    job = call.job
    if call.hits or (call.end and not call.end.ok) or 0 < job.timeout <= call.exited - call.called:
        return True
    if job.store and any(step.by > 0 for step in evidence.steps_during(call)):
        return True  # It is ahead of its store.
    faults = [fault for fault in call.round.faults if getattr(fault, "store", None) == job.store]
    if call.start:  # A run that has its lease must survive a locked table.
        faults = [fault for fault in faults if fault.name != "lock-table"]
    disturbed = any(
        getattr(fault, "host", call.host) == call.host and overlaps(fault, call.called, call.exited) for fault in faults
    )
    return bool(job.store) and (disturbed or evidence.stalled(call.called, call.exited))


def _was_rebooted(call: Call) -> bool:
    return any(f.name == "reboot" and f.host == call.host and call.called < f.at for f in call.round.faults)


def _problem_of_started(call: Call, record: Record | None) -> str | None:
    if not record:
        return "A job ran, but is not in the history"
    if record.outcome == "skipped" or call.code == SKIPPED:
        return "A job ran, but counts as skipped"
    # Where the job itself hides a failure, cronward exits with the job's own code.
    hides_failure = call.plan == "die" or call.job.program == "shell"
    if not call.job_succeeded and (record.outcome == "success" or (call.code == 0 and not hides_failure)):
        return "A job that did not succeed counts as a success"
    is_hidden = hides_failure and call.code == 0
    if call.code is not None and call.code >= 0 and (call.code == 0) != (record.outcome == "success") and not is_hidden:
        return f"The history says {record.outcome}, but the exit code does not"
    return None


def _problem_of_unstarted(call: Call, *, has_failure: bool) -> str | None:
    if call.code == 0 and not call.job.only_when_due:
        return "A job that never started counts as a success"
    if call.code is not None and call.code > 0 and call.code != SKIPPED and not has_failure:
        return "A failure is not in the history"
    return None
