"""Reads the lines that a dispatcher writes. docs/reference/task-protocol.md describes them."""

import json
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from cronward.core.settings.values import LONGEST_NAME
from cronward.core.text import one_line

VERSION = 1
LONGEST_LINE = 1024 * 1024
_LAST_TIME = 253_402_214_400  # the last day that every zone can write as a date
_SKIP_REASONS = ("condition", "other_server", "mutex", "maintenance")


class ListedTask(NamedTuple):
    name: str
    due: float | None = None
    next: float | None = None
    schedule: str = ""
    zone: str = ""
    one_server: bool = False
    occasional: bool = False


class DeclareLine(NamedTuple):
    tasks: list[ListedTask]
    scheduler: str = ""
    complete: bool = False
    catches_up: bool = False


class StartLine(NamedTuple):
    task: str
    id: str = ""
    pid: int | None = None
    mark: str = ""
    spare: str = ""
    in_process: bool = True
    background: bool = False
    occasional: bool = False
    output_file: str = ""
    output_offset: int = 0


class EndLine(NamedTuple):
    task: str = ""
    id: str = ""
    exit_code: int | None = None
    error: str = ""
    output: str = ""
    dispatched: bool = False
    ends_dispatcher: bool = False


class SkipLine(NamedTuple):
    task: str
    reason: str
    remedy: str = ""


class UnseenLine(NamedTuple):
    reason: str


Content = DeclareLine | StartLine | EndLine | SkipLine | UnseenLine


class StreamLine(NamedTuple):
    """All of its text that is ever shown has been masked."""

    time: float
    run: str
    content: Content


def read_line(data: bytes, now: float, mask: Callable[[str], str]) -> StreamLine | None:
    """None for anything that is not a line of this version."""
    if len(data) > LONGEST_LINE:
        return None
    try:
        given = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(given, dict) or given.get("v") not in (VERSION, str(VERSION)):
        return None
    fields = _Fields(given, mask)
    content = _content(fields)
    return StreamLine(fields.time("time") or now, fields.word("run"), content) if content else None


def fitted_name(text: str) -> str:
    """One short, printable line. Names that differ only after the cut stay apart."""
    name = one_line(text, LONGEST_LINE)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}…{zlib.crc32(name.encode()):08x}"


class _Fields:
    """A field of the wrong type counts as absent."""

    def __init__(self, given: dict[str, Any], mask: Callable[[str], str]) -> None:
        self.given = given
        self.mask = mask

    def is_on(self, key: str) -> bool:
        return self.given.get(key) in (True, "true")

    def word(self, key: str) -> str:
        """Text that is compared or opened, and never shown."""
        value = self.given.get(key)
        word = str(value) if type(value) in (str, int) else ""
        return word if len(word) <= 4096 and word.isprintable() else ""

    def text(self, key: str) -> str:
        value = self.given.get(key)
        return self.mask(value.encode(errors="replace").decode()) if isinstance(value, str) else ""

    def line(self, key: str, limit: int = 200) -> str:
        return one_line(self.text(key), limit)

    def name(self, key: str) -> str:
        return fitted_name(self.text(key) or self.word(key))

    def whole(self, key: str) -> int | None:
        digits = self.word(key)
        is_whole = len(digits) < 19 and digits.isascii() and digits.removeprefix("-").isdigit()
        return int(digits) if is_whole else None

    def time(self, key: str) -> float | None:
        value = self.given.get(key)
        number = value if value is None or type(value) in (int, float) else self.whole(key)
        return float(number) if number and 0 < number < _LAST_TIME else None


def _content(fields: _Fields) -> Content | None:
    event, task = fields.word("event").lower(), fields.name("task")
    if event == "declare" and isinstance(listed := fields.given.get("tasks"), list):
        items = [item if isinstance(item, dict) else {} for item in listed]
        # One search of all their text is much quicker than one for each field, and seldom finds a secret.
        text = "\n".join(value for item in items for value in item.values() if isinstance(value, str))
        mask = str if text.isascii() and fields.mask(text) == text else fields.mask
        tasks = [_listed(_Fields(item, mask)) for item in items]
        named = [each for each in tasks if each.name]
        # A list with an item that cannot be read must retire nothing.
        complete = fields.is_on("complete") and len(named) == len(tasks)
        return DeclareLine(named, fields.line("scheduler", 60), complete, fields.is_on("catches_up"))
    if event == "start" and task:
        return _start(task, fields)
    if event == "end" and (task or fields.word("id")):
        return _end(task, fields)
    if event == "skip" and task and fields.word("reason") in _SKIP_REASONS:
        return SkipLine(task, fields.word("reason"), fields.line("remedy"))
    return UnseenLine(fields.line("reason") or "it gave no reason") if event == "unseen" else None


def _listed(fields: _Fields) -> ListedTask:
    return ListedTask(
        name=fields.name("name"),
        due=fields.time("due"),
        next=fields.time("next"),
        schedule=fields.line("schedule"),
        zone=fields.line("zone", 60),
        one_server=fields.is_on("one_server"),
        occasional=fields.is_on("occasional"),
    )


def _start(task: str, fields: _Fields) -> StartLine:
    pid, mark = fields.whole("pid"), fields.word("mark")
    background = fields.is_on("background")
    return StartLine(
        task=task,
        id=fields.word("id"),
        pid=pid,
        mark=mark,
        spare=fields.word("spare"),
        in_process=not background and (fields.is_on("in_process") or not (pid or mark)),
        background=background,
        occasional=fields.is_on("occasional"),
        output_file=fields.word("output_file"),
        output_offset=max(fields.whole("output_offset") or 0, 0),
    )


def _end(task: str, fields: _Fields) -> EndLine:
    """An exit code or an error in the wrong form must not pass for a success."""
    code, error = fields.whole("exit_code"), fields.line("error", 1000)
    if code is None and fields.given.get("exit_code") is not None:
        error = error or "Its exit code was reported as something that is no whole number."
    elif fields.given.get("error") and not error:
        error = "It reported an error that is not text."
    return EndLine(
        task=task,
        id=fields.word("id"),
        exit_code=code,
        error=error,
        output=fields.text("output"),
        dispatched=fields.is_on("dispatched"),
        ends_dispatcher=fields.is_on("ends_dispatcher"),
    )
