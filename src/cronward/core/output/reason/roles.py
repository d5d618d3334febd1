"""What part each line plays in a failed program's output. It goes by layout and wording, not by the program's name."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from cronward.core.output.reason import vocabulary as words

_READ_OF_EACH_END = 300  # Of a longer line, the middle is skipped. That keeps the time linear.


class Role(Enum):
    TRACE = auto()  # a stack frame, or the source code and variables around it
    NOISE = auto()  # a deprecation, or a line without words
    HINT = auto()  # advice on what to do next
    PROGRESS = auto()  # what the program is doing or has done
    PLAIN = auto()  # none of the others
    REMARK = auto()  # `program: text`, or a warning: the cause only if no error is stated
    ERROR = auto()
    ROOT = auto()  # "Caused by:", which belongs to the error above it
    SUMMARY = auto()  # says that something failed, but not why


class OutputLine(NamedTuple):
    number: int
    text: str
    role: Role
    weight: int = 0  # how plainly an error states a cause


_FRAME = re.compile(
    r"""
    # A place in the code, with no message.
      (?:at|from)\ (?:\S++\ )*?\S*(?::\d+|\))(?::in\ .*|\ \{|\ ~?\[.*\])?$
    | \S+:\d++(?::\d++)?(?::in\ [`'][^']*+'|\ \+0x\w++)?$
    | (?i:\(?file)\ ".*",?\ line\ \d | \*\ line\ \d++\ of\ \S | .*\ called\ at\ \S++\ line\ \d
    | thrown\ in\ \S | -->\ \S
    # A call, numbered or not.
    | \#\d++\ ++(?:\S*[/\\(]|\{main|\[internal|0x) | PHP\ ++\d++\.\ \S | created\ by\ \S+\.\S
    | [\w./*()\[\]-]+\(\S*+(?:,\ \S++)*+(?<=\))$
    # A line of source code beside its number.
    | \d++\ *+[|▕│](?:\ |$)
    # The heading of a trace, and its end.
    | (?i:(?:php\ |\[)?(?:stack\ ?|call\ |require\ |exception\ )?(?:(?:back)?trace(?:back)?|stack)[:\]]$)
    | Traceback\ \( | goroutine\ \d++\ \[ | \.\.\.\ \d++\ (?:more|common)
    """,
    re.VERBOSE,
)
_POINTER = re.compile(r"[\s|]*+[-~]*+\^(?:[\^~-]|\s*+$)")  # Marks a column of the source line above it.
_THROWN = re.compile(r"[\w.]+(?:Error|Exception): ")
_TIMESTAMP = re.compile(
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,:+Z-]*+\]?[\s:-]*+"
)
_SPEAKER = re.compile(r"(?:[a-z/.][\w./@+-]*+(?: ?[(\[]\w*+[)\]])?(?::\d++)*+: ++)++")
# Names are not wording: `failed_jobs` and `/var/log/error.log` report no failure.
_NAME = re.compile(
    r"""
      (?<!\w)(?:"[^"]*+"|[`'\u2018][^'\u2019`]*+['\u2019`])
    | (?<![^\s:=])(?=[^\s:=]*?(?:/|\w[._]\w))(?!I/O)[^\s:=]++
    """,
    re.VERBOSE,
)


class _Reading(NamedTuple):
    """What the words of one line say."""

    wording: str  # the line without names, and without counts such as "0 errors"
    said: str  # the line without the program's name in front
    has_speaker: bool
    level: str  # the name of a group in `LEVEL`, or nothing
    after_level: str
    is_labelled: bool  # as an error, by its level or an exception's class
    fault: int  # 2 if it names a fault of the system, 1 if it names another kind
    is_failure: bool


def read_roles(lines: Sequence[str]) -> list[OutputLine]:
    """The lines that are not blank, each with its role."""
    result: list[OutputLine] = []
    above = Role.PLAIN
    for number, line in enumerate(lines):
        if not (text := line.strip()):
            above = Role.PLAIN
            continue
        role, weight = _role_of(text)
        is_indented = line[0].isspace()
        if weight < words.LABELLED and role is not Role.ROOT:
            if number + 1 < len(lines) and _POINTER.match(lines[number + 1]):
                role = Role.TRACE
            elif above is Role.HINT and (is_indented or (text[0].islower() and not _SPEAKER.match(text))):
                role = Role.HINT
        if above is Role.TRACE and is_indented and role is not Role.ROOT and not _THROWN.match(text):
            role = Role.TRACE
        result.append(OutputLine(number, text, role, weight))
        above = above if role is Role.NOISE and above is Role.TRACE else role
    return result


def _role_of(text: str) -> tuple[Role, int]:
    """A line's role and weight, as far as the line alone shows them."""
    if len(text) > 2 * _READ_OF_EACH_END:
        text = f"{text[:_READ_OF_EACH_END]} {text[-_READ_OF_EACH_END:]}"
    if stamp := _TIMESTAMP.match(text):
        text = text[stamp.end() :]
    if not any(map(str.isalnum, text)) or text.startswith("[cronward:"):
        return Role.NOISE, 0
    if _FRAME.match(text) or _POINTER.match(text):
        return Role.TRACE, 0
    if words.ROOT.match(text):
        return Role.ROOT, 0
    line = _read(text)
    role = _role_by_wording(line)
    if role is Role.ERROR:
        return role, line.fault + (words.LABELLED if line.is_labelled else line.has_speaker)
    return role, line.fault if role is Role.REMARK else 0


def _read(text: str) -> _Reading:
    said, has_speaker = _without_speaker(text), bool(_SPEAKER.match(text))
    if text.startswith("{") and (field := words.JSON_LEVEL.search(text)):
        text = f"[{field[1]}] " + text.replace('"', " ")
    wording = words.NO_FAILURES.sub("", _NAME.sub("_", text))
    found = words.LEVEL.match(wording)
    level, after_level = (found.lastgroup or "", wording[found.end() :].lstrip("]:! ")) if found else ("", "")
    is_labelled = level == "error" if level else bool(words.EXCEPTION.search(text))
    fault = 2 if words.SYSTEM_FAULT.search(wording) else 1 if words.FAULT.search(wording) else 0
    is_failure = bool(is_labelled or fault or words.FAILURE.search(wording))
    return _Reading(wording, said, has_speaker, level, after_level, is_labelled, fault, is_failure)


def _role_by_wording(line: _Reading) -> Role:
    if line.level == "aside":
        return Role.NOISE
    if line.level == "hint" or (not line.is_labelled and _is_hint(line)):
        return Role.HINT
    if line.level == "info":
        return Role.PROGRESS
    if line.level == "warning" or (not line.is_labelled and words.CARRIES_ON.search(line.wording)):
        return Role.REMARK if line.is_failure else Role.PROGRESS
    if _is_summary(line):
        return Role.SUMMARY
    if _is_progress(line):
        return Role.PROGRESS
    return Role.ERROR if line.is_failure else Role.REMARK if line.has_speaker else Role.PLAIN


def _is_hint(line: _Reading) -> bool:
    """Whether the line starts with advice, or has advice and no error before it."""
    if words.ADVICE_OPENING.match(line.said):
        return line.fault < 2
    advice = words.ADVICE.search(line.wording)
    before = line.wording[: advice.start()] if advice else ""
    return bool(advice) and not any(kind.search(before) for kind in (words.FAILURE, words.FAULT, words.SYSTEM_FAULT))


def _is_summary(line: _Reading) -> bool:
    # Some programs put their error label on every closing line, advice included.
    if line.fault < 2 and (words.ADVICE_OPENING.match(line.after_level) or words.CONSEQUENCE.search(line.wording)):
        return True
    if line.fault:
        return False
    if words.EXIT_STATUS.search(line.wording) or (not line.is_labelled and words.GIVES_UP.search(line.wording)):
        return True
    says_nothing_more = words.SUMMARY.search(line.wording) or not words.CONTENT.search(_without_speaker(line.wording))
    return line.is_failure and bool(says_nothing_more)


def _is_progress(line: _Reading) -> bool:
    """True of a file's name and of `Removing expired sessions`, but not of `Reading the feed: invalid XML`."""
    if line.is_labelled or line.fault == 2 or words.FAILURE.search(line.wording):
        return False
    if " " not in line.said and not line.is_failure and (line.has_speaker or "/" in line.said):
        return True
    outcome = _without_speaker(line.wording).partition(": ")[2]
    return bool(words.PROGRESS.match(line.said)) and not words.FAULT.search(outcome)


def _without_speaker(text: str) -> str:
    speaker = _SPEAKER.match(text)
    return text[speaker.end() :] if speaker else text
