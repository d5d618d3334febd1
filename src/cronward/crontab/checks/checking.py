"""Takes crontabs through every check."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.shell.programs import SHELLS
from cronward.crontab.analysis.job_traits import work_of
from cronward.crontab.analysis.steps import line_steps
from cronward.crontab.analysis.wrapped_jobs import jobs_of
from cronward.crontab.checks import rules
from cronward.crontab.checks.advice import advise
from cronward.crontab.checks.commands import check_command
from cronward.crontab.checks.files import as_meant, check_file, check_saving
from cronward.crontab.checks.findings import CheckedLine, Finding, Scope
from cronward.crontab.checks.lines import check_malformed, check_user, first_fault
from cronward.crontab.checks.machine import check_machine
from cronward.crontab.checks.php import check_php_zone
from cronward.crontab.checks.runs import check_names, check_runs, study_run
from cronward.crontab.checks.schedules import check_schedule
from cronward.crontab.checks.variables import check_variables
from cronward.crontab.display import masked
from cronward.crontab.machine.environment import cron_environment
from cronward.crontab.machine.sources import CrontabSource
from cronward.crontab.rewrite.wrapping import unwrap
from cronward.crontab.syntax.command import read_command
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry, Crontab, Line, MalformedLine, parse_crontab

_SILENCER = re.compile(r"[ \t]*#[ \t]*cronward:[ \t]*ignore[ \t=:]+([\w-]+(?:[ \t]*,[ \t]*[\w-]+)*)", re.IGNORECASE)
_MOST_ALIKE = 3  # Findings of one rule on one line.
_SEVERITIES = ("error", "warning", "advice")


def check_crontabs(files: Mapping[CrontabSource, bytes], scope: Scope) -> dict[str, list[Finding]]:
    """The findings of each file, by its name, in the order of its lines."""
    found: dict[str, list[Finding]] = {}
    jobs: dict[str, list[CheckedLine]] = {}
    crontabs = {}
    for source, data in files.items():
        written = parse_crontab(data, scope.dialect, system=source.system)
        meant = as_meant(data)
        crontab = crontabs[source.name] = (
            written if meant == data else parse_crontab(meant, scope.dialect, system=source.system)
        )
        findings, jobs[source.name] = _check_lines(crontab, source.user, scope)
        found[source.name] = [
            *(check_file(source, scope) if crontab.entries else ()),
            *check_saving(written),
            *findings,
        ]
    for name, finding in check_names(jobs.items()):
        found[name].append(finding)
    return {name: _reported(findings, crontabs[name]) for name, findings in found.items()}


def _check_lines(crontab: Crontab, owner: str, scope: Scope) -> tuple[list[Finding], list[CheckedLine]]:
    findings = [check_malformed(line, scope.dialect) for line in crontab.lines if isinstance(line, MalformedLine)]
    findings += check_variables(crontab, scope)
    jobs = []
    for entry in crontab.entries:
        findings += check_schedule(entry, scope)
        if fault := first_fault(entry, crontab.system, scope) or _fault_before_adoption(entry, crontab.system, scope):
            findings.append(fault)
            continue
        findings += check_user(entry, scope)
        jobs.append(job := _study(entry, owner, scope))
        if entry.shell.rpartition("/")[2] in SHELLS:
            findings += [*check_command(job), *(() if scope.static else check_machine(job))]
        findings += [*check_runs(job), *advise(job)]
    findings += [*_duplicates(jobs), *(() if scope.static else check_php_zone(jobs))]
    return findings, jobs


def _study(entry: CronEntry, owner: str, scope: Scope) -> CheckedLine:
    user = entry.user or owner
    environment = cron_environment(entry.variables, user, scope.dialect)
    runs = [study_run(job, scope) for job in jobs_of(entry, scope.dialect, owner)]
    steps = line_steps(entry, environment, {run.job.words[0].start: run.settings for run in runs if not run.problems})
    return CheckedLine(entry, user, environment, steps, runs, scope)


def _duplicates(jobs: Sequence[CheckedLine]) -> Iterator[Finding]:
    first_lines: dict[Hashable, int] = {}
    for job in jobs:
        entry = job.entry
        first = first_lines.setdefault(
            (entry.schedule, work_of(_before_adoption(entry, job.scope.dialect))), entry.number
        )
        if first != entry.number:
            message = f"Line {first} has the same command and schedule, so cron starts it twice at once."
            yield Finding(rules.DUPLICATE_LINE, entry, message, (0, len(entry.text)))


def _fault_before_adoption(entry: CronEntry, system: bool, scope: Scope) -> Finding | None:
    """Wrapping can hide a fault without curing it: `# adopted` makes a stray % look like part of a comment."""
    original = _before_adoption(entry, scope.dialect)
    if original is entry or not (fault := first_fault(original, system, scope)):
        return None
    start = entry.command_start + (entry.command.cut or 0)
    fix = f"Take the wrapping off with cronward adopt --undo first. {fault.fix}"
    return Finding(fault.rule, entry, fault.message, (start, len(entry.text)), fix)


def _before_adoption(entry: CronEntry, dialect: Dialect) -> CronEntry:
    with contextlib.suppress(CronwardError):
        if "# adopted" in entry.text and (text := unwrap(entry, dialect)):
            return replace(entry, text=text, command=read_command(text[entry.command_start :], dialect))
    return entry


def _reported(findings: list[Finding], crontab: Crontab) -> list[Finding]:
    silenced, mistakes = _silenced(crontab.lines)
    kept, counts = [], Counter[tuple[int, str]]()
    for finding in (*findings, *mistakes):
        number, rule = _number(finding), finding.rule.name
        counts[number, rule] += 1
        if rule not in silenced[number] and counts[number, rule] <= _MOST_ALIKE:
            kept.append(_masked(finding))
    return sorted(kept, key=lambda each: (_number(each), _SEVERITIES.index(each.rule.severity)))


def _number(finding: Finding) -> int:
    return finding.line.number if finding.line else 0


def _silenced(lines: Sequence[Line]) -> tuple[defaultdict[int, set[str]], list[Finding]]:
    """The rules that comments silence, by line number and with 0 for the file; and the names that are no rule's."""
    silenced: defaultdict[int, set[str]] = defaultdict(set)
    mistakes = []
    waiting: set[str] = set()
    for line in lines:
        if match := _SILENCER.match(line.text):
            for name in re.findall(r"[\w-]+", match[1].lower())[: len(rules.RULES)]:
                if name in rules.RULES:
                    waiting.add(name)
                else:
                    message = f"There is no rule {name[:40]}.{did_you_mean(name, rules.RULES)}"
                    mistakes.append(Finding(rules.UNKNOWN_RULE, line, message, match.span(1)))
            silenced[0] |= waiting
        elif not line.text.lstrip().startswith("#"):
            silenced[line.number], waiting = waiting, set()
    return silenced, mistakes


def _masked(finding: Finding) -> Finding:
    """Mask the line's secrets, since a message may quote it."""
    if not finding.line or finding.rule.severity == "advice":
        return finding
    line = finding.line.text
    return finding._replace(message=masked(finding.message, line), exact_fix=masked(finding.exact_fix, line))
