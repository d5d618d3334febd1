"""What the checker found, and the campaign's figures."""

from collections import Counter

from campaign.checker.evidence import Evidence

TWICE, SILENT, STUCK = PROPERTIES = ("1. Never twice", "2. Never silent, never false", "3. Nothing left over")
_SHOWN = 15


class Report:
    def __init__(self, evidence: Evidence) -> None:
        self.violations: list[tuple[str, str]] = []
        self.checked: Counter[str] = Counter()
        self.excused: Counter[str] = Counter()
        self._evidence = evidence

    def violation(self, broken: str, what: str) -> None:
        self.violations.append((broken, what))

    def text(self) -> str:
        evidence = self._evidence
        rounds = evidence.rounds
        records = (record for history in evidence.histories.values() for record in history)
        outcomes = Counter(f"{'tasks: ' * ('/' in record.job.name)}{record.outcome}" for record in records)
        faults = Counter(fault.name for each in rounds for fault in each.faults)
        alerts = Counter(f"{alert.channel}: {alert.sort}" for each in rounds for alert in each.alerts)
        lines = [
            f"Rounds: {len(rounds) - 1}, in {evidence.seconds:.0f}s",
            f"Stalls of the machine: {len(evidence.stalls)}",
            f"Jobs started: {len(evidence.by_run):,}",
            *_section("Runs", outcomes),
            *_section("Faults", faults),
            *_section("Alerts received", alerts),
            *_section("Checks made", self.checked),
            *_section("Excused by a documented limit", self.excused),
            "",
        ]
        for name in PROPERTIES:
            found = [what for broken, what in self.violations if broken == name]
            lines.append(f"{name}: {f'VIOLATED ({len(found):,})' if found else 'held'}")
            lines += [f"  {what}" for what in found[:_SHOWN]] + ["  ..."] * (len(found) > _SHOWN)
        return "\n".join(lines)


def _section(title: str, counts: Counter[str]) -> list[str]:
    return [f"\n{title}: {counts.total():,}", *(f"{count:>9,}  {name}" for name, count in sorted(counts.items()))]
