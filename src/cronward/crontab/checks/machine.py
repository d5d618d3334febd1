"""Whether what a job needs is on this machine, and open to its user. Files are read, and never run."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import cache

from cronward.core.shell.expansion import expand
from cronward.core.shell.programs import language
from cronward.core.shell.syntax import BASH_BUILTINS, ONLY_BUILTINS, Redirect, Word
from cronward.crontab.analysis.steps import Step
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import CheckedLine, Finding
from cronward.crontab.machine.access import denied, find_program, is_missing, read_start
from cronward.crontab.syntax.parser import BOM

_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/")
_ENOUGH_TO_TELL = 4096  # Bytes of a script that show its language.
_NOT_SHELL_SCRIPTS = (".php", ".py", ".pl", ".rb", ".js")
_NOT_SHELL_TEXT = re.compile(
    r"""\A\s*<\?|^(import [\w., ]+$|from [\w.]+ import |def \w+\(|if __name__|print\(|use strict;|require ['"])""",
    re.MULTILINE,
)


def check_machine(job: CheckedLine) -> Iterator[Finding]:
    home = job.environment.get("HOME")
    if job.scope.dialect.is_cronie and home and is_missing(home):
        yield Finding(
            rules.MISSING_DIRECTORY, job.entry, f"There is no {home}, and cronie starts no job without its HOME."
        )
    for step in job.steps:
        if step.context.guarded:  # What it needs may be missing, but a script that is there has to work.
            path = step.context.path(step.words[0]) if step.words and "/" in step.words[0].value else None
            yield from filter(None, [path and _first_line_fault(job, step.words[0], path)])
            continue
        if step.context.files_as_now:
            yield from filter(None, (_redirect_fault(job, step, redirect) for redirect in step.redirects))
        if step.words and (
            finding := _directory_fault(job, step) or _program_fault(job, step) or _script_fault(job, step)
        ):
            yield finding
            if finding.rule is rules.MISSING_DIRECTORY:
                return


def _directory_fault(job: CheckedLine, step: Step) -> Finding | None:
    entering = step.builtin and step.program == "cd" and len(step.words) == 2 and step.words[1].value != "-"
    if not step.context.files_as_now or not (entering or (step.context.moved and not step.shell)):
        return None
    word = step.words[entering]
    path = step.context.path(word) if entering else step.context.directory
    if not path or not (is_missing(path) or os.path.isfile(path) or denied(job.user, path, os.X_OK)):
        return None
    problem = f"There is no directory {path}" if not os.path.isdir(path) else f"{job.user} may not enter {path}"
    effect = "the rest runs in the wrong place" if entering and step.command.after == ";" else "the job does not run"
    return job.finding(rules.MISSING_DIRECTORY, word, f"{problem}, so {effect}.")


def _program_fault(job: CheckedLine, step: Step) -> Finding | None:
    word = step.words[0]
    name = expand(word, step.context.environment)
    if step.builtin or not name or name in BASH_BUILTINS:
        return None
    if name in ONLY_BUILTINS and any(run.settings.argv[:1] == (name,) for run in job.runs):
        return None  # Reported with the options of the run.
    if "/" in name:
        path = step.context.path(word)
        if not path or not (step.context.files_as_now or path.startswith(_SYSTEM_FOLDERS)):
            return None
        if is_missing(path):
            return job.finding(
                rules.COMMAND_NOT_FOUND, word, f"There is no {path}.", "Correct the path." + _elsewhere(word.name)
            )
    else:
        search_path = _search_path(step)
        if search_path is None:
            return None
        if not (path := find_program(name, search_path, job.user)):
            message = f"{name} is not on cron's PATH, which is {search_path}."
            return job.finding(rules.COMMAND_NOT_FOUND, word, message, rules.COMMAND_NOT_FOUND.fix + _elsewhere(name))
    if os.path.isdir(path):
        return job.finding(rules.NOT_EXECUTABLE, word, f"{path} is a directory.", "Name the program in it.")
    if closed := denied(job.user, path, os.X_OK):
        message = f"{job.user} may not {'run' if closed == path else 'enter'} {closed}, so the command fails with 126."
        return job.finding(rules.NOT_EXECUTABLE, word, message, f"chmod a+rx {closed}")
    return _first_line_fault(job, word, path) or _interpreter_fault(job, step, path)


def _search_path(step: Step) -> str | None:
    """None if it cannot be told where the shell will look."""
    path = step.context.environment.get("PATH")
    return None if path is None or any(folder[:1] in ("", ".", "~") for folder in path.split(":")) else path


@cache
def _elsewhere(name: str) -> str:
    found = shutil.which(name)
    return f" Your own PATH has {found}." if found else ""


def _first_line_fault(job: CheckedLine, word: Word, path: str) -> Finding | None:
    start = read_start(path, _ENOUGH_TO_TELL)
    if not start or "\0" in start:
        return None
    if start.startswith(BOM):
        message = f"A byte order mark hides the #! line of {path}."
        return job.finding(rules.BAD_INTERPRETER, word, message, rules.BYTE_ORDER_MARK.fix)
    if start.partition("\n")[0].endswith("\r"):
        return _windows_script(job, word, path)
    if start.startswith("#!"):
        return None
    # What follows a << may be meant for another program.
    if path.lower().endswith(_NOT_SHELL_SCRIPTS) or _NOT_SHELL_TEXT.search(start.partition("<<")[0]):
        return job.finding(rules.BAD_INTERPRETER, word, f"{path} has no #! line, so sh reads it, and fails.")
    return job.finding(rules.NO_INTERPRETER_LINE, word, f"{path} has no #! line, so it is read as a script for sh.")


def _interpreter_fault(job: CheckedLine, step: Step, path: str) -> Finding | None:
    word, first_line = step.words[0], read_start(path, 256).partition("\n")[0]
    if not first_line.startswith("#!"):
        return None
    interpreter, argument, *_ = [*(each for each in first_line[2:].split() if each != "-S"), "", ""]
    full = os.path.join(step.context.directory or "/", interpreter)
    if is_missing(full) or os.path.isdir(full) or denied(job.user, full, os.X_OK):
        problem = "does not exist" if is_missing(full) or not interpreter else f"{job.user} cannot run"
        message = f"The #! line of {path} names {interpreter or 'a program'}, which {problem}."
        return job.finding(rules.BAD_INTERPRETER, word, message)
    search_path = _search_path(step)
    searches = interpreter.endswith("/env") and argument[:1].isalpha() and "=" not in argument
    if searches and search_path and not find_program(argument, search_path, job.user):
        message = f"The #! line of {path} needs {argument}, which is not on cron's PATH, {search_path}."
        return job.finding(rules.BAD_INTERPRETER, word, message, "Set PATH above the line." + _elsewhere(argument))
    return None


def _windows_script(job: CheckedLine, word: Word, path: str) -> Finding:
    message = f"{path} has Windows line endings (CRLF), so it fails with 'not found'."
    return job.finding(rules.BAD_INTERPRETER, word, message, f"dos2unix {path}")


def _script_fault(job: CheckedLine, step: Step) -> Finding | None:
    word, is_shell = step.script, language(step.words[0]) == "sh"
    path = step.context.path(word) if word is not step.words[0] and step.context.files_as_now else None
    if not path or (is_shell and "/" not in word.value and is_missing(path)):  # bash searches PATH too.
        return None
    if is_shell and read_start(path, 256).partition("\n")[0].endswith("\r"):
        return _windows_script(job, word, path)
    return _unreadable(job, word, path)


def _unreadable(job: CheckedLine, word: Word, path: str) -> Finding | None:
    if is_missing(path):
        return job.finding(rules.MISSING_FILE, word, f"There is no {path}.", "Correct the path.")
    closed = denied(job.user, path, os.R_OK)
    return (
        job.finding(rules.MISSING_FILE, word, f"{job.user} may not read {path}: {closed} is closed to them.")
        if closed
        else None
    )


def _redirect_fault(job: CheckedLine, step: Step, redirect: Redirect) -> Finding | None:
    target = redirect.target
    path = step.context.path(target)
    if redirect.operator == "<":
        return _unreadable(job, target, path) if path else None
    # A name such as backup-$(date +%F).sql is unknown, but its directory is not.
    known_part = target.value.partition("$")[0].partition("`")[0]
    if not path and known_part.startswith("/") and "/" not in target.value[len(known_part) :] and target.runs_a_command:
        path = target.value
    if not redirect.writes_a_file or not path or path.startswith(("/dev/", "/proc/")):
        return None
    folder = os.path.dirname(path)
    if is_missing(folder):
        problem, fix = f"There is no directory {folder}", f"install -d -o {job.user} {folder}"
    elif os.path.isdir(path):
        problem, fix = f"{path} is a directory", "Name a file in it."
    elif denied(job.user, folder if is_missing(path) else path, os.W_OK):
        problem, fix = f"{job.user} may not write {path}", f"Make the file, and give it to {job.user}."
    else:
        return None
    return job.finding(rules.BAD_REDIRECT, redirect, f"{problem}, so the shell does not start the command.", fix)
