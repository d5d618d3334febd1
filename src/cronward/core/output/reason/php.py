"""PHP's fatal errors and uncaught exceptions, as logged and as displayed."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cronward.core.output.reason.wording import MESSAGE_LINES, Found, Thrown, describe, joined

# The logged form may follow a timestamp or an unfinished line of progress, but not the other fields of a row of data.
_START = re.compile(
    r"""(?:[^\t"',|]{0,200}?PHP |<b>)?(?P<level>Fatal|Parse|Recoverable fatal) error(?:</b>)?: {1,2}(?P<text>\S.*)"""
)
_END = re.compile(r" on line (?:<b>)?(\d++)(?:</b><br />)?$")
_THROWN = re.compile(r"(?:Uncaught|Next) ([\w\\@]++)(?:\ufffd[^ ]*?\$\w++)?:?")
_PRINTED = re.compile(r"(?:Next )?[A-Z][\w\\]*+(?::| in /)")
_PLACE = re.compile(r":\d++$")


def fatal_errors(lines: Sequence[str]) -> Iterator[Found]:
    """Each runs from `Fatal error:` to `in FILE on line N`, however many lines apart those are."""
    body: list[str] = []
    for number, line in enumerate(lines):
        if " error" in line and (start := _START.match(line)):
            body = [start["text"]]
        elif body:
            body.append(line)
        if not body:
            continue
        is_uncaught = body[0].startswith("Uncaught ")
        if _END.search(line) and (not is_uncaught or " thrown in " in line or (len(body) == 1 and " in /" in line)):
            yield Found(number, _explain(_without_html(body)))
            body = []
        elif not is_uncaught and len(body) > MESSAGE_LINES:  # The script's own words, not PHP's.
            body = []
    if "Stack trace:" in body:  # PHP before 8.0 cuts a long trace short.
        yield Found(len(lines) - len(body), _explain(body))


def printed_exceptions(lines: Sequence[str]) -> Iterator[Found]:
    """What `echo $exception` prints, as Nextcloud does: like an uncaught one, without "Uncaught" and "thrown in"."""
    chain: list[Thrown] = []
    for number, (line, following) in enumerate(pairwise(lines)):
        if following == "Stack trace:" and _PRINTED.match(line) and _PLACE.search(line):
            root = chain[:1] if line.startswith("Next ") else []
            chain = [*root, *_exceptions(["Next " + line.removeprefix("Next "), following])]
            yield Found(number, describe(chain))


def _without_html(body: list[str]) -> list[str]:
    if not body[-1].endswith("</b><br />"):
        return body
    from html import unescape

    return [unescape(re.sub(r"</?b>|<br />", "", line)) for line in body]


def _explain(body: list[str]) -> str:
    if chain := list(_exceptions(body)):
        return describe(chain)
    return joined(body)


def _exceptions(body: list[str]) -> Iterator[Thrown]:
    """Root cause first. Each reads `Uncaught Class: message in FILE:LINE`, or `Next`, and then has its trace."""
    kind, message = "", []
    for line in body:
        if not kind and (opening := _THROWN.match(line)):
            kind, message = opening[1], [line[opening.end() :]]
        elif kind and line == "Stack trace:":
            text, _, place = message[-1].rpartition(" in ")
            if _PLACE.search(place):
                yield Thrown(kind, joined([*message[:-1], text]), place)
            else:
                yield Thrown(kind, joined(message), "")
            kind = ""
        elif kind:
            message.append(line)
