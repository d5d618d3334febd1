"""Each task that a dispatcher reported is on record once, with its true outcome. Its alerts are a job's."""

from collections.abc import Sequence

from campaign.checker.evidence import Call, Entry, Evidence, Record
from campaign.checker.report import SILENT, Report


def check(evidence: Evidence, report: Report) -> None:
    for (host, name), history in evidence.histories.items():
        dispatcher, _, task = name.partition("/")
        for each in evidence.rounds if task else ():
            calls = [call for call in evidence.calls_of[host, dispatcher] if call.round is each and call.start]
            records = [record for record in history if record.round is each]
            _check_task(evidence, task, calls, records, report)


def _check_task(
    evidence: Evidence, task: str, calls: Sequence[Call], records: Sequence[Record], report: Report
) -> None:
    blamed = {record: evidence.calls_that_may_be(record) for record in records if record.is_failure}
    # A later run finds the task of a killed dispatcher, and the record has the time at which it did. So crashes are
    # counted: one for each call that a fault hit before it had reported this task's end.
    cut_off = sum(bool(call.hits) and not _was_reported(call.tasks.get(task)) for call in calls)
    for record, suspects in blamed.items():
        if record.outcome == "crashed":
            cut_off -= 1
            if cut_off < 0:
                report.violation(SILENT, f"A task is on record as crashed more often than it was cut off: {record}.")
        elif not any(call.hits or _has_failed(call.tasks.get(task)) for call in suspects):
            report.violation(SILENT, f"A healthy task is on record as failed: {record}.")
    certain = possible = 0
    for call in calls:
        ending = call.tasks.get(task)
        report.checked["tasks held against the history"] += 1
        possible += not _has_failed(ending)
        if _has_failed(ending) and not any(call in suspects for suspects in blamed.values()):
            report.violation(SILENT, f"The failure of {task} is not on record: {call}.")
        elif ending and not ending.code:
            certain += 1
            if call.plan == "task-hang" and task == call.job.tasks[0] and not call.hits:
                report.violation(SILENT, f"The timeout did not end {task}: {call}.")
    successes = sum(record.outcome == "success" for record in records)
    if not certain <= successes <= possible:
        where = calls[0] if calls else records[0]
        report.violation(SILENT, f"{task} succeeded {certain} times, but {successes} are on record: from {where} on.")


def _was_reported(ending: Entry | None) -> bool:
    return bool(ending and ending.reported)


def _has_failed(ending: Entry | None) -> bool:
    return bool(ending and ending.code)
