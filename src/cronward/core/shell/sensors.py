"""Which commands report to cronward, and what their reports mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.shell.destinations import destinations
from cronward.core.shell.flow import Flow, Stage
from cronward.core.shell.programs import flock_options, script_index
from cronward.core.shell.roles import (
    FETCHERS,
    GREPS,
    LOGGERS,
    MAILERS,
    command_words,
    has_option,
    is_closing_filter,
    program_of,
    role_of,
    stops_reading,
    substituted_work,
)
from cronward.core.shell.syntax import Redirect, Word
from cronward.core.shell.tree import SimpleCommand, simple_commands

WHOLE_JOB = 0
# The tests that may stand before a job to say that it is not due, with their "no". A backup that never runs because
# its disk is not mounted or its server does not answer is no success, so those tests are not here.
_GUARDS = {
    **dict.fromkeys(("[", "[[", "test", "pgrep", "pidof", "cmp", "diff", "which", "on_ac_power", *GREPS), (1,)),
    **dict.fromkeys(("command", "type", "hash"), (1, 127)),
    "systemctl": (1, 3, 4),
}
_FILE_COMMANDS = ("cat", "zcat", "cp", "gzip", "bzip2", "xz", "head", "tail", "wc")
_VANISHED_FILES = {"rsync": (24,)}


class StatusSensor(NamedTuple):
    """A command that reports its exit code."""

    program: str
    label: str  # For people: the program, with its script.
    answers: tuple[int, ...] = ()  # Exit codes that are no failure.
    closes: int | None = None  # The sensor, or WHOLE_JOB, that has this exit code too, with nothing left out.
    only_last: bool = False  # It is tried until it works.
    ends_text: bool = False  # As in `job || { echo failed; exit 1; }`, where the last words are not the cause.
    reader_may_leave: bool = False
    may_find_lock_held: bool = False
    is_heard_late: bool = False  # What it has printed is on record only when its pipeline has ended.


class LogSensor(NamedTuple):
    """A redirect to a file, which reports when it is about to be written to."""

    descriptor: int
    is_data: bool
    truncates: bool


class HttpSensor(NamedTuple):
    """A curl that writes the headers of its answers to cronward."""

    host: str
    counts: bool  # Otherwise curl's own exit code tells of an error.
    only_last: bool  # Earlier answers may have been retried, or have asked for a password.
    accepted: tuple[int, ...] = ()
    is_piped: bool = False  # Then an error page is why a later stage fails.


def status_sensor(stage: Stage, command: SimpleCommand, flow: Flow) -> StatusSensor | None:
    command = substituted_work(command) or command
    answers = _answers(stage, command, flow)
    if answers is None:
        return None
    words, launchers = command_words(command), command.words
    flocks = [launchers[at:] for at, word in enumerate(launchers) if word.name == "flock"]
    return StatusSensor(
        program_of(command),
        label_of(words),
        answers,
        only_last=stage.situation.fate == "retried",
        ends_text=stage.situation.ends_text,
        reader_may_leave=any(map(stops_reading, stage.later)),
        may_find_lock_held=stage.situation.fate == "lost"
        and any(flock_options(flock) & {"n", "w"} for flock in flocks),
    )


def _answers(stage: Stage, command: SimpleCommand, flow: Flow) -> tuple[int, ...] | None:
    """The exit codes that are no failure. None if the command need not report at all."""
    situation, role, program = stage.situation, role_of(command), program_of(command)
    if situation.fate not in ("exit", "lost", "retried"):
        return None
    if situation.is_guard and role in ("test", "filter"):
        return None if any(map(_looks_at_mounts, simple_commands(*stage.pipeline.stages))) else _GUARDS.get(program)
    if situation.fate == "exit" and not (flow.pipefail and stage.later):
        if situation.closing and is_closing_filter(command.words):
            return (1,)
        # The exit code speaks for it. But a silent curl's needs explaining, and under pipefail it may be another's.
        return () if program in FETCHERS or (flow.pipefail and situation.in_pipeline) else None
    if role == "filter":
        return None if situation.is_asked or has_option(command_words(command), "s") else (1,)
    if role == "preparation":
        is_lock = program == "mkdir" and not has_option(command.words, "p", "--parents")
        strays = program == "cd" and not (situation.is_asked or command.redirects)
        return () if strays or (situation.gates_work and not is_lock) else None
    if stage.position == 0 and situation.fate == "lost" and _expects_no_files(command):
        return None
    if role == "work" or program in (*LOGGERS, *MAILERS) or situation.fate == "exit":
        return _VANISHED_FILES.get(program, ())
    return None


def _looks_at_mounts(command: SimpleCommand) -> bool:
    lists_them = program_of(command) in ("mount", "findmnt")
    return lists_them or any(word.value.endswith(("/mounts", "/mountinfo", "/mtab")) for word in command.words)


def _expects_no_files(command: SimpleCommand) -> bool:
    """As in `gzip *.log 2>/dev/null`, which is silenced because there are often none."""
    output, errors = destinations(command)
    is_silenced = isinstance(errors, Redirect) and errors.target.value == "/dev/null" and errors is not output
    has_pattern = any("*" in word.text and not word.literal for word in command.words)
    return is_silenced and has_pattern and program_of(command) in _FILE_COMMANDS


def label_of(words: Sequence[Word]) -> str:
    if not words:
        return "A command"
    script = script_index(words)
    return f"{words[0].name} {words[script].name}" if script else words[0].name


def http_sensor(words: Sequence[Word], *, is_piped: bool = False, is_repeated: bool = False) -> HttpSensor | None:
    """`words` are curl and its arguments."""
    if is_piped and any("_code}" in word.value for word in words):  # The text judges the status itself.
        return None
    hosts = [found[1] for word in words if (found := re.match(r"(?i)https?://(?:[^/]*@)?([^/?#]+)", word.value))]
    asks_again = has_option(words, "", "--retry", "--anyauth", "--digest", "--ntlm", "--negotiate", "--proxy-")
    return HttpSensor(
        host=hosts[0] if len(set(hosts)) == 1 and "$" not in hosts[0] else "",
        counts=not has_option(words, "f", "--fail"),
        only_last=asks_again or not (is_repeated or len(hosts) > 1),
        accepted=(416,) if has_option(words, "C", "--continue-at") else (),  # The file is already whole.
        is_piped=is_piped,
    )


def header_options(words: Sequence[Word]) -> list[str]:
    """What goes right after `curl`, before the file. The job's own --dump-header comes later, and so still wins."""
    skips_config = len(words) > 1 and (words[1].value.startswith("-q") or words[1].value == "--disable")
    return ["-q", "--dump-header"] if skips_config else ["--dump-header"]  # -q works only as the first argument.
