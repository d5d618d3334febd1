"""Assignments that do not do what they would in a shell."""

import os
import re
from collections.abc import Iterator

from cronward.core.errors import CronwardError
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import Finding, Scope
from cronward.crontab.machine.access import is_missing
from cronward.crontab.machine.zones import Zone
from cronward.crontab.syntax.dialects import DEBIAN
from cronward.crontab.syntax.parser import LONGEST_ASSIGNMENT_ON_DEBIAN, Assignment, Crontab, encode

_EXPANSION = re.compile(r"\$[A-Z_]{2,}\b|\$\{\w+\}|\$\(|`.*`|(?:^|(?<=:))~(?=/|$)")


def check_variables(crontab: Crontab, scope: Scope) -> Iterator[Finding]:
    # Only a job that is tied to an hour or a day cares about the zone.
    timed = [entry.number for entry in crontab.entries if not entry.schedule.endswith((" * * * *", "hourly", "reboot"))]
    for line in crontab.lines:
        if isinstance(line, Assignment) and (finding := _value_fault(line, scope)):
            yield finding
        elif isinstance(line, Assignment) and line.name in ("TZ", "CRON_TZ") and timed and line.number < timed[-1]:
            yield from _check_zone(line, crontab, scope)


def has_mailer() -> bool:
    return not all(map(is_missing, ("/usr/sbin/sendmail", "/usr/lib/sendmail")))


def _value_fault(line: Assignment, scope: Scope) -> Finding | None:
    span, dialect = (line.value_start, len(line.text)), scope.dialect
    if line.ignored:
        honoured = ", ".join(f"{name}=" for name in dialect.assignments)
        what = f"every assignment but these: {honoured}" if honoured else f"an assignment to {line.name}"
        return Finding(rules.IGNORED_ASSIGNMENT, line, f"{dialect.title} ignores {what}.", (0, len(line.text)))
    if dialect is DEBIAN and len(encode(line.text.rstrip())) > LONGEST_ASSIGNMENT_ON_DEBIAN:
        message = f"Cron reads {LONGEST_ASSIGNMENT_ON_DEBIAN} bytes of this line, so jobs get a part of {line.name}."
        return Finding(rules.VALUE_TOO_LONG, line, message, (0, line.value_start))
    if not line.quoted and (comment := re.search(r"(?<=[ \t])#", line.value)):
        effect = ", and cron sends no mail" if line.name == "MAILTO" else ""
        message = f"Cron has no comments after a value: this one becomes part of {line.name}{effect}."
        return Finding(rules.ASSIGNMENT_COMMENT, line, message, (line.value_start + comment.start(), len(line.text)))
    expanded_later = line.name in ("BASH_ENV", "ENV") or (dialect.is_cronie and line.name in ("MAILTO", "MAILFROM"))
    if not expanded_later and (found := _EXPANSION.search(line.value)):
        start = line.value_start + line.quoted + found.start()
        fix = f"Write every directory out, as in PATH=/usr/local/bin:{dialect.path}." if line.name == "PATH" else ""
        message = f"Cron expands nothing in an assignment, so jobs get {line.name} with this text as it stands."
        return Finding(rules.UNEXPANDED_VARIABLE, line, message, (start, start + len(found[0])), fix)
    if line.name == "MAILTO" and " " in line.value:
        return Finding(rules.BAD_MAILTO, line, "Cron calls an address with a space unsafe, and sends no mail.", span)
    return None if scope.static else _machine_fault(line, span)


def _machine_fault(line: Assignment, span: tuple[int, int]) -> Finding | None:
    if line.name == "MAILTO" and line.value and not has_mailer():
        return Finding(rules.NO_MAILER, line, "This machine has no sendmail, so cron's mail reaches nobody.", span)
    if line.name == "SHELL" and (not os.path.isabs(line.value) or is_missing(line.value)):
        message = f"There is no {line.value}, and cron does not search PATH for it: no job below runs."
        return Finding(rules.COMMAND_NOT_FOUND, line, message, span, "Write a shell's absolute path, such as /bin/sh.")
    return None


def _check_zone(line: Assignment, crontab: Crontab, scope: Scope) -> Iterator[Finding]:
    span, honoured = (line.value_start, len(line.text)), scope.dialect.is_cronie and "CRON_TZ" in crontab.variables
    try:
        named = Zone.named(line.value.removeprefix(":") or "UTC")
    except CronwardError as error:
        named = None
        if honoured and line.name == "CRON_TZ":
            yield Finding(rules.UNKNOWN_ZONE, line, f"cronie reads the schedules below in UTC. {error}", span)
    if honoured or (named and named.keeps_time_with(scope.zone or Zone.named("UTC"), scope.now)):
        return
    zone = scope.zone.name if scope.zone else "the machine's zone"
    reason = "TZ reaches the job only" if line.name == "TZ" else "Only cronie knows CRON_TZ"
    yield Finding(rules.IGNORED_ZONE, line, f"{reason}: {scope.dialect.title} reads the schedules in {zone}.", span)
