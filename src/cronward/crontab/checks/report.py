"""Findings as text for a person, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cronward.core.text import plural, printable
from cronward.crontab.checks.findings import Finding
from cronward.crontab.display import shown

_WIDTH = 110
_MOST_NUMBERS = 12


def as_json(found: Mapping[str, Sequence[Finding]]) -> list[dict[str, Any]]:
    return [
        {
            "file": printable(file),
            "line": finding.line.number if finding.line else None,
            "column": finding.span[0] + 1 if finding.span else None,
            "rule": finding.rule.name,
            "severity": finding.rule.severity,
            "message": printable(finding.message),
            "fix": printable(finding.fix),
        }
        for file, findings in found.items()
        for finding in findings
    ]


def as_text(found: Mapping[str, Sequence[Finding]]) -> Iterator[str]:
    for file, findings in found.items():
        for finding in findings:
            if finding.rule.severity != "advice":
                yield from map(printable, _describe(file, finding))
    for file, findings in found.items():
        yield from map(printable, _advice(file, findings))
    counts = Counter(finding.rule.severity for findings in found.values() for finding in findings)
    errors, warnings = (plural(counts[severity], severity) for severity in ("error", "warning"))
    yield f"{errors} and {warnings} in {plural(len(found), 'crontab')}."


def _describe(file: str, finding: Finding) -> Iterator[str]:
    place = f"{file}:{finding.line.number}" if finding.line else file
    yield f"{place}: {finding.rule.severity}: {finding.message} [{finding.rule.name}]"
    if finding.line and finding.span:
        yield from (f"    {row}" for row in _marked(finding.line.text, *finding.span))
    yield f"    Fix: {finding.fix}\n"


def _marked(text: str, start: int, end: int) -> tuple[str, str]:
    """The line, or the part of it round the place, and a row that marks the place."""
    start, end = len(shown(text, start)), len(shown(text, end)) + (end > len(text))
    line = shown(text).replace("\t", " ")
    left = max(start - _WIDTH // 2, 0) if end > _WIDTH else 0
    window = f"{'…' if left else ''}{line[left + bool(left) : left + _WIDTH]}{'…' if len(line) > left + _WIDTH else ''}"
    return window, " " * (start - left) + "^" * max(min(end, left + _WIDTH) - start, 1)


def _advice(file: str, findings: Sequence[Finding]) -> Iterator[str]:
    """Advice is shown once for each rule, so that it does not bury the errors."""
    numbers = defaultdict(list)
    for finding in findings:
        if finding.rule.severity == "advice" and finding.line:
            numbers[finding.rule].append(str(finding.line.number))
    for rule, lines in numbers.items():
        more = f" and {len(lines) - _MOST_NUMBERS:,} more" if len(lines) > _MOST_NUMBERS else ""
        yield f"{file}:{','.join(lines[:_MOST_NUMBERS])}{more}: advice: {rule.summary} [{rule.name}]"
        yield f"    Fix: {rule.fix}\n"
