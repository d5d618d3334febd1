"""Loads the probe in cronward/php into the PHP that a job starts, and reads what it reports."""

import contextlib
import fcntl
import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from cronward.core.output.masking import Masker
from cronward.core.php import command
from cronward.core.php.dispatchers import WATCHED, dispatcher_of
from cronward.core.php.report import ScriptEnd, ending_of, read_records
from cronward.core.run import NEAR_LIMIT
from cronward.core.verdict import Attempt, Evidence, Printed
from cronward.host.libc import open_memory_file
from cronward.runner.probes import Probe
from cronward.runner.process.launch import Launch, find_program

if TYPE_CHECKING:
    from cronward.core.shell.calls import ProgramCall, Splice

_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "php")
_FILES = ("entry.php", "Probe.php", "Report.php", "EndMarker.php")
_ADAPTER_FILES = ("Tasks/start.php", "Tasks/Stream.php")  # They survive trouble with the rest of their folder.
_LOWEST_DESCRIPTOR = 40  # Clear of the numbers that shell lines redirect.
_MOST_SOURCE = 256 * 1024  # of one file
_MOST_SOURCES = 40
_MOST_REPORTED = 4 * 1024 * 1024
# These print nothing of their own, so a script before them still has the last word.
_QUIET = (
    *("cat", "tee", "grep", "egrep", "sed", "awk", "tr", "tail", "ts", "gzip", "logger", "systemd-cat", "mail"),
    *("mailx", "touch", "rm", "mv", "chmod", "chown", "cd", "sleep", "true", ":", "exit", "test", "["),
)

Edit = tuple[int, int, Sequence[str]]  # The words from one index to another, and what takes their place.


class _Started(NamedTuple):
    path: str
    is_excused: bool = False  # as by `|| true`
    echoed_later: tuple[str, ...] | None = ()  # None if a later command may print anything


class PhpProbe(Probe):
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._scripts: list[_Started] = []  # A script's place here is its number in the reports.
        self._reports: int | None = None
        self._has_adapter = False

    def load_into(self, launch: Launch) -> Launch:
        argv, directory = list(launch.argv), launch.cwd or "."
        if edit := self._edit(argv, directory, launch.environment):
            start, end, words = edit
            argv[start:end] = words
        elif not self._scripts:
            from cronward.core.shell.calls import edit_calls

            argv = edit_calls(argv, directory, launch.environment, partial(self._choose, launch.environment))
        return launch._replace(argv=argv)

    def meanwhile(self) -> None:
        if self._has_adapter:
            import cronward.jobs.tasks.settling  # noqa: F401

    def finish(self, attempt: Attempt) -> Attempt:
        endings = self._read_endings()
        fatal: list[Evidence] = []
        hidden: list[Evidence] = []
        for number, (path, is_excused, echoed_later) in enumerate(self._scripts):
            ending = endings.get(number)
            if is_excused:
                continue
            if ending and ending.fatal:
                from cronward.core.php.endings import fatal_error

                fatal.append(fatal_error(self._masker.mask(ending.fatal)))
            elif _deserves_a_look(path, ending, attempt.streams):
                from cronward.core.php.endings import ScriptRun, hidden_failure

                if ending:  # After a bad exit code, what the handler printed is the fuller reason.
                    ending = ending._replace(handled="" if attempt.status else self._masker.mask(ending.handled))
                script = ScriptRun(ending, cache(partial(_sources, path, ending)), echoed_later)
                hidden += filter(None, [hidden_failure(script, attempt.streams)])
        near = (end.memory for end in endings.values() if end.memory and end.memory[0] >= NEAR_LIMIT * end.memory[1])
        return attempt._replace(evidence=(*fatal, *attempt.evidence, *hidden), php_memory=next(near, None))

    def _choose(self, at_launch: Mapping[str, str], call: "ProgramCall") -> "Splice | None":
        from cronward.core.shell.calls import IfProgramIs, Splice

        self._note_later_command(call.arguments)
        if call.background:
            return None
        if call.environment is None and _is_dispatcher_under_bare_php(call.arguments):
            # A profile seldom changes which PHP is meant, and without the probe no task would be seen.
            edit = self._edit(call.arguments, call.directory, at_launch, call.in_reach, call.excused)
            if not edit or not edit[2]:
                return None
            usual = IfProgramIs(_find(call.arguments[0] or "", call.directory, at_launch), "cronward.probe=off")
            return Splice(edit[0], edit[1], ["-d", "\n".join(edit[2][1::2])], usual)  # One -d can hold many lines.
        environment = {"PATH": os.devnull} if call.environment is None else call.environment
        edit = self._edit(call.arguments, call.directory, environment, call.in_reach, call.excused)
        return Splice(*edit) if edit else None

    def _note_later_command(self, words: Sequence[str | None]) -> None:
        program = (words[0] or "").rpartition("/")[2]
        for number, script in enumerate(self._scripts):
            if program == "echo" and None not in words and script.echoed_later is not None:
                echoed = " ".join(filter(None, words[1:]))
                self._scripts[number] = script._replace(echoed_later=(*script.echoed_later, echoed))
            elif program not in _QUIET:
                self._scripts[number] = script._replace(echoed_later=None)

    def _edit(
        self,
        words: Sequence[str | None],
        directory: str | None,
        environment: Mapping[str, str],
        in_reach: bool = True,
        is_excused: bool = False,
    ) -> Edit | None:
        """Takes note of a command that runs a PHP script. In any doubt that the probe is safe there, gives None."""
        if not words or not (name := words[0]):
            return None
        interpreter: list[str] = []
        if not command.is_php_name(name):  # Then it may be a script, which the kernel would hand to PHP.
            path = _find(name, directory, environment)
            if not os.access(path, os.X_OK) or not (interpreter := command.interpreter_of(_read(path, 256))):
                return None
            words = [*interpreter, name if "/" in name else os.path.abspath(path), *words[1:]]
        call = command.read_call(words)
        if not call or (directory is None and not os.path.isabs(call.script)):
            return None
        path = os.path.join(directory or "", call.script)
        self._scripts.append(_Started(path, is_excused))
        php = _find(words[0] or "", directory, environment)
        if not (in_reach and _can_load_probe(php) and os.path.isfile(path)):
            return None
        dispatcher = dispatcher_of(words)
        dispatcher = dispatcher if dispatcher in WATCHED and _are_readable(_ADAPTER_FILES) else None
        # WP-CLI is one archive of many programs, so a word in it says nothing of its cron command.
        if not dispatcher and command.would_notice_probe(_read(path)):
            return None
        self._has_adapter |= bool(dispatcher)
        options = self._options(dispatcher)
        if not interpreter:
            return call.options_end, call.options_end, options
        if options and call.options_end == len(interpreter):
            return 0, 1, [*interpreter, *options, call.script]
        return None

    def _options(self, dispatcher: str | None) -> list[str]:
        try:
            if self._reports is None:
                with open(open_memory_file("cronward-php"), "ab") as file:
                    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
                    self._reports = fcntl.fcntl(file, fcntl.F_DUPFD, _LOWEST_DESCRIPTOR)  # The job inherits it.
        except OSError:
            return []
        report = f"{self._reports},{os.fstat(self._reports).st_ino},{len(self._scripts) - 1}"
        return command.probe_options(os.path.join(_FOLDER, "entry.php"), report, dispatcher)

    def _read_endings(self) -> dict[int, ScriptEnd]:
        """Of a script that ran several times, its last ending."""
        if self._reports is None:
            return {}
        start = max(os.fstat(self._reports).st_size - _MOST_REPORTED, 0)
        data = os.pread(self._reports, _MOST_REPORTED, start)
        os.close(self._reports)
        return {number: ending_of(fields) for number, kind, fields in read_records(data) if kind == "end"}


def _is_dispatcher_under_bare_php(words: Sequence[str | None]) -> bool:
    name = words[0] or ""
    return "/" not in name and command.is_php_name(name) and dispatcher_of(words) in WATCHED


def _deserves_a_look(path: str, ending: ScriptEnd | None, streams: Sequence[Printed]) -> bool:
    """Spares the usual run the cost of loading the rules."""
    if ending and ending.handled:
        return True
    # What a dispatcher prints is the words of its tasks, which are judged on their own.
    if (ending and ending.has_tasks) or not any(stream.end for stream in streams):
        return False
    if not ending or ending.early or ending.handler or any(word in _read(path) for word in ("catch", "return")):
        return True
    return any(mark in stream.end for stream in streams for mark in ("<?", ";", "error-page"))


def _find(name: str, directory: str | None, environment: Mapping[str, str]) -> str:
    if directory is None and "/" in name and not os.path.isabs(name):
        return ""
    return find_program(Launch([name], environment, directory))


def _can_load_probe(php: str) -> bool:
    """A script called php may start the real one in a container, where the probe is missing."""
    real = os.path.realpath(php)
    is_php = command.is_php_name(real) and not command.is_too_old(real) and _read(real, 4) == "\x7fELF"
    return is_php and _are_readable(_FILES)


def _are_readable(names: Sequence[str]) -> bool:
    return all(_read(os.path.join(_FOLDER, name), 5) == "<?php" for name in names)


def _sources(script: str, ending: ScriptEnd | None) -> dict[str, str]:
    from cronward.core.php.source import included_paths

    sources: dict[str, str] = {}
    paths = [os.path.realpath(script), *(ending.files if ending else ())]
    for path in paths:
        if path not in sources and len(sources) < _MOST_SOURCES:
            sources[path] = _read(path)
            if not ending:
                folder = os.path.dirname(path)
                paths += (os.path.normpath(os.path.join(folder, name)) for name in included_paths(sources[path]))
    return sources


def _read(path: str, most: int = _MOST_SOURCE) -> str:
    """Empty unless it is a plain file, since reading a pipe would take the job's input."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(most).decode(errors="replace")
    return ""
