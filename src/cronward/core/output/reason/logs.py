"""Errors in the logs that a job prints."""

import json
import re
from collections.abc import Iterator, Sequence

from cronward.core.output.reason.wording import Found, Thrown, describe
from cronward.core.text import printable

_ENTRY = re.compile(r'\[\d{4}-\d\d-\d\d[T ]|\{"message":|(?:DEBUG|INFO|WARNING):|#\d+ ')
_MONOLOG = re.compile(r"\[\d{4}-\d\d-\d\d[T ][\d:.+Z-]++\] [\w.-]+\.(?:ERROR|CRITICAL|ALERT|EMERGENCY): (.*)")
_MONOLOG_CONTEXT = re.compile(r' (?:\{"|\[\] (?:\[\]|\{")|\[\] ?$)')
_MONOLOG_EXCEPTION = re.compile(r'"\[object\] \(([\w\\]++)\(code: [^)]{1,20}\): (.{0,2000}?) at (/[^ ]{1,300}:\d++)\)')
_MONOLOG_JSON = re.compile(r'\{"message":("(?:[^"\\]|\\.)*+"),"context":')
_MONOLOG_JSON_LEVEL = re.compile(r'"level_name":"(?:ERROR|CRITICAL|ALERT|EMERGENCY)","channel":')
_PYTHON_LOGGING = re.compile(r"(?:ERROR|CRITICAL):[A-Za-z_][\w.]*+:(\S.*)")


def is_entry(line: str) -> bool:
    """Whether a line has a level of its own, or is part of a logged trace."""
    return bool(_ENTRY.match(line))


def logged_errors(lines: Sequence[str]) -> Iterator[Found]:
    """Monolog's lines and JSON, and the default format of Python's logging, at the level ERROR and above."""
    for number, line in enumerate(lines):
        if entry := _MONOLOG.match(line):
            message = _monolog_message(entry[1])
        elif (entry := _MONOLOG_JSON.match(line)) and _MONOLOG_JSON_LEVEL.search(line):
            message = _json_text(entry[1])
        else:
            message = entry[1] if (entry := _PYTHON_LOGGING.match(line)) else ""
        if message.strip():
            yield Found(number, message)


def _monolog_message(entry: str) -> str:
    """Of the context, only an exception is kept: the rest is the application's data."""
    message = _MONOLOG_CONTEXT.split(entry, 1)[0]
    thrown = _MONOLOG_EXCEPTION.match(entry, max(entry.find('"[object] ('), 0))
    if not thrown:
        return message
    cause = _json_text(f'"{thrown[2]}"')
    return describe([Thrown(thrown[1], message if cause in message else f"{message}: {cause}", thrown[3])])


def _json_text(quoted: str) -> str:
    try:
        return printable(json.loads(quoted, strict=False))
    except ValueError:
        return quoted[1:-1]
