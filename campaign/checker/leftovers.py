"""Property 3: once the faults have healed no job is blocked, no run stays `running`, and no process is left."""

from campaign.checker.evidence import Call, Evidence, Round
from campaign.checker.report import STUCK, Report


def check(evidence: Evidence, report: Report) -> None:
    last_probes: dict[tuple[Round, str, str], Call] = {
        (call.round, call.host, call.job.name): call for call in evidence.calls.values() if call.probe
    }
    for call in last_probes.values():
        report.checked["jobs that must run after a storm"] += 1
        if not call.job_succeeded:
            report.violation(STUCK, f"A job is blocked: {call} exited with {call.code}, with no fault left.")
    for each in evidence.rounds:
        _check_round(evidence, each, report)
    for history in evidence.histories.values():
        for record in history:
            if record.outcome == "running":
                report.violation(STUCK, f"A run stays running: {record}.")


def _check_round(evidence: Evidence, during: Round, report: Report) -> None:
    for status in during.statuses:
        for item in status.items:
            where = f"{item['job']} on {status.host}, round {during.number}"
            if item["state"] == "running" or "running" in item["recent_outcomes"]:
                report.violation(STUCK, f"A run stays running in status: {where}.")
            if item["state"] in ("failing", "overdue") and not evidence.jobs[item["job"].partition("/")[0]].every:
                report.violation(STUCK, f"A job stays {item['state']} after a success: {where}: {item['reason']}")
            if item["undelivered_alerts"]:
                report.violation(STUCK, f"An alert stays undelivered: {where}: {item['delivery_error']}")
    for process in during.left_behind:
        origin = evidence.calls.get(process["call"], f"watch on {process['host']}")
        whose = "the job" if process["is_job"] else "cronward"
        report.violation(STUCK, f"A process of {whose} is left behind after round {during.number}, from {origin}.")
