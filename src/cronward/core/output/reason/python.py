"""Python's tracebacks."""

import re
from collections.abc import Iterator, Sequence

from cronward.core.output.reason.wording import MESSAGE_LINES, Found, Thrown, describe, joined

_FRAME = re.compile(r'  File "([^"]*+)", line (\d++)(?:, in .*)?$')
_EXCEPTION = re.compile(r"((?:[A-Z]|\w++\.)[\w.<>]++)(?:: ?(.*))?$")
_GROUP_MARGIN = re.compile(r" {2,}+\| ")
_GROUP_MEMBER = re.compile(r" {2,}+\+(?:-\+)?-{16} (\d++|\.\.\.) -{16}$")
_LINKS = ("The above exception was the direct cause", "During handling of the above exception")
_LIBRARIES = ("/site-packages/", "/dist-packages/", "/lib/python3", "<frozen ")


def tracebacks(lines: Sequence[str]) -> Iterator[Found]:
    """Find them by their frames: a syntax error has no heading, and a long traceback's may have been cut off."""
    chain: list[Thrown] = []
    places: list[str] = []
    linked = ignored = False
    for number, line in enumerate(_without_groups(lines)):
        if frame := _FRAME.match(line):
            places.append(f"{frame[1]}:{frame[2]}")
        elif line.startswith(_LINKS):
            linked = True
        elif line.startswith("Exception ignored "):  # From a destructor at exit, after the exception that mattered.
            ignored = True
        elif places and not line.startswith(" "):
            if (raised := _EXCEPTION.match(line)) and not ignored:
                message = _message(raised[2] or "", lines[number + 1 : number + MESSAGE_LINES])
                chain = [*(chain[:1] if linked else []), Thrown(raised[1], message, _own_place(places))]
                yield Found(number, describe(chain))
            places, linked, ignored = [], False, False


def command_errors(lines: Sequence[str]) -> Iterator[Found]:
    """Django prints a management command's own errors without a traceback."""
    for number, line in enumerate(lines):
        kind, _, message = line.partition(": ")
        if kind == "CommandError":
            message = _message(message, lines[number + 1 : number + MESSAGE_LINES])
            yield Found(number, describe([Thrown(kind, message, "")]))
        elif kind == "SystemCheckError" and "ERRORS:" in (following := lines[number + 1 : number + MESSAGE_LINES]):
            first_issue = number + following.index("ERRORS:") + 2
            yield Found(number, describe([Thrown(kind, joined(lines[first_issue : first_issue + 1]), "")]))


def _without_groups(lines: Sequence[str]) -> Iterator[str]:
    """The lines, with each exception group redrawn as the plain traceback of its first member."""
    in_group = past_first = False
    for line in lines:
        if line.startswith("  + Exception Group Traceback") or not line.startswith("  "):
            in_group, past_first = line.startswith("  +"), False
            yield line
        elif not in_group:
            yield line
        elif member := _GROUP_MEMBER.match(line):
            past_first = past_first or member[1] != "1"
            yield "" if past_first else '  File "", line 0'  # A member that was never raised has no frame of its own.
        elif (margin := _GROUP_MARGIN.match(line)) and not past_first and "Traceback (most" not in line:
            yield line[margin.end() :]
        else:
            yield " "


def _message(first: str, following: Sequence[str]) -> str:
    """Python does not mark where a message ends. Take more lines only after a colon or comma, or if indented."""
    more: list[str] = []
    for line in following:
        if not line.strip() or line.lstrip().startswith(("+-", "| ", "Traceback (most")):
            break
        more.append(line)
    goes_on = first.endswith((":", ",")) or not first or any(line.startswith((" ", "\t", "DETAIL:")) for line in more)
    return joined([first, *more]) if goes_on else first


def _own_place(places: list[str]) -> str:
    """The deepest frame in the job's own code."""
    named = [place for place in places if not place.startswith(":")]
    own = [place for place in named if not any(library in place for library in _LIBRARIES)]
    return (own or named or [""])[-1]
