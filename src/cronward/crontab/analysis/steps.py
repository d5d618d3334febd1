"""Every program that a line starts, also through `nice`, `sh -c` or `cronward run`, and what is known by then."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from cronward.core.settings.options import Settings
from cronward.core.shell.expansion import expand
from cronward.core.shell.programs import launched, script_index, shell_text
from cronward.core.shell.syntax import BUILTINS, Redirect, Script, Simple, Word, like_bash, parse_script
from cronward.crontab.syntax.parser import CronEntry

_DEEPEST = 8
_TESTS = ("[", "[[", "test", "command", "which", "type", "hash", "mountpoint", "for", "case")
_MAKE_NO_FILES = ("cd", "sleep", "echo", "true", ":", "umask", "ulimit", "export", "set", ".", "source")
_SET_VARIABLES = (".", "source", "export", "eval", "read", "unset")


@dataclass
class StepContext:
    """The variables, directory and files that a step starts with, as far as the line tells."""

    environment: Mapping[str, str]  # Empty once the line may have changed it.
    directory: str | None
    moved: bool = False  # The line has chosen its own directory.
    guarded: bool = False  # A test came first, so what the step needs may rightly be missing.
    files_as_now: bool = True  # Nothing has run that could have made a file.
    watched: bool = False  # It is inside a `cronward run` that looks at more than its exit code.

    def path(self, word: Word) -> str | None:
        """The absolute path that a word names, if that can be told."""
        value = expand(word, self.environment)
        if not value or (self.directory is None and not value.startswith("/")):
            return None
        return os.path.join(self.directory or "", value.removeprefix("./"))


class Step(NamedTuple):
    words: Sequence[Word]  # Their places are in the line's script. Empty in a command of redirects alone.
    redirects: Sequence[Redirect]
    context: StepContext
    shell: str | None  # The shell that reads it; None if another program starts it.
    command: Simple  # The simple command that it is part of.
    final: bool  # It starts no other step.
    following: Simple | None = None  # The next command of the same script.

    @property
    def program(self) -> str:
        return self.words[0].name if self.words else ""

    @property
    def builtin(self) -> bool:
        return bool(self.shell and self.words) and self.words[0].value in BUILTINS

    @property
    def cut_by_ampersand(self) -> bool:
        """An & stands in the middle of its last argument. Nobody who means "in the background" writes that."""
        command, rest = self.command, self.following
        touches = command.after == "&" and rest and rest.start == command.end + 1 and (rest.assignments or rest.words)
        return (
            bool(touches) and len(self.words) > 1 and all(each.start < self.words[-1].start for each in self.redirects)
        )

    @property
    def script(self) -> Word:
        """The file that an interpreter runs, or else the program."""
        return self.words[script_index(self.words) or 0]


def line_steps(
    entry: CronEntry, environment: Mapping[str, str], jobs: Mapping[int, Settings] | None = None
) -> list[Step]:
    """`jobs` has the settings of each `cronward run` in the line, by the place of the word `run`."""
    context = StepContext(environment, environment.get("HOME"))
    if "BASH_ENV" in environment:
        context.environment = {}
    return list(_Walk(entry.command.script, jobs or {}).script(entry.script, entry.shell, context, 0))


class _Walk:
    def __init__(self, text: str, jobs: Mapping[int, Settings]) -> None:
        self._text, self._jobs = text, jobs

    def script(self, script: Script, shell: str, context: StepContext, depth: int) -> Iterator[Step]:
        for command, following in zip_longest(script.commands, script.commands[1:]):
            context.guarded |= bool({"if", "while", "until"} & {*command.keywords}) or command.before == "||"
            # Brackets may hold a sum or define a function, whose words are no programs.
            context.guarded |= command.after == "(" or (command.before == "(" and like_bash(shell))
            if command.before == ")" and context.moved:
                context.directory = None
            here = replace(context, environment={}) if _sets_path(command.assignments) else context
            first, *started = self._command(command.words, command, shell, replace(here), depth)
            first = first._replace(following=following)
            yield from (first, *started)
            context.guarded |= first.cut_by_ampersand  # What follows is the rest of an argument, not a program.
            _update_context(command, context)

    def _command(
        self, words: Sequence[Word], command: Simple, shell: str | None, context: StepContext, depth: int
    ) -> Iterator[Step]:
        inner = (
            list(self._started_by(words, command, replace(context), depth + 1)) if words and depth < _DEEPEST else []
        )
        yield Step(words, command.redirects if shell else (), context, shell, command, not inner)
        yield from inner

    def _started_by(self, words: Sequence[Word], command: Simple, context: StepContext, depth: int) -> Iterator[Step]:
        if text := shell_text(words):
            shell = context.environment.get("SHELL", "/bin/sh") if words[0].name == "flock" else words[0].value
            if any(word.value in ("-l", "-lc", "-cl", "--login", "-i", "-ic") for word in words):
                context.environment = {}
            yield from self.script(self._inner_script(text, shell), shell, context, depth)
        elif rest := launched(words):
            if words[0].name in ("sudo", "doas") or any(word.value in ("-C", "-i") for word in words[: -len(rest)]):
                context.guarded, context.moved = True, True
            context.watched &= words[0].name not in ("sudo", "doas", "setsid", "run-one")
            if _sets_path(words[: -len(rest)]):
                context.environment = {}
            yield from self._command(rest, command, None, context, depth)
        elif run := next((word for word in words[1:4] if word.start in self._jobs and word.value == "run"), None):
            settings = self._jobs[run.start]
            context.watched = not settings.trust_exit_code
            if settings.cwd:
                folder = Word(settings.cwd, settings.cwd, 0, 0, literal="$" not in settings.cwd)
                context.moved, context.directory = True, context.path(folder)
            if settings.env or settings.env_file:
                context.environment = {}
            if job_words := _job_words(words, settings):
                yield from self._command(job_words, command, None, context, depth)

    def _inner_script(self, outer: Word, shell: str) -> Script:
        """The script in a word, with places in the line."""

        def place(word: Word) -> Word:
            start = self._text.find(word.text, outer.start + word.start, outer.end)
            found = (start, start + len(word.text)) if start >= 0 else (outer.start, outer.end)
            return word._replace(start=found[0], end=found[1])

        def place_redirect(redirect: Redirect) -> Redirect:
            target = place(redirect.target)
            return redirect._replace(target=target, start=redirect.start + target.start - redirect.target.start)

        script = parse_script(outer.value, shell)
        for command in script.commands:
            command.words = list(map(place, command.words))
            command.redirects = list(map(place_redirect, command.redirects))
        return script


def _job_words(words: Sequence[Word], settings: Settings) -> Sequence[Word]:
    values = [word.value for word in words]
    if "--" in values[:-1]:
        return words[values.index("--") + 1 :]
    return [Word(value, value, words[0].start, words[-1].end, True) for value in settings.argv]


def _sets_path(words: Sequence[Word]) -> bool:
    return any(word.value.startswith("PATH=") for word in words)


def _update_context(command: Simple, context: StepContext) -> None:
    """Update the context for the commands that follow this one."""
    program = command.words[0].name if command.words else ""
    if program in ("cd", "pushd"):
        target = context.path(command.words[-1]) if len(command.words) > 1 else context.environment.get("HOME")
        context.moved, context.directory = True, target
    if program in _SET_VARIABLES or (command.assignments and not command.words):
        context.environment = {}
    context.guarded |= program in _TESTS
    context.files_as_now &= not command.words or program in _MAKE_NO_FILES or command.after == "|"
    context.files_as_now &= not any(redirect.writes_a_file for redirect in command.redirects)
