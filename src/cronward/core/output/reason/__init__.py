"""The line that a person would pick from a failed job's output.

Nothing here cuts inside a line, which could cut a secret in two: mask the result, then shorten it.
"""

import re
from collections.abc import Sequence

from cronward.core.output.reason import frameworks, logs, php, python
from cronward.core.output.reason.cause import Cause, find_cause
from cronward.core.output.reason.roles import Role
from cronward.core.output.reason.vocabulary import LABELLED
from cronward.core.output.reason.wording import Found
from cronward.core.text import printable

__all__ = ["error_message", "last_meaningful_line", "states_error"]

_EXCEPTIONS = (
    php.fatal_errors,
    php.printed_exceptions,
    python.tracebacks,
    python.command_errors,
    frameworks.console_boxes,
    frameworks.collision_reports,
)
_LOGGED = (frameworks.error_blocks, logs.logged_errors)
# Within this many lines, an error after an exception is its consequence. A logged error that more lines follow
# did not end the job.
_NEAR = 20

# Lines that surely come from a program and are not a row of data, so that they may be quoted even from a dump.
# This list plays no part in choosing the line.
_NOT_DATA = re.compile(
    r"""
      Could\ not\ open\ input\ file:\ \S | Composer\ detected\ issues | Unknown\ command:\ '
    | Error:\ (?:This\ does\ not\ seem\ to\ be\ a\ WordPress|Error\ establishing\ a\ database)
    | ERROR\ \d{4}\ \(\w{5}\) | (?:ERROR|FATAL):\ \ \S | @ERROR:\ \S | Host\ key\ verification\ failed
    | [\w.-]++@[\w.-]++:\ Permission\ denied\ \(
    | (?:/[\w./-]*/)?(?:
          [\w.-]++:\ (?:-c:\ )?(?:line\ )?\d++:\  # a shell
          (?=.*?(?:not\ found|variable|not\ set|[Ss]yntax\ error|substitution|:\ [A-Z]))
        | (?:pg_\w++|psql|vacuumdb|(?:mysql|mariadb)[\w-]*+|manage\.py(?:\ \w++)?|python[\d.]*+|rsync(?:\ error)?
            |curl|ssh|cp|mv|rm|mkdir|cat|tar|gzip|find|chown|chmod|touch|ln):
      )
    """,
    re.VERBOSE,
)


def error_message(text: str) -> str | None:
    """The error that ended the job, if its form shows that it is no data. Data with the word "error" gives None."""
    lines = printable(text).split("\n")
    ordinary = [number for number, line in enumerate(lines) if line.strip() and not logs.is_entry(line)]
    recent = ordinary[-_NEAR - 1] if len(ordinary) > _NEAR else 0
    found = [(error.line + _NEAR, error) for finder in _EXCEPTIONS for error in finder(lines)]
    found += [(error.line, error) for finder in _LOGGED for error in finder(lines) if error.line >= recent]
    known = max(found)[1] if found else None
    cause = find_cause(lines)
    if cause and cause.line.role in (Role.ERROR, Role.SUMMARY) and (not known or _outranks(cause, known, ordinary)):
        return _on_one_line(cause.message) if _NOT_DATA.match(lines[cause.line.number]) else None
    return _on_one_line(known.message) if known else None


def last_meaningful_line(text: str) -> str | None:
    """The line that best states the cause, in any program's output. It may be a row of data."""
    cause = find_cause(printable(text).split("\n"))
    return _on_one_line(cause.message) if cause else None


def states_error(text: str) -> bool:
    cause = find_cause(printable(text).split("\n"))
    return cause is not None and cause.line.role is Role.ERROR


def _outranks(cause: Cause, known: Found, ordinary: Sequence[int]) -> bool:
    """Whether a plain error came long after the known one, or the known one only says that a command failed."""
    if cause.line.weight < LABELLED:
        return False
    if cause.line.number > known.line:
        return sum(known.line < number <= cause.line.number for number in ordinary) > _NEAR
    return cause.line.number < known.line and "(CalledProcessError at " in known.message


def _on_one_line(message: str) -> str | None:
    return " ".join(message.split()) or None
