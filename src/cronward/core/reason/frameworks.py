"""Errors as Symfony Console, Laravel and the logging libraries show them."""

import re
from collections.abc import Iterator, Sequence

from cronward.core.reason.wording import MESSAGE_LINES, Found, Thrown, describe, joined

_BOX_HEADING = re.compile(r"In (\S.{0,255}?) line (\d++|n/a):$")
_BOX_KIND = re.compile(r"\[([\w\\@]++)(?: \(-?\d++\))?\]$")
_BLOCK = re.compile(r" {1,3}(?:\[ERROR\]|ERROR ) (\S.*)")
_NARROWEST_WRAPPED_BOX = 79  # With no terminal, Symfony takes 80 columns and leaves one free.
_LARAVEL_KIND = re.compile(r" {2,3}([A-Z][\w\\]*+) *+$")
_LARAVEL_PLACE = re.compile(r"  at (\S++)$")

_MONOLOG = re.compile(r"\[\d{4}-\d\d-\d\d[T ][\d:.+Z-]++\] [\w.-]++\.(?:ERROR|CRITICAL|ALERT|EMERGENCY): (.*)")
_MONOLOG_CONTEXT = re.compile(r' (?:\{"|\[\] (?:\[\]|\{")|\[\] ?$)')
_MONOLOG_EXCEPTION = re.compile(r'"\[object\] \(([\w\\]++)\(code: [^)]{1,20}\): (.{0,2000}?) at (/[^ ]{1,300}:\d++)\)')
_MONOLOG_JSON = re.compile(r'\{"message":("(?:[^"\\]|\\.)*+"),"context":')
_MONOLOG_JSON_LEVEL = re.compile(r'"level_name":"(?:ERROR|CRITICAL|ALERT|EMERGENCY)","channel":')
_PYTHON_LOGGING = re.compile(r"(?:ERROR|CRITICAL):[A-Za-z_][\w.]*+:(\S.*)")


def console_boxes(lines: Sequence[str]) -> Iterator[Found]:
    """Symfony Console's boxes, which Artisan, Composer, Drush, Magento and occ use too. Causes follow their effect."""
    first, previous_end = None, 0
    for top, bottom in _boxes(lines):
        heading = _BOX_HEADING.match(lines[top - 1]) if top else None
        thrown = _boxed(lines[top + 1 : bottom], len(lines[top]), f"{heading[1]}:{heading[2]}" if heading else "")
        between = lines[previous_end + 1 : max(top - 1, 0)]
        if first and all(line.startswith((" ", "Exception trace:")) for line in between if line):
            yield Found(bottom, describe([thrown, first]))
        else:
            first = thrown
            yield Found(bottom, describe([thrown]))
        previous_end = bottom


def _boxes(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """A box is a row of spaces, rows with a margin of two, and the same row of spaces before an empty line."""
    top = None
    for number, line in enumerate(lines):
        before = lines[number - 1] if number else ""
        if top is None:
            if len(line) > 4 and not line.strip(" ") and (not before or _BOX_HEADING.match(before)):
                top = number
        elif not (line.startswith("  ") and line.endswith("  ")):
            if not line and before == lines[top] and any(row.strip() for row in lines[top:number]):
                yield top, number - 1
            top = None


def _boxed(rows: Sequence[str], width: int, place: str) -> Thrown:
    kind = _BOX_KIND.match(rows[0].strip()) if len(rows) > 1 else None
    pieces = []
    for row in rows[1:] if kind else rows:
        is_wrapped = width >= _NARROWEST_WRAPPED_BOX and not row.endswith("    ")
        pieces.append(row[2:-2] if is_wrapped else row.strip() + "\n")
    return Thrown(kind[1] if kind else "", joined("".join(pieces).split("\n")), place)


def laravel_reports(lines: Sequence[str]) -> Iterator[Found]:
    """An exception as Collision shows it (class, message, `at FILE:LINE`), and the blocks of `$io->error()`."""
    for number, line in enumerate(lines):
        if number and lines[number - 1].strip():
            continue
        following = lines[number + 1 : number + 20]
        if kind := _LARAVEL_KIND.match(line):
            for offset, row in enumerate(following):
                if (place := _LARAVEL_PLACE.match(row)) and not following[0].strip():
                    yield Found(number + offset, describe([Thrown(kind[1], joined(following[:offset]), place[1])]))
                    break
        elif block := _BLOCK.match(line):
            yield Found(number, joined([block[1], *_indented(following[:MESSAGE_LINES])]))


def _indented(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if not line.startswith(" " * 9):
            return
        yield line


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
    import json

    from cronward.core.text import printable

    try:
        return printable(json.loads(quoted, strict=False))
    except ValueError:
        return quoted[1:-1]
