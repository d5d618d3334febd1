"""What may come next on a command line that is being typed. It reads little, and writes nothing."""

import contextlib
import os
import pwd
import shlex
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from cronward.cli.help.declarations import Argument, CommandHelp, declared
from cronward.cli.main import COMMANDS
from cronward.core.errors import CronwardError
from cronward.core.settings.layers import table_layer
from cronward.core.settings.values import job_name
from cronward.host.config_files import Sources
from cronward.records.state_dir import StateDir

_PATHS = ("FILE", "PATH", "PATH_OR_URL")


class Suggestions(NamedTuple):
    """The shell itself lists every kind but `words`, since it knows how to quote them."""

    kind: Literal["words", "files", "directories", "programs"]
    words: Mapping[str, str] = {}  # each with its description


class _Typed(NamedTuple):
    values: dict[str, str]  # by flag
    positionals: int
    waiting: Argument | None  # the option whose value comes next


def split_line(line: str) -> list[str]:
    """The last word is the one being typed: it may be empty, or in a quote that is still open."""
    for closing in ("", "'", '"'):
        with contextlib.suppress(ValueError):
            *done, last = shlex.split(f"{line}_{closing}")
            return [*done, last[:-1]]
    return [""]


def suggest(words: list[str]) -> Suggestions:
    """`words` follow the program's name. A suggested word replaces the last of them, or its part after `--flag=`."""
    *done, current = words or [""]
    if not done and current.startswith("-"):
        return _starting_with(current, {"--help": "List the commands.", "--version": "Show the version."})
    if not done:
        return _starting_with(current, {name: summary for name, (_, summary) in COMMANDS.items()})
    if done[0] not in COMMANDS:
        return Suggestions("words")
    if "--" in done:
        return Suggestions("programs" if done.index("--") == len(done) - 1 and "/" not in current else "files")

    command = declared(done[0])
    options = {argument.flag: argument for argument in command.arguments if argument.flag}
    typed = _read(done[1:], options)
    flag, equals, value = current.partition("=")
    if typed.waiting:
        return _values(typed.waiting, current, typed)
    if equals and flag in options:
        return _values(options[flag], value, typed)
    if not current.startswith("-") and (positional := _next_positional(command, typed.positionals)):
        return _values(positional, current, typed)
    return _starting_with(current, {flag: option.help for flag, option in options.items()} | {"--help": "Show help."})


def _read(words: list[str], options: Mapping[str, Argument]) -> _Typed:
    values: dict[str, str] = {}
    positionals, waiting = 0, None
    for word in words:
        flag, equals, value = word.partition("=")
        if waiting:
            values[waiting.flag], waiting = word, None
        elif not word.startswith("-"):
            positionals += 1
        elif equals:
            values[flag] = value
        elif flag in options and options[flag].metavar:
            waiting = options[flag]
    return _Typed(values, positionals, waiting)


def _next_positional(command: CommandHelp, given: int) -> Argument | None:
    positionals = [argument for argument in command.arguments if not argument.flag]
    return next((argument for place, argument in enumerate(positionals) if place == given or argument.repeats), None)


def _values(argument: Argument, start: str, typed: _Typed) -> Suggestions:
    if argument.metavar in _PATHS:
        return Suggestions("files")
    if argument.metavar == "DIR":
        return Suggestions("directories")
    return _starting_with(start, dict.fromkeys(sorted(_known_values(argument, typed)), ""))


def _known_values(argument: Argument, typed: _Typed) -> Iterable[str]:
    if argument.metavar == "NAME" and not argument.flag:
        return _jobs(typed.values)
    if argument.flag == "--user":
        return (user.pw_name for user in pwd.getpwall())
    if argument.metavar == "ZONE":
        from zoneinfo import available_timezones

        return available_timezones()
    return argument.choices


def _jobs(values: Mapping[str, str]) -> Iterable[str]:
    """Names come from the jobs' folders: reading the history would make SQLite's files, and might block."""
    places = {key: os.path.expanduser(values[f"--{key}"]) for key in ("config", "state-dir") if f"--{key}" in values}
    sources = Sources(table_layer(places, "on the command line"), os.environ)
    yield from sources.jobs
    with contextlib.suppress(OSError):
        state = StateDir(sources.resolve("").settings.state_dir)
        for folder in state.jobs():
            with contextlib.suppress(CronwardError):
                yield job_name(folder)
                yield from _tasks(state, folder)


def _tasks(state: StateDir, job: str) -> Iterable[str]:
    """Only those whose names are one plain word, since the shell inserts a suggestion as it is."""
    if os.path.exists(state.task_file(job, "board")):
        from cronward.records.task_board import read_board

        names = (f"{job}/{task}" for task in read_board(state, job).tasks)
        yield from (name for name in names if shlex.quote(name) == name)


def _starting_with(start: str, words: Mapping[str, str]) -> Suggestions:
    return Suggestions("words", {word: text for word, text in words.items() if word.startswith(start)})
