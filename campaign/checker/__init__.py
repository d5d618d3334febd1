"""Holds a ledger against the three promises. It imports nothing but the standard library.

It reads what a user could: exit codes, `--json` output and the text of alerts. It never assumes that something was
quick. Every excuse is a limit that the docs state, needs evidence in the ledger, and is counted.
"""

from pathlib import Path

from campaign.checker import alerts, clocks, floods, leftovers, monitor, outcomes, overlaps, scheduler, tasks
from campaign.checker.evidence import Evidence
from campaign.checker.report import Report


def check(ledger: Path) -> Report:
    evidence = Evidence(ledger)
    report = Report(evidence)
    for part in (overlaps, outcomes, tasks, alerts, floods, clocks, monitor, scheduler, leftovers):
        part.check(evidence, report)
    return report


def monitor_owes(ledger: Path) -> bool:
    """Whether an alert that the monitor must send in the latest round has yet to arrive."""
    evidence = Evidence(ledger, last_round_only=True)
    report = Report(evidence)
    monitor.check_owed(evidence, evidence.rounds[-1], report)
    return bool(report.violations)
