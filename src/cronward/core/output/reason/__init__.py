"""The line that a person would pick from a failed job's output.

Nothing here cuts inside a line, which could cut a secret in two: mask the result, then shorten it.
"""

import re

from cronward.core.output.reason import frameworks, logs, php, programs, python
from cronward.core.text import printable

__all__ = ["error_message", "last_meaningful_line"]

_EXCEPTIONS = (
    php.fatal_errors,
    php.printed_exceptions,
    python.tracebacks,
    python.command_errors,
    frameworks.console_boxes,
    frameworks.collision_reports,
)
_COMPLAINTS = (frameworks.error_blocks, logs.logged_errors, programs.complaints)
# Within this many lines, a complaint after an exception is its consequence. A complaint that more lines follow
# did not end the job.
_NEAR = 20

# Lines that follow a cause and do not state one.
_NOISE = re.compile(
    r"""
      \#\d+\ (?:/|\{main\}|\[internal|\S+\(\d+\):) | Stack\ trace: | thrown\ in\  | at\ \S.*:\d+\)?$ | Node\.js\ v\d
    | PHP\ +(?:Stack\ trace:|\d+\.\ ) | (?:PHP\ )?(?:Deprecated|Notice): | File\ ".*",\ line\ \d | Traceback\ \(most
    | (?:Try|See|Run|Use)\ .*--help | make(?:\[\d+\])?:\ (?:\*\*\*\ \[|Leaving) | (?i:hint|detail):
    | \[cronward:
    """,
    re.VERBOSE,
)


def error_message(text: str) -> str | None:
    """The error that ended the job, if we recognise its form. Data that holds the word "error" gives None."""
    lines = printable(text).split("\n")
    ordinary = [number for number, line in enumerate(lines) if line.strip() and not logs.is_entry(line)]
    recent = ordinary[-_NEAR - 1] if len(ordinary) > _NEAR else 0
    found = [(error.line + _NEAR, error.message) for finder in _EXCEPTIONS for error in finder(lines)]
    found += [error for finder in _COMPLAINTS for error in finder(lines) if error.line >= recent]
    _, message = max(found, default=(0, ""))
    return " ".join(message.split()) or None


def last_meaningful_line(text: str) -> str | None:
    """The last line with words in it that is not a stack frame, a hint or a deprecation, if there is such a line."""
    lines = [line.strip() for line in printable(text).split("\n") if any(map(str.isalnum, line))]
    return next((line for line in reversed(lines) if not _NOISE.match(line)), lines[-1] if lines else None)
