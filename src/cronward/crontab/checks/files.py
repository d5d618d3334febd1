"""Faults of a file as a whole: its name, owner and mode, and how it was saved."""

import os
import re
import stat
from collections.abc import Iterator

from cronward.core.text import plural
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import Finding, Scope
from cronward.crontab.machine.environment import account
from cronward.crontab.machine.sources import CrontabSource
from cronward.crontab.syntax.dialects import DEBIAN, Dialect
from cronward.crontab.syntax.parser import BOM, Assignment, CronEntry, Crontab, Line, MalformedLine
from cronward.host.users import user_name

_MOST_LINES_ON_DEBIAN = 10_003  # With the three that crontab(1) adds.


def check_saving(crontab: Crontab) -> Iterator[Finding]:
    dialect, lines = crontab.dialect, crontab.lines
    if lines and lines[0].text.startswith(BOM):
        message = "The file starts with a byte order mark, which spoils its first line."
        yield Finding(rules.BYTE_ORDER_MARK, lines[0], message, (0, 1)).rejected_by(dialect)
    if spoilt := [line for line in lines if "\r" in line.text and _is_spoilt_by_return(line)]:
        rejected = any(isinstance(line, MalformedLine) for line in spoilt)
        effect = dialect.after_bad_line if rejected else "Cron takes it for text, so the command changes or fails."
        place = spoilt[0].text.index("\r")
        others = f", like {plural(len(spoilt) - 1, 'other')}" if len(spoilt) > 1 else ""
        message = f"This line has a carriage return (a Windows line ending){others}. {effect}"
        yield Finding(rules.CARRIAGE_RETURN, spoilt[0], message, (place, place + 1), rejected=rejected)
    if lines and not lines[-1].ending and isinstance(lines[-1], CronEntry | Assignment) and not dialect.is_busybox:
        end = len(lines[-1].text)
        message = "The last line does not end in a newline."
        yield Finding(rules.MISSING_NEWLINE, lines[-1], message, (end, end + 1)).rejected_by(dialect)
    if dialect is DEBIAN and len(lines) > _MOST_LINES_ON_DEBIAN:
        message = f"The file has {len(lines):,} lines, and the limit is {_MOST_LINES_ON_DEBIAN:,}."
        yield Finding(rules.TOO_MANY_LINES, None, message).rejected_by(dialect)


def _is_spoilt_by_return(line: Line) -> bool:
    if isinstance(line, CronEntry):
        return "\r" in line.text[: line.column(line.script.end)]
    return isinstance(line, MalformedLine) or "\r" in line.text.rstrip("\r")


def as_meant(data: bytes) -> bytes:
    """The file without a BOM or carriage returns, so that only `check_saving` reports those."""
    data = re.sub(rb"\r++(?=\n|$)", b"", data.removeprefix(BOM.encode()))
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def check_file(source: CrontabSource, scope: Scope) -> Iterator[Finding]:
    if source.path is None or not os.path.isfile(source.path):
        return
    dialect, name = scope.dialect, os.path.basename(source.path)
    if source.in_cron_d and dialect.is_busybox:
        fix = "Move its jobs to a user's crontab."
        yield Finding(rules.IGNORED_FILE_NAME, None, f"{dialect.title} does not read cron.d.", None, fix)
    elif source.in_cron_d and not dialect.reads_name(name):
        yield Finding(rules.IGNORED_FILE_NAME, None, f"{dialect.title} ignores a file named {name}, and logs nothing.")
    elif source.system and not dialect.is_busybox and not dialect.reads_name(name):
        message = f"In /etc/cron.d, {dialect.title} would ignore a file named {name}, and log nothing."
        yield Finding(rules.RISKY_FILE_NAME, None, message)
    if not scope.static and (source.in_cron_d or source.in_spool or os.path.abspath(source.path) == "/etc/crontab"):
        for fault, fix in _permission_faults(source, source.path, dialect):
            yield Finding(rules.IGNORED_FILE, None, f"{dialect.title} ignores this file, because {fault}.", None, fix)


def _permission_faults(source: CrontabSource, path: str, dialect: Dialect) -> Iterator[tuple[str, str]]:
    found = os.stat(path)
    mode = stat.S_IMODE(found.st_mode)
    owner = account(source.user if source.in_spool and not dialect.is_busybox else "root")
    if owner is None:
        yield f"there is no user {source.user}", "Remove the file, or add the user."
    elif found.st_uid != owner.pw_uid and (not dialect.is_cronie or found.st_uid != 0):
        yield f"it belongs to {user_name(found.st_uid)}", f"chown {owner.pw_name} {path}"
    if dialect.is_busybox:
        return
    if source.in_spool and dialect is DEBIAN:
        wrong_mode = mode != 0o600
    else:
        wrong_mode = bool(mode & (0o133 if dialect.is_cronie else 0o022))
    if wrong_mode:
        yield f"its mode is {mode:04o}", f"chmod {600 if source.in_spool else 644} {path}"
    if dialect is DEBIAN and found.st_nlink > 1:
        yield "it has a second hard link", "Replace it with a copy."
    if dialect is DEBIAN and os.path.islink(path) and os.lstat(path).st_uid != 0:
        yield "the link does not belong to root", f"chown -h root {path}"
