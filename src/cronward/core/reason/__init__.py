"""The line that a person would pick from a failed job's output.

Nothing here cuts inside a line, which could cut a secret in two: mask the result, then shorten it.
"""

import re

from cronward.core.reason import frameworks, php, programs, python
from cronward.core.text import printable

__all__ = ["error_message", "last_meaningful_line"]

_FINDERS = (
    php.fatal_errors,
    python.tracebacks,
    frameworks.console_boxes,
    frameworks.laravel_reports,
    frameworks.logged_errors,
    programs.complaints,
)

# Lines that follow a cause and do not state one.
_NOISE = re.compile(
    r"""
      \#\d+\ (?:/|\{main\}|\[internal|\S+\(\d+\):) | Stack\ trace: | thrown\ in\  | at\ \S.*:\d+\)?$ | Node\.js\ v\d
    | PHP\ +(?:Stack\ trace:|\d+\.\ ) | (?:PHP\ )?(?:Deprecated|Notice): | File\ ".*",\ line\ \d | Traceback\ \(most
    | (?:Try|See|Run|Use)\ .*--help | make(?:\[\d+\])?:\ (?:\*\*\*\ \[|Leaving) | (?i:hint|detail):
    """,
    re.VERBOSE,
)


def error_message(text: str) -> str | None:
    """The last error in a form that we recognise. Output that merely holds the word "error" gives None."""
    lines = printable(text).split("\n")
    found = [error for finder in _FINDERS for error in finder(lines)]
    return " ".join(max(found, key=lambda error: error.line).message.split()) if found else None


def last_meaningful_line(text: str) -> str | None:
    """The last line with words in it that is not a stack frame, a hint or a deprecation, if there is such a line."""
    lines = [line.strip() for line in printable(text).split("\n") if any(map(str.isalnum, line))]
    return next((line for line in reversed(lines) if not _NOISE.match(line)), lines[-1] if lines else None)
