"""Lines that cron rejects, or splits other than their author did."""

import re
from collections.abc import Iterator

from cronward.core.shell.syntax import like_bash, parse_script
from cronward.crontab.analysis.user_column import extra_user, lacks_user
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import Finding, Scope
from cronward.crontab.machine.environment import account
from cronward.crontab.syntax.dialects import DEBIAN, Dialect
from cronward.crontab.syntax.parser import CronEntry, MalformedLine, encode
from cronward.crontab.syntax.timing import read_timing, why_not_strict

_LIKE_A_FIELD = re.compile(r"(\?|\*|[0-9][0-9,/*-]*|(?i:(mon|tue|wed|thu|fri|sat|sun)[,-]?)+)(?=[ \t])")
_READS_INPUT = re.compile(
    r"s?mailx?|sendmail|mutt|cat|tee|mysql|mariadb|psql|sqlite3|(ba|da)?sh|wall|write|logger|bc|at"
)


def check_malformed(line: MalformedLine, dialect: Dialect) -> Finding:
    rule = rules.BAD_ASSIGNMENT if line.like_assignment else rules.BAD_LINE
    odd = re.search(r"[^\S \t]", line.text)
    problem = f"U+{ord(odd[0]):04X} is no separator to cron." if odd and not line.like_assignment else line.problem
    return Finding(rule, line, problem, odd.span() if odd else (0, len(line.text))).rejected_by(dialect)


def first_fault(entry: CronEntry, system: bool, scope: Scope) -> Finding | None:
    """What keeps cron or the shell from reading the line. After that, its words mean nothing."""
    return (
        _schedule_fault(entry, scope.dialect)
        or _column_fault(entry, system, scope)
        or _command_fault(entry, system, scope.dialect)
        or next(_cut_faults(entry, scope.dialect), None)
        or _shell_fault(entry)
    )


def _schedule_fault(entry: CronEntry, dialect: Dialect) -> Finding | None:
    for quirk in read_timing(entry.schedule, dialect).quirks:
        if quirk.kind == "rejected":
            problem, fix = why_not_strict(entry.schedule, quirk.field)
            return Finding(rules.BAD_SCHEDULE, entry, problem, entry.fields[quirk.field], fix).rejected_by(dialect)
    return None


def _column_fault(entry: CronEntry, system: bool, scope: Scope) -> Finding | None:
    dialect, after = scope.dialect, entry.text[entry.fields[-1][1] :].lstrip(" \t")
    start = len(entry.text) - len(after)
    word = re.split(r"[ \t]", after)[0]
    span = (start, start + len(word))
    if word.startswith("*") and not dialect.is_busybox:
        return Finding(rules.EXTRA_FIELD, entry, "Cron has no sixth field.", span).rejected_by(dialect)
    if _LIKE_A_FIELD.match(after):
        message = f"Cron has no sixth field, so it takes {word} for the {'user' if system else 'command'}."
        return Finding(rules.EXTRA_FIELD, entry, message, span)
    if entry.command.written.startswith("-n ") and not dialect.is_cronie:
        message = f"-n is an option of cronie. {dialect.title} hands it to the shell, and the job does not run."
        return Finding(rules.EXTRA_FIELD, entry, message, (entry.command_start, entry.command_start + 2), "Remove it.")
    if system and after and lacks_user(entry, ask_machine=not scope.static):
        return Finding(rules.MISSING_USER, entry, f"Cron takes {word} for the user.", span).rejected_by(dialect)
    if not system and extra_user(entry, ask_machine=not scope.static):
        message = f"A user's crontab has no user column, so the shell runs {word} as the command, and fails."
        return Finding(rules.EXTRA_USER, entry, message, span)
    return None


def check_user(entry: CronEntry, scope: Scope) -> Iterator[Finding]:
    if entry.user and not scope.static and not account(entry.user):
        start = entry.text.index(entry.user, entry.fields[-1][1])
        message = f"There is no user {entry.user}."
        yield Finding(rules.UNKNOWN_USER, entry, message, (start, start + len(entry.user))).rejected_by(scope.dialect)


def _command_fault(entry: CronEntry, system: bool, dialect: Dialect) -> Finding | None:
    span, size = (entry.command_start, len(entry.text) + 1), len(encode(entry.command.written))
    if dialect.longest_command and size > dialect.longest_command:
        message = f"The command has {size:,} bytes, and the limit is {dialect.longest_command:,}."
        return Finding(rules.COMMAND_TOO_LONG, entry, message, span).rejected_by(dialect)
    if not entry.script.commands and not entry.script.problem:
        if (dialect is DEBIAN and not system) or entry.command.written:
            return Finding(rules.MISSING_COMMAND, entry, "No command follows the schedule. Nothing runs.", span)
        return Finding(rules.MISSING_COMMAND, entry, "No command follows the schedule.", span).rejected_by(dialect)
    return None


def _cut_faults(entry: CronEntry, dialect: Dialect) -> Iterator[Finding]:
    written, cut = entry.command.written, entry.command.cut
    if dialect.is_busybox and (escape := re.search(r"""["'][^"']*(\\%)""", entry.command.script)):
        span = (entry.column(escape.start(1)), entry.column(escape.end(1)))
        message = "busybox gives % no meaning, so inside quotes the backslash reaches the program."
        if any("\\%" in word.value and word.literal for command in entry.script.commands for word in command.words):
            yield Finding(rules.BUSYBOX_TEXT, entry, message, span, "Write % alone.")
    if cut is None or "#" in entry.command.script[entry.script.end :]:
        return
    span = (entry.command_start + cut, entry.command_start + cut + 1)
    if dialect.is_busybox:
        if entry.script.problem or written[cut - 1] not in " \t;":
            yield Finding(rules.BUSYBOX_TEXT, entry, "busybox ends the command at any #, even inside quotes.", span)
    elif entry.script.problem or not _means_input(entry, written[:cut], written[cut + 1 :]):
        effect = "the shell stops with a syntax error" if entry.script.problem else "the command runs without it"
        message = f"Cron ends the command at this %, and makes the rest its standard input: {effect}."
        yield Finding(rules.UNESCAPED_PERCENT, entry, message, span)


def _means_input(entry: CronEntry, before: str, after: str) -> bool:
    """Whether the text after the % is meant as input, and is not the rest of the command."""
    commands = entry.script.commands
    last_word = before.rpartition(" ")[2]
    if not after.strip() or last_word.startswith("+") or "://" in last_word or before.endswith(("=", "-", "_", "/")):
        return False
    if any(_READS_INPUT.fullmatch(word.name) for command in commands for word in command.words):
        return True
    formats = any(word.name in ("date", "printf", "stat", "find") for word in commands[-1].words)
    return not formats and not re.search(r"\s(\d?>|\||&&|--?[a-z])", after)


def _shell_fault(entry: CronEntry) -> Finding | None:
    script, problem = entry.command.script, entry.script.problem
    if not entry.shell.endswith("sh") or entry.shell.endswith(("csh", "fish")):
        return None
    if problem and not like_bash(entry.shell) and not parse_script(script, "bash").problem:
        return None  # For the rule on bashisms.
    if problem:
        column = entry.column(problem.place)
        return Finding(rules.SHELL_SYNTAX, entry, f"{problem.message} The shell runs nothing.", (column, column + 1))
    if script[: entry.script.end].endswith(" \\"):
        message = "Cron does not join lines: the backslash becomes an argument, and the next line stands alone."
        return Finding(rules.SHELL_SYNTAX, entry, message, (len(entry.text) - 1, len(entry.text)))
    return None
