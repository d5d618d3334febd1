"""A crontab as lines that keep every byte, each read the way the daemon reads it."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from cronward.core.shell.syntax import Script, parse_script
from cronward.crontab.syntax.command import CommandField, read_command
from cronward.crontab.syntax.dialects import DEBIAN, Dialect

BLANKS = " \t"
BOM = "\ufeff"
LONGEST_ASSIGNMENT_ON_DEBIAN = 998  # Bytes. It drops the rest of the line.

_SPACE = " \t\r\v\f"
_WORD = re.compile(r"[^ \t]+")
_ASSIGNMENT = re.compile(r"""[ \t]*+("[^"=]*+"|'[^'=]*+'|[^\s="'][^\s=]*+)\s*+=\s*+""", re.ASCII)
_EXPORT = re.compile(r"[ \t]*+(export|set|setenv|declare)[ \t]")


class Variables(Mapping[str, str]):
    """The assignments in force at one line. All lines share one history, so a file takes linear time and memory."""

    def __init__(self, history: Mapping[str, list[tuple[int, str]]], line: int, generation: int) -> None:
        self._history, self._line = history, line
        self.generation = generation  # Equal for two lines of a file if only mail settings change between them.

    def __getitem__(self, name: str) -> str:
        values = self._history.get(name, [])
        earlier = bisect_left(values, (self._line, ""))
        if not earlier:
            raise KeyError(name)
        return values[earlier - 1][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, values in self._history.items() if values[0][0] < self._line)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True, eq=False)
class Line:
    """On its own, a blank line or a comment."""

    number: int
    text: str
    ending: str  # A newline, or nothing on a last line that lacks one.


@dataclass(frozen=True, eq=False)
class MalformedLine(Line):
    """Neither a job nor an assignment."""

    like_assignment: bool
    problem: str


@dataclass(frozen=True, eq=False)
class Assignment(Line):
    name: str
    value: str
    value_start: int
    quoted: bool
    ignored: bool  # The daemon reads it, but no job gets it.


@dataclass(frozen=True, eq=False)
class CronEntry(Line):
    """A job's line. Whether its schedule is valid is not yet known."""

    fields: tuple[tuple[int, int], ...]  # Where each field of the schedule is.
    user: str | None  # In a system crontab.
    command: CommandField
    variables: Variables

    @property
    def schedule(self) -> str:
        return " ".join(self.text[start:end] for start, end in self.fields)

    @property
    def command_start(self) -> int:
        return len(self.text) - len(self.command.written)

    @property
    def shell(self) -> str:
        return self.variables.get("SHELL", "/bin/sh")

    @cached_property
    def script(self) -> Script:
        return parse_script(self.command.script, self.shell)

    def column(self, place: int) -> int:
        """Where a place in the script is in the line."""
        return self.command_start + self.command.offset(place)


@dataclass(frozen=True)
class Crontab:
    lines: tuple[Line, ...]
    dialect: Dialect
    system: bool  # Its lines have a user column.
    variables: Variables  # In force at the end.

    @property
    def entries(self) -> list[CronEntry]:
        return [line for line in self.lines if isinstance(line, CronEntry)]

    def to_bytes(self, changed: Mapping[int, str] | None = None) -> bytes:
        """The file again, with new text for the lines of these numbers."""
        return encode("".join((changed or {}).get(line.number, line.text) + line.ending for line in self.lines))


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def parse_crontab(data: bytes, dialect: Dialect = DEBIAN, *, system: bool = False) -> Crontab:
    """Takes any bytes and never raises."""
    history: dict[str, list[tuple[int, str]]] = {}
    lines: list[Line] = []
    generation = 0
    for plain in _split(decode(data)):
        line = _read_line(plain, dialect, system, Variables(history, plain.number, generation))
        if isinstance(line, Assignment) and not line.ignored:
            history.setdefault(line.name, []).append((line.number, line.value))
            generation += not line.name.startswith("MAIL")
        lines.append(line)
    return Crontab(tuple(lines), dialect, system, Variables(history, len(lines) + 1, generation))


def _split(text: str) -> Iterable[Line]:
    *complete, last = text.split("\n")
    yield from (Line(number, line, "\n") for number, line in enumerate(complete, 1))
    if last:
        yield Line(len(complete) + 1, last, "")


def _read_line(line: Line, dialect: Dialect, system: bool, variables: Variables) -> Line:
    if line.text.lstrip(BLANKS)[:1] in ("", "#"):
        return line
    if match := _ASSIGNMENT.match(line.text):
        return _read_assignment(line, match, dialect)
    if match := _EXPORT.match(line.text):
        return _malformed(line, f"{match[1]} is a word of the shell, not of a crontab.", like_assignment=True)
    return _read_entry(line, dialect, system, variables)


def _malformed(line: Line, problem: str, *, like_assignment: bool = False) -> MalformedLine:
    return MalformedLine(line.number, line.text, line.ending, like_assignment, problem)


def _read_assignment(line: Line, match: re.Match[str], dialect: Dialect) -> Line:
    text = decode(encode(line.text)[:LONGEST_ASSIGNMENT_ON_DEBIAN]) if dialect is DEBIAN else line.text
    name, value = match[1].strip("\"'"), text[match.end() :].rstrip(_SPACE)
    if dialect.is_busybox:
        ignored = not line.text.lstrip(BLANKS).startswith(tuple(f"{each}=" for each in dialect.assignments))
        value = re.split(r"[ \t#]", value)[0]
        return Assignment(line.number, line.text, line.ending, name, value, match.end(), False, ignored)
    if not value and dialect is DEBIAN:
        return _malformed(line, f'An empty value needs quotes: {name}="".', like_assignment=True)
    quoted = value.startswith(("'", '"'))
    if quoted:
        value, closed, after = value[1:].partition(value[0])
        if after or not closed:
            problem = "Nothing may follow the closing quote." if closed else "The quote is not closed."
            problem += "" if text == line.text else f" Cron reads {LONGEST_ASSIGNMENT_ON_DEBIAN} bytes of the line."
            return _malformed(line, problem, like_assignment=True)
    value = value.rstrip(_SPACE) if dialect is DEBIAN else value
    ignored = name == "LOGNAME" or (name == "USER" and dialect.is_cronie)
    return Assignment(line.number, line.text, line.ending, name, value, match.end(), quoted, ignored)


def _read_entry(line: Line, dialect: Dialect, system: bool, variables: Variables) -> Line:
    text = line.text
    start = len(text) - len(text.lstrip(BLANKS))
    if dialect.is_cronie and text.startswith("-", start):  # "Do not log the start."
        start += 1
    count = 1 if text.removeprefix(BOM).lstrip(BLANKS + "-").startswith("@") else 5
    words = _WORD.finditer(text, start)
    fields = tuple(word.span() for _, word in zip(range(count), words, strict=False))
    if len(fields) < count:
        return _malformed(line, "This is no comment or assignment, and too short for a job.")
    user = next(words, None) if system else None
    first = next(words, None)
    if dialect.is_cronie and first and first[0] == "-n":  # "Mail only on failure."
        first = next(words, None)
    command = read_command(text[first.start() :] if first else "", dialect)
    return CronEntry(line.number, text, line.ending, fields, user[0] if user else None, command, variables)
