"""Errors as Symfony Console and Laravel show them."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from cronward.core.output.reason.wording import MESSAGE_LINES, Found, Thrown, describe, joined

_BOX_HEADING = re.compile(r"In (\S.{0,255}?) line (\d++|n/a):$")
_BOX_KIND = re.compile(r"\[([\w\\@]++)(?: \(-?\d++\))?\]$")
_BLOCK = re.compile(r"(?: \[ERROR\]| \[error\] ?|   ERROR ) (\S.*)")
_BLOCK_MARGIN = " " * len(" [ERROR] ")
_NARROWEST_WRAPPED_BOX = 79  # With no terminal, Symfony takes 80 columns and leaves one free.
_COLLISION_KIND = re.compile(r" {2,3}([A-Z][\w\\]*+) *+$")
_COLLISION_PLACE = re.compile(r"  at (\S+:\d++)$")
_LONGEST_REPORT = 20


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
    kind = _BOX_KIND.match(rows[0].strip())
    pieces = []
    for row in rows[1:] if kind else rows:
        is_wrapped = width >= _NARROWEST_WRAPPED_BOX and not row.endswith("    ")
        pieces.append(row[2:-2] if is_wrapped else row.strip() + "\n")
    return Thrown(kind[1] if kind else "", joined("".join(pieces).split("\n")), place)


def collision_reports(lines: Sequence[str]) -> Iterator[Found]:
    """Artisan with development packages installed: the class, an empty line, the message, and `at FILE:LINE`."""
    for number, line in enumerate(lines):
        if not (kind := _COLLISION_KIND.match(line)):
            continue
        following = lines[number + 1 : number + _LONGEST_REPORT]
        for offset, row in enumerate(following):
            if (place := _COLLISION_PLACE.match(row)) and not following[0]:
                yield Found(number + offset, describe([Thrown(kind[1], joined(following[:offset]), place[1])]))
                break


def error_blocks(lines: Sequence[str]) -> Iterator[Found]:
    """What a command reports itself: Symfony's `[ERROR]` block, Laravel's `ERROR` badge and Drush's `[error]`."""
    for number, line in enumerate(lines):
        if block := _BLOCK.match(line):
            rest = takewhile(lambda row: row.startswith(_BLOCK_MARGIN), lines[number + 1 : number + MESSAGE_LINES])
            yield Found(number, joined([block[1], *rest]))
