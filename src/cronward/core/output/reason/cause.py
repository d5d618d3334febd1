"""Chooses the line that states why a program failed, for programs whose form of error we do not know.

Programs state the cause first. Then come its consequences, a trace, advice and a summary. So the cause is the plainest
statement in the last group of errors, and the first of those that are equally plain.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from cronward.core.output.reason.roles import OutputLine, Role, read_roles
from cronward.core.output.reason.vocabulary import EXIT_STATUS, LABELLED

_ORDINARY = (Role.PLAIN, Role.PROGRESS)
_ASIDES = (Role.TRACE, Role.NOISE, Role.HINT)
_WIDEST_GAP = 2  # Errors with more ordinary lines than this between them are about different things.
_LONG_AGO = 20  # An error that more ordinary lines follow did not end the job, unless a summary says so.
_PLACE_FIRST = re.compile(r"(\S{1,300}?:\d++):in [`'][^']{0,200}+': ")
_THREAD = re.compile(r'Exception in thread "[^"]*+" ')


class Cause(NamedTuple):
    line: OutputLine
    message: str


def find_cause(lines: Sequence[str]) -> Cause | None:
    """None only if no line has a word in it."""
    read = [line for line in read_roles(lines) if any(map(str.isalnum, line.text))]
    if not read:
        return None
    chosen = _stated_error(read) or _best_guess(read)
    at = [line.number for line in read].index(chosen.number)
    return Cause(chosen, _message(chosen, read[:at], read[at + 1 :]))


def _stated_error(lines: Sequence[OutputLine]) -> OutputLine | None:
    errors = [at for at, line in enumerate(lines) if line.role is Role.ERROR]
    if not errors:
        return None
    last = _last_that_counts(lines, errors)
    group, gap = [], 0
    for at in range(last, -1, -1):
        if lines[at].role is Role.ERROR and (not gap or lines[at].weight >= LABELLED):
            group.append(_weighed(lines, at))
            gap = 0
        elif lines[at].role is Role.PROGRESS and group[-1].weight >= LABELLED:
            break  # The job went on to other work, so an earlier error did not cause this one.
        elif lines[at].role in _ORDINARY and (gap := gap + 1) > _WIDEST_GAP:
            break
    best = max(reversed(group), key=lambda line: line.weight)
    return None if _was_survived(best, lines[last + 1 :]) else best


def _last_that_counts(lines: Sequence[OutputLine], errors: Sequence[int]) -> int:
    """A closing report often has a word such as "unknown" in it. That must not hide a plain error just above."""
    plain = next((at for at in reversed(errors) if lines[at].weight >= LABELLED), None)
    goes_on = any(line.role in _ORDINARY for line in lines[errors[-1] :])
    return plain if plain is not None and goes_on and errors[-1] - plain <= _LONG_AGO else errors[-1]


def _weighed(lines: Sequence[OutputLine], at: int) -> OutputLine:
    """An error with a stack trace under it is what ended the program."""
    has_trace = at + 1 < len(lines) and lines[at + 1].role is Role.TRACE and lines[at].weight >= LABELLED
    return lines[at]._replace(weight=lines[at].weight + 2 * has_trace)


def _was_survived(error: OutputLine, after: Sequence[OutputLine]) -> bool:
    """Whether the job carried on after the error, and ended by saying something else."""
    ordinary = [line for line in after if line.role in _ORDINARY]
    if not ordinary or not _is_sentence(ordinary[-1]) or any(line.role is Role.SUMMARY for line in after):
        return False
    has_progressed = any(line.role is Role.PROGRESS for line in ordinary)
    return len(ordinary) > _LONG_AGO or (has_progressed and error.weight < LABELLED)


def _best_guess(lines: Sequence[OutputLine]) -> OutputLine:
    """With no error stated: what was said just before a stack trace, or next to the summary, or else last."""
    thrown = [line for line, below in pairwise(lines) if line.role is Role.PLAIN and _is_called_from(below)]
    if thrown:
        return thrown[-1]
    summaries = [at for at, line in enumerate(lines) if line.role is Role.SUMMARY]
    if summaries:
        first = summaries.pop()
        while summaries and not any(line.role in _ORDINARY for line in lines[summaries[-1] : first]):
            first = summaries.pop()
        explanation = [line for line in lines[first + 1 : first + 2] if line.role is Role.REMARK and line.weight]
        return explanation[0] if explanation else _before_summary(lines[:first], lines[first])
    said = [line for line in lines if line.role not in _ASIDES]
    closing = [line for line in said[-_WIDEST_GAP - 1 :] if line.role is not Role.PROGRESS]
    hints = [line for line in lines if line.role is Role.HINT and (not said or line.number > said[-1].number)]
    return (closing[-1:] or hints or said[-1:] or lines[-1:])[0]


def _is_called_from(line: OutputLine) -> bool:
    """Whether this is a frame under a message. A heading or a bare place such as `a.js:3` stands above one instead."""
    return line.role is Role.TRACE and " " in line.text and any(map(str.isdigit, line.text))


def _before_summary(before: Sequence[OutputLine], summary: OutputLine) -> OutputLine:
    said = [line for line in before if line.role not in _ASIDES]
    if said and _is_sentence(said[-1]) and EXIT_STATUS.search(summary.text[:500]):
        return said[-1]
    return next((line for line in reversed(said) if line.role is Role.REMARK), summary)


def _is_sentence(line: OutputLine) -> bool:
    return line.role is Role.PLAIN and sum(word.isalpha() for word in line.text.split(" ")) >= 3


def _message(chosen: OutputLine, before: Sequence[OutputLine], after: Sequence[OutputLine]) -> str:
    """The line, with what it announces by a closing colon, and with its root cause."""
    text = chosen.text
    if thread := _THREAD.match(text):
        text = text[thread.end() :]
    elif place := _PLACE_FIRST.match(text):
        text = f"{text[place.end() :]} at {place[1]}"
    if text.endswith(":") and after and after[0].role is not Role.TRACE:
        text = f"{text} {after[0].text}"
    roots = [at for at, line in enumerate(after) if line.role is Role.ROOT]
    if roots:
        root = after[roots[-1]].text.partition(":")[2] or " ".join(line.text for line in after[roots[-1] + 1 :][:1])
        if root.strip() not in text:
            text = f"{text} (caused by: {root.strip()})"
    elif chosen.weight < LABELLED and before and before[-1].role is Role.REMARK and before[-1].weight >= LABELLED:
        text = f"{text} (caused by: {before[-1].text})"  # As when PHP warns of a refused connection, and a script dies.
    return text
