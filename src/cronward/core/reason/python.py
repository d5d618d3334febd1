"""Python's tracebacks."""

import re
from collections.abc import Iterator, Sequence

from cronward.core.reason.wording import MESSAGE_LINES, Found, Thrown, describe, joined

_FRAME = re.compile(r'  File "([^"]*+)", line (\d++)(?:, in .*)?$')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*+)(?:: ?(.*))?$")
_GROUP_MARGIN = re.compile(r" {2,}+\| ")
_GROUP_MEMBER = re.compile(r" {2,}+\+(?:-\+)?-{16} (\d++|\.\.\.) -{16}$")
_LINKS = ("The above exception was the direct cause", "During handling of the above exception")
_LIBRARIES = ("/site-packages/", "/dist-packages/", "/lib/python3", "<frozen ")


def tracebacks(lines: Sequence[str]) -> Iterator[Found]:
    """Frames lead the way rather than the heading, which a syntax error lacks and a long traceback loses."""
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


def _without_groups(lines: Sequence[str]) -> Iterator[str]:
    """The lines, with each exception group redrawn as the plain traceback of its first member."""
    skipping = False
    for line in lines:
        if member := _GROUP_MEMBER.match(line):
            skipping = skipping or member[1] != "1"
            # A member that was never raised has no frame of its own.
            yield "" if skipping else '  File "", line 0'
        elif margin := _GROUP_MARGIN.match(line):
            yield "" if skipping else line[margin.end() :].replace("Traceback (most", " ")
        else:
            skipping = skipping and line.startswith("  ") and "Exception Group" not in line
            yield line


def _message(first: str, following: Sequence[str]) -> str:
    """Nothing marks a message's end, so more lines count only when their shape says that they belong to it."""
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
