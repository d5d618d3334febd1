"""How an error that was found in the output is put into words."""

from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.output.reason.cause import find_cause

MESSAGE_LINES = 5
_QUOTED_STDERR = "Error Output:"  # A heading in the exceptions of Symfony Process, which Laravel uses too.


class Found(NamedTuple):
    line: int  # Where the error ends. The last one in the output is the reason.
    message: str


class Thrown(NamedTuple):
    """An exception. Any part may be empty."""

    kind: str
    message: str
    place: str


def describe(chain: Sequence[Thrown]) -> str:
    """The last exception's message, then its class and place, and the root cause, which is the first."""
    last, root = chain[-1], chain[0]
    lead = _headline(last)
    kind = _short_kind(last) if lead == last.message else ""
    details = [" ".join(filter(None, [kind, last.place and f"at {last.place}"]))]
    if len(chain) > 1 and (root.message or root.kind) not in last.message:
        details.append(f"caused by: {_headline(root)}")
    detail = "; ".join(filter(None, details))
    return f"{lead} ({detail})" if detail else lead


def joined(lines: Sequence[str]) -> str:
    """The start of a message of several lines, as one. If it quotes a failed command's stderr, that comes first."""
    said = [line.strip() for line in lines if line.strip()]
    if _QUOTED_STDERR in said[1:] and (cause := find_cause(said[said.index(_QUOTED_STDERR) + 1 :])):
        return f"{cause.message.removesuffix('.')}. {said[0]}"
    return " ".join(said[:MESSAGE_LINES])


def _headline(thrown: Thrown) -> str:
    """The message. The class goes in front of one that means nothing alone, such as a KeyError's `'id'`."""
    if thrown.kind and (thrown.kind == "KeyError" or not any(map(str.isalpha, thrown.message))):
        return ": ".join(filter(None, [_short_kind(thrown), thrown.message]))
    return thrown.message


def _short_kind(thrown: Thrown) -> str:
    return thrown.kind.replace("\\", ".").rpartition(".")[2]
