"""Mistakes that show in a command's text alone."""

import re
from collections.abc import Iterator
from itertools import pairwise

from cronward.core.output.masking import find_secrets
from cronward.core.shell.programs import shell_text
from cronward.core.shell.syntax import Word, parse_script
from cronward.crontab.analysis.steps import Step
from cronward.crontab.checks import rules
from cronward.crontab.checks.arguments import check_arguments
from cronward.crontab.checks.findings import CheckedLine, Finding
from cronward.crontab.machine.access import is_missing
from cronward.crontab.syntax.dialects import DEBIAN

_BASH_COMMANDS = {"source": "Write . for source", "[[": "Write [ … ]"} | dict.fromkeys(
    ("declare", "let", "shopt", "pushd", "popd", "disown", "function"), "Do without it"
)
_BASH_EXPANSION = re.compile(r"\$\{?RANDOM\b|\$\(\([^)]{0,80}\bRANDOM\b|\$\[|\$\{\w+(/|:[0-9]|\^|,)")
_BRACES = re.compile(r"(?<![$\\])\{[\w.]*(,[\w.,]*|\.\.\w+)\}")
_LOOKALIKE = re.compile("^[\u2013\u2014\u2018\u201c]|\xa0")
_NO_SECRET = re.compile(r"https?://hc-ping\.com/.*|(mailtos?|jsons?|forms?|xmls?|syslog)://[^@?]*")


def check_command(job: CheckedLine) -> Iterator[Finding]:
    yield from _bash_operators(job)
    for step in job.steps:
        if step.shell and _is_dash(step.shell, job):
            yield from _bashisms(job, step)
        yield from _redirect_order(job, step)
        yield from _relative_paths(job, step)
        yield from check_arguments(job, step)
        yield from _inner_syntax(job, step)
    yield from _lookalikes(job)
    yield from _secrets(job)


def _is_dash(shell: str, job: CheckedLine) -> bool:
    """Elsewhere sh is bash, or busybox's, which knows most of this syntax."""
    name = shell.rpartition("/")[2]
    return name == "dash" or (name == "sh" and job.scope.dialect is DEBIAN)


def _bash_operators(job: CheckedLine) -> Iterator[Finding]:
    problem = job.entry.script.problem
    if problem and _is_dash(job.entry.shell, job):
        column = job.entry.column(problem.place)
        message = "This is bash's syntax. Cron's shell, dash, stops with a syntax error."
        yield Finding(rules.BASHISM, job.entry, message, (column, column + 2))


def _inner_syntax(job: CheckedLine, step: Step) -> Iterator[Finding]:
    """A syntax error in the text of `sh -c`, which is where a wrapped line has its commands."""
    text = shell_text(step.words) if step.words else None
    if not text or not text.literal or "\n" in text.value:
        return
    if problem := parse_script(text.value, "bash").problem:
        yield job.finding(rules.SHELL_SYNTAX, text, f"{problem.message} The shell runs nothing of this text.")
    elif _is_dash(step.words[0].value, job) and parse_script(text.value, "dash").problem:
        message = "This text has bash's syntax. dash, which is sh, stops with a syntax error."
        yield job.finding(rules.BASHISM, text, message, "Use bash -c.")


def _bashisms(job: CheckedLine, step: Step) -> Iterator[Finding]:
    otherwise = "put SHELL=/bin/bash above the line" if step.shell == job.entry.shell else "use bash -c"
    if step.words and (advice := _BASH_COMMANDS.get(step.words[0].text)):
        message = f"dash, which is sh, has no {step.program}: the command fails with 127."
        yield job.finding(rules.BASHISM, step.words[0], message, f"{advice}, or {otherwise}.")
    for word in step.words:
        unquoted = re.sub(r"'[^']*'", "", word.text)
        if _BASH_EXPANSION.search(unquoted) or _BRACES.search(re.sub(r'"[^"]*"', "", unquoted)):
            yield job.finding(
                rules.BASHISM,
                word,
                "dash, which is sh, does not expand this as bash does.",
                f"Do without it, or {otherwise}.",
            )
    for redirect in step.redirects:
        if step.command.before == "&" and job.entry.command.script.startswith("&>", redirect.start - 1):
            message = (
                "To dash, which is sh, &> is & and >: the command goes to the background, and the file stays empty."
            )
            fix = f"Write {redirect.operator} {redirect.target.text} 2>&1, or {otherwise}."
            yield job.finding(rules.BASHISM, redirect._replace(start=redirect.start - 1), message, fix)
        elif redirect.operator == "<<<" or (redirect.operator == ">&" and "/" in redirect.target.value):
            message = f"dash, which is sh, has no such {redirect.operator}, and stops with a syntax error."
            yield job.finding(rules.BASHISM, redirect, message, f"Do without it, or {otherwise}.")


def _redirect_order(job: CheckedLine, step: Step) -> Iterator[Finding]:
    # Before `> /dev/null` or a pipe, this order is the usual way to keep the errors alone.
    if len(step.redirects) == 2 and step.command.after != "|":
        first, second = step.redirects
        joins = (first.descriptor, first.operator, first.target.value) == ("2", ">&", "1")
        if joins and second.writes_a_file and second.descriptor != "2" and second.target.value != "/dev/null":
            message = f"Errors go to cron's mail, and only standard output goes to {second.target.value}."
            yield job.finding(rules.REDIRECT_ORDER, first, message)


def _relative_paths(job: CheckedLine, step: Step) -> Iterator[Finding]:
    if step.context.moved:
        return
    needed = []
    if step.program == "cd":
        needed = list(step.words[1:2])
    elif step.words and ("/" in step.script.value or step.script is not step.words[0]):
        needed = [step.script]
    paths = [word for word in needed if job.scope.static or is_missing(step.context.path(word) or "")]
    for word in (*paths, *(each.target for each in step.redirects if each.writes_a_file)):
        if not word.text.lstrip("\"'").startswith(("/", "~", "$", "`", "-", ">(")):
            message = f"Cron starts in the home directory of {job.user}, so {word.value} is a path from there."
            yield job.finding(rules.RELATIVE_PATH, word, message)


def _lookalikes(job: CheckedLine) -> Iterator[Finding]:
    for word in (word for step in job.steps for word in step.words):
        if (found := _LOOKALIKE.search(word.text)) and word.text == word.value:
            message = f"U+{ord(found[0]):04X} only looks like a dash, quote or space: the shell takes it for a letter."
            yield job.finding(rules.LOOKALIKE, word, message)
            return


def _secrets(job: CheckedLine) -> Iterator[Finding]:
    for command in job.entry.script.commands:
        words = [*command.assignments, *command.words]
        words = words[:1] + [word for before, word in pairwise(words) if not _is_harmless_url(before, word)]
        if secrets := find_secrets(["sh", "-c", " ".join(word.text for word in words)]):
            place = next((word for word in words if secrets[0] in word.value), words[0])
            message = "Every user can read this secret in the process list, and cron copies it to syslog."
            yield job.finding(rules.SECRET, place, message)
            return


def _is_harmless_url(before: Word, word: Word) -> bool:
    """A ping URL lets a stranger do no more than ping, and some channels' URLs are mere addresses."""
    option = word.value.partition("=")[0] if word.value.startswith("--") else before.value
    return option in ("--heartbeat", "--monitor") or bool(_NO_SECRET.fullmatch(word.value.removeprefix("--alert=")))
