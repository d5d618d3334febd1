"""Tests that decide whether a job runs, as in `test -x job && job`.

Cron ignores the exit code 1 with which such a test says no. cronward would report it as a failure.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.shell.programs import launched
from cronward.core.shell.roles import is_closing_filter
from cronward.core.shell.syntax import Script, Simple
from cronward.crontab.syntax.command import CommandField

_GREPS = ("grep", "egrep", "fgrep", "zgrep")
# These say no with 1, and with more if they could not tell, which stays a failure.
_EXACT_TESTS = ("[", "[[", "test", "pgrep", "pidof", "cmp", *_GREPS)
# Not mountpoint: a backup that never runs, because its disk is not mounted, must not be a success.
_OTHER_TESTS = ("command", "type", "hash", "which", "on_ac_power", "systemd-detect-virt")
_PREPARATIONS = ("", "cd", "sleep", ".", "source", "export", "umask", "ulimit", "set", "mkdir")
_OPENERS = ("(", "{", "if", "while", "until", "for")
_CLOSERS = (")", "}", "fi", "done")
_MOST_TESTS = 20
_EXCUSED = re.compile(r"\{ ((?:(?!\{ ).)*?) \|\| exit (?:0|\$\(\(\$\? > 1\)\)); \}")


class Condition(NamedTuple):
    start: int
    end: int
    exact: bool


def find_conditions(script: Script) -> list[Condition]:
    """The tests that would end the script with exit code 1. Raises if that might also mean a failure."""
    pieces = script.pieces
    tests = [at for at, piece in enumerate(pieces) if _is_test(piece) and piece.after != "|"]
    if len(tests) > _MOST_TESTS:
        raise CronwardError(f"It has over {_MOST_TESTS} tests. Move the command into a script.")
    guards = []
    for at in (at for at in tests if _no_is_final(pieces[at + 1 :])):
        test, first = pieces[at], at
        while pieces[first].before == "|":
            first -= 1
        if _program(test) not in _GREPS and not any(piece.words for piece in pieces[at + 1 :]):
            continue  # It guards nothing, so it is there to judge the job.
        if is_closing_filter(test.words) and not any(piece.words for piece in pieces[at + 1 :]):
            continue  # `run` knows that this no is a success.
        if test.after != "&&" or not _stands_first(pieces[:first], pieces[first : at + 1]):
            raise CronwardError(
                f"When its {_program(test)} says no, it exits 1, and that may or may not mean a failure."
                " Write it with if, or wrap it by hand."
            )
        guards.append(Condition(pieces[first].start, test.end, _program(test) in _EXACT_TESTS))
    return guards


def excuse(command: CommandField, guards: Sequence[Condition], end: int) -> str:
    """The command up to `end`, made to exit 0 where a guard says no."""
    text = command.written[:end]
    for guard in reversed(guards):
        start, stop = command.offset(guard.start), command.offset(guard.end)
        code = "$(($? > 1))" if guard.exact else "0"
        text = f"{text[:start]}{{ {text[start:stop]} || exit {code}; }}{text[stop:]}"
    return text


def without_excuses(text: str) -> str:
    return _EXCUSED.sub(r"\1", text)


def _program(command: Simple) -> str:
    words = launched(command.words) or command.words
    return words[0].name if words else ""


def _is_test(command: Simple) -> bool:
    program, arguments = _program(command), {word.value for word in command.words[1:]}
    if program == "command":
        return bool(arguments & {"-v", "-V"})
    if program == "systemctl":
        return bool(arguments & {"is-active", "is-enabled", "is-failed"})
    return program in (*_EXACT_TESTS, *_OTHER_TESTS) or (bool(program) and "!" in command.keywords)


def _marks(pieces: Sequence[Simple]) -> Iterator[str]:
    """The operators and keywords, with `command` for all else."""
    for piece in pieces:
        yield from (piece.before, *piece.keywords)
        if piece.words or piece.assignments:
            yield "for" if _program(piece) == "for" else "command"


def _no_is_final(rest: Sequence[Simple]) -> bool:
    """Whether nothing of the rest runs after a test has said no."""
    depth, skipping = 0, True
    for mark in _marks(rest):
        if mark in _CLOSERS:
            depth, skipping = max(depth - 1, 0), True
        elif mark in _OPENERS and skipping:
            depth += 1
        elif depth:
            continue
        elif mark in ("else", "elif", ";;"):
            return True
        elif mark == ";":
            skipping = False
        elif mark in ("||", "&") or not skipping:
            return False
    return True


def _stands_first(earlier: Sequence[Simple], pipeline: Sequence[Simple]) -> bool:
    """Whether the test is outside all brackets and before the work. After the work, it may check the result."""
    marks = list(_marks([*earlier, *pipeline]))
    nested = sum(mark in _OPENERS for mark in marks) != sum(mark in _CLOSERS for mark in marks)
    if nested or any({*piece.keywords} - {"!"} or not piece.words for piece in pipeline):
        return False
    if any(_program(piece) in ("case", "function") for piece in earlier):
        return False
    for piece in reversed(earlier):
        if piece.after in (";", "&"):
            break
        if not (piece.after == "|" or _is_test(piece) or _program(piece) in _PREPARATIONS):
            return False
    return True
