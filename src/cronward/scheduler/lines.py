"""A crontab as the scheduler reads it: what it refuses, and what it only warns of."""

import os
import re
import shutil
from dataclasses import replace

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_any, parse_schedule
from cronward.core.shell.programs import SHELLS
from cronward.core.shell.syntax import parse_script
from cronward.crontab.analysis.user_column import extra_user, lacks_user
from cronward.crontab.machine.environment import account
from cronward.crontab.syntax.command import read_command
from cronward.crontab.syntax.dialects import CRONIE
from cronward.crontab.syntax.parser import BOM, Assignment, CronEntry, Crontab, MalformedLine, encode, parse_crontab
from cronward.crontab.syntax.timing import read_timing
from cronward.host.users import user_name
from cronward.host.zones import load_zone

# Of the three daemons, cronie is nearest to supercronic: it honours CRON_TZ, and leaves backslashes alone.
DIALECT = replace(CRONIE, title="cronward cron")
MOST_JOBS = 10_000
_NO_BREAK_SPACE = "It holds a no-break space, as text from a web page does. Type its spaces again."
_FIVE_FIELDS = re.compile(rb"^[ \t]*(?:[\w*?,/#-]+[ \t]+){5}")
_EXTRA_FIELD = re.compile(r"[\d*?][\d*,/-]*[ \t]")


def parse_lines(data: bytes, *, system: bool) -> tuple[Crontab, dict[int, str]]:
    """The crontab, and warnings by line number. Lines that never fire are left out."""
    if b"\0" in data:
        raise CronwardError("It holds NUL bytes, as a file in UTF-16 does. Save it as UTF-8.")
    crontab = _parse(data, system=system)
    if len(crontab.entries) > MOST_JOBS:
        raise CronwardError(f"It has {len(crontab.entries):,} jobs, and the limit is {MOST_JOBS:,}.")
    changed = {entry.number: text for entry in crontab.entries if (text := _with_percents_escaped(entry))}
    warnings = {}
    for entry in crontab.entries:
        if (schedule := read_timing(entry.schedule, DIALECT).schedule) and not (
            schedule.ever_fires or schedule.at_reboot
        ):
            changed[entry.number], warnings[entry.number] = "", "Its schedule never fires."
    if changed:
        crontab = parse_crontab(crontab.to_bytes(changed), DIALECT, system=system)
    for line in crontab.lines:
        try:
            if isinstance(line, MalformedLine):
                raise CronwardError(line.problem)
            if isinstance(line, CronEntry):
                _refuse_faults(line, system=system)
                if warning := _warning(line):
                    warnings[line.number] = warning
        except CronwardError as error:
            cause = _NO_BREAK_SPACE if "\xa0" in line.text else error
            raise CronwardError(f"Line {line.number}: {cause}") from None
    zone_lines = [line for line in crontab.lines if isinstance(line, Assignment) and line.name == "CRON_TZ"]
    if len(zone_lines) == 1 and any(entry.number < zone_lines[0].number for entry in crontab.entries):
        warnings[zone_lines[0].number] = "CRON_TZ applies only to the lines below it."  # supercronic applies it to all.
    return crontab, warnings


def has_user_column(data: bytes) -> bool:
    """For a file in a system crontab's place. Images for supercronic often have a plain one at /etc/crontab."""
    return any(entry.user and account(entry.user) for entry in _parse(data, system=True).entries)


def schedule_of(entry: CronEntry) -> str:
    """As `--schedule` takes it. It may be one that only supercronic reads, such as `0 0 L * *`."""
    expression = read_timing(entry.schedule, DIALECT).expression or entry.schedule
    parse_any(expression, parse_schedule)
    return expression


def other_user(entry: CronEntry) -> str | None:
    """The user that the line runs as, if that is not the scheduler's own. Only root can change user."""
    found = account(entry.user) if entry.user and os.geteuid() == 0 else None
    return entry.user if found and found.pw_uid != 0 else None


def _parse(data: bytes, *, system: bool) -> Crontab:
    """Unlike the daemons, it takes a byte order mark, any line ending, a last line without one, and `?` for `*`."""
    lines = data.removeprefix(encode(BOM)).splitlines()
    lines = [_FIVE_FIELDS.sub(lambda fields: fields[0].replace(b"?", b"*"), line) for line in lines]
    return parse_crontab(b"".join(line + b"\n" for line in lines), DIALECT, system=system)


def _with_percents_escaped(entry: CronEntry) -> str | None:
    """For a line such as `echo $(date +%F)`, which cannot work with cron's meaning of %, and does under supercronic."""
    if entry.command.cut is None or not entry.script.problem:
        return None
    written = re.sub(r"\\.|%", lambda found: "\\%" if found[0] == "%" else found[0], entry.command.written)
    if parse_script(read_command(written, DIALECT).script, entry.shell).problem:
        return None
    return entry.text[: entry.command_start] + written


def _refuse_faults(entry: CronEntry, *, system: bool) -> None:
    after_schedule = entry.text[entry.fields[-1][1] :].lstrip()
    if _EXTRA_FIELD.match(after_schedule) and not (entry.user and account(entry.user)):
        raise CronwardError("Its schedule has a field for seconds or years. Write five fields, from minute to weekday.")
    schedule_of(entry)
    if zone := entry.variables.get("CRON_TZ"):
        load_zone(zone)
    if system and lacks_user(entry, ask_machine=True):
        raise CronwardError("It has no user column, which a system crontab needs.")
    if entry.user and os.geteuid() == 0 and not account(entry.user):
        raise CronwardError(f"There is no user {entry.user[:40]}.")
    user = None if system else extra_user(entry, ask_machine=True)
    if user and not shutil.which(user):
        raise CronwardError(f"{user} looks like a user column. If this is a system crontab, add --system.")
    if not shutil.which(entry.shell):
        raise CronwardError(f"Its SHELL, {entry.shell[:100]}, is not installed.")
    if os.path.basename(entry.shell) in SHELLS and entry.script.problem:
        raise CronwardError(f"The shell cannot read it: {entry.script.problem.message}")
    if not (entry.script.commands or entry.script.problem):
        raise CronwardError("It has no command.")


def _warning(entry: CronEntry) -> str:
    warnings = []
    if entry.user and os.geteuid() != 0 and entry.user != user_name():
        warnings.append(f"It runs as {user_name()}, not as {entry.user}: only root can change user.")
    if entry.command.cut is not None and entry.command.cut <= entry.command.offset(entry.script.end) + 1:
        warnings.append(
            "As in cron, its first % ends the command, and the rest is its input. For a plain %, write \\%."
        )
    return " ".join(warnings)
