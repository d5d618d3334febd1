"""One line into `cronward run`, and back.

The line's own text is moved, never respelt, and ends in the shell comment `# adopted`. So undoing needs no record
but the line itself, and keeps what was edited since.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.shell.expansion import expand, runs_more_than_date
from cronward.core.shell.programs import flock_file, flock_options, launched, shell_text
from cronward.core.shell.syntax import BUILTINS, KEYWORDS, Redirect, Simple, Word, like_bash, quote, unquote
from cronward.crontab.rewrite.conditions import excuse, find_conditions, without_excuses
from cronward.crontab.syntax.command import read_command, write_script
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry

# "as is": a `sh -c` in the command is the line's own. "with guard": a test in it has been given an exit.
# In brackets: the flock call that --lock-file stands for.
_MARK = re.compile(r" # adopted(?P<how> as is| with guard)?(?: \((?P<flock>.*?)\.\.\.\))?(?![^ \t#%])")
_AS_IS, _WITH_GUARD = " as is", " with guard"
_SHELL_CALL = re.compile(r"/\S* -c (.*)")
_PAUSE = re.compile(r"(/usr)?(/bin/)?sleep +([1-4]?[0-9]|5[0-5])s? *(;|&&) *(?=[\w/.~])")
_CHANGE_DIRECTORY = re.compile(r"cd +[\w/.~${}@+-]+ *&& *")
_PART_OF_THE_JOB = ("--cwd", "--env", "--env-file", "--tz")


class Parts(NamedTuple):
    """A line, cut up for wrapping. All is as written in the crontab."""

    head: str  # The schedule, the user, and a short sleep.
    command: str  # What follows `--`.
    redirects: str  # Those that stay outside.
    mark: str
    rest: str  # Blanks, a comment, and standard input.
    lock_file: str | None  # That of a `flock -n`, which is gone from `command`.

    @property
    def guarded(self) -> bool:
        return self.mark.endswith(_WITH_GUARD)


def take_apart(entry: CronEntry, dialect: Dialect, environment: Mapping[str, str]) -> Parts:
    entry = _after_pause(entry, dialect)
    head = entry.text[: entry.command_start]
    written, offset, single = entry.command.written, entry.command.offset, entry.script.single
    shell = write_script(shlex.quote(entry.shell), dialect)
    end = offset(entry.script.end)
    guards = find_conditions(entry.script)
    if not single:
        if any(command.before == "(" for command in entry.script.commands):
            # In a pattern or a sum, a # may start no comment. Inside the quotes it is right either way.
            end = offset(len(entry.command.script))
        text, mark, lock_file = excuse(entry.command, guards, end), _WITH_GUARD if guards else "", None
        if found := _flock_after_cd(entry, environment):
            start, lock_file, stop = found
            text, mark = written[:start] + written[stop:end], f" ({written[start:stop]}...)"
        return Parts(head, f"{shell} -c {quote(text)}", "", f" # adopted{mark}", written[end:], lock_file)

    outside = _redirects_stay_outside(single, environment)
    inner_end = offset(single.words[-1].end) if outside else end
    words: Sequence[Word] = single.words
    flock, lock_file = "", None
    command = written[:inner_end]
    if (kept := _after_flock(single, environment)) and "...)" not in written:
        file = flock_file(words)
        flock, lock_file = written[: offset(kept[0].start)], written[offset(file.start) : offset(file.end)]
        command = (f"{shell} -c " if shell_text(words) else "") + written[len(flock) : inner_end]
        words = kept

    mark = " # adopted"
    if like_bash(entry.shell) or single.assignments or (single.redirects and not outside) or _needs_shell(words):
        command = f"{shell} -c {quote(command)}"
    elif _SHELL_CALL.match(command):
        mark += _AS_IS
    mark += flock and f" ({flock}...)"
    return Parts(head, command, written[inner_end:end], mark, written[end:], lock_file)


def _after_pause(entry: CronEntry, dialect: Dialect) -> CronEntry:
    """A sleep that staggers jobs within the minute stays outside: under the lock, it would get the next run skipped."""
    pause = _PAUSE.match(entry.command.written)
    return replace(entry, command=read_command(entry.command.written[pause.end() :], dialect)) if pause else entry


def _needs_shell(words: Sequence[Word]) -> bool:
    """The outer shell may expand only ~: other expansions would happen before the lock, and reach the history."""
    expands = any(not word.literal and re.search(r"[$`*?\[]", word.text) for word in words)
    return expands or words[0].value in BUILTINS or words[0].value[:1] in "-+"


def _after_flock(command: Simple, environment: Mapping[str, str]) -> Sequence[Word]:
    """What `flock -n FILE` runs, if --lock-file means the same."""
    words = command.words
    rest = launched(words) if words[0].name == "flock" and not command.assignments else ()
    if not rest or flock_options(words) - {"x", "e"} != {"n"}:
        return ()
    path = expand(flock_file(words), environment) or ""
    # --lock-file refuses a ~ or $ that the shell has left standing.
    if path[:1] in "-~$" or not path.strip() or any(each.start < rest[-1].start for each in command.redirects):
        return ()
    if shell_text(words):
        return rest[1:] if len(rest) == 2 else ()
    # flock starts a program, where a shell would take the word for a builtin, a keyword or an assignment.
    program = rest[0].value
    by_name = rest[0].literal and program not in (*BUILTINS, *KEYWORDS) and program[:1] not in "-"
    return rest if (by_name or "/" in program) and "=" not in program else ()


def _flock_after_cd(entry: CronEntry, environment: Mapping[str, str]) -> tuple[int, str, int] | None:
    """In `cd DIR && flock -n /FILE COMMAND`: where flock starts, its file, and where the command starts."""
    written, offset, commands = entry.command.written, entry.command.offset, entry.script.commands
    if len(commands) != 2 or not (cd := _CHANGE_DIRECTORY.match(written)) or "...)" in written:
        return None
    last = commands[1]
    if last.after or not last.words or offset(last.words[0].start) != cd.end() or shell_text(last.words):
        return None
    if not (kept := _after_flock(last, environment)):
        return None
    file = flock_file(last.words)
    absolute = (expand(file, environment) or "").startswith("/")
    return (cd.end(), written[offset(file.start) : offset(file.end)], offset(kept[0].start)) if absolute else None


def _redirects_stay_outside(command: Simple, environment: Mapping[str, str]) -> bool:
    """Outside, they let cronward see the output. But a skipped run opens them too, so they must destroy nothing."""
    # The errors of `time` and of a substitution go to the shell's own stderr, which would then be redirected.
    if command.words[0].value == "time" or any(map(runs_more_than_date, (*command.assignments, *command.words))):
        return False
    return all(each.start >= command.words[-1].end and _is_harmless(each, environment) for each in command.redirects)


def _is_harmless(redirect: Redirect, environment: Mapping[str, str]) -> bool:
    target = expand(redirect.target, environment) or redirect.target.value
    if redirect.descriptor not in ("", "1", "2") or runs_more_than_date(redirect.target):
        return False
    if redirect.operator == ">&":
        return target in ("1", "2")
    return (redirect.writes_a_file and target == "/dev/null") or (
        redirect.operator.endswith(">>") and target[:1] == "/"
    )


def wrap(parts: Parts, call: str) -> str:
    """The new line. `call` is `cronward run` with its name and options, as written in a crontab."""
    lock = f" --lock-file {parts.lock_file}" if parts.lock_file else ""
    return f"{parts.head}{call}{lock} -- {parts.command}{parts.redirects}{parts.mark}{parts.rest}"


def unwrap(entry: CronEntry, dialect: Dialect) -> str | None:
    """The line before it was adopted; None if it was not. Raises if it was edited beyond that."""
    entry = _after_pause(entry, dialect)
    written, offset, single = entry.command.written, entry.command.offset, entry.script.single
    end = offset(entry.script.end)
    mark = _MARK.match(written, end)
    if not mark or "cronward" not in entry.command.script:
        return None
    values = [word.value for word in single.words] if single else []
    if not single or single.assignments or values[1:2] != ["run"] or "--" not in values[:-1]:
        raise CronwardError("It has been edited, and is no longer a plain cronward run.")
    dashes = values.index("--")
    if needed := [value for value in values[:dashes] if value.partition("=")[0] in _PART_OF_THE_JOB]:
        raise CronwardError(f"It has been given {needed[0].partition('=')[0]}, without which the job would change.")
    command_end = offset(single.words[-1].end)
    command = written[offset(single.words[dashes + 1].start) : command_end]
    if mark["how"] != _AS_IS and (call := _SHELL_CALL.fullmatch(command)):
        command = unquote(call[1]) or command
    if mark["how"] == _WITH_GUARD:
        command = without_excuses(command)
    flock = mark["flock"] or ""
    if flock.split()[-1:] in (["-c"], ["--command"]) and (call := _SHELL_CALL.fullmatch(command)):
        command = flock + call[1]
    else:
        cd = _CHANGE_DIRECTORY.match(command)
        command = cd[0] + flock + command[cd.end() :] if cd else flock + command
    return entry.text[: entry.command_start] + command + written[command_end:end] + written[mark.end() :]
