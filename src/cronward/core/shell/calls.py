"""Every program that a command line starts, also inside shell text, and a way to change its arguments."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cronward.core.shell.expansion import expand, quoted_text
from cronward.core.shell.flow import Flow, Situation, Stage
from cronward.core.shell.habits import habits_of
from cronward.core.shell.invocation import (
    Invocation,
    as_words,
    innermost,
    read_invocation,
    shells_of,
    spliced,
    within_reach,
)
from cronward.core.shell.syntax import ASSIGNMENT, Word, quote
from cronward.core.shell.tree import CompoundCommand, SimpleCommand, simple_commands

_SET_VARIABLES = (".", "source", "eval", "read", "unset", "declare", "typeset", "readonly")
_CHANGE_DIRECTORY = ("cd", "pushd", "popd")


class ProgramCall(NamedTuple):
    arguments: tuple[str | None, ...]  # The program first. None for a word that is known only when it runs.
    directory: str | None  # None if that cannot be told.
    environment: Mapping[str, str] | None  # None once the text may have changed it.
    background: bool = False
    excused: bool = False  # Its failure must not fail the run: it is a condition, or has a fallback or `|| true`.
    in_reach: bool = True  # Its words may be changed: not so behind sudo, or where set -x would print them.


class IfProgramIs(NamedTuple):
    """Leaves it to the shell to check that the program's name leads to this file, as after `. ./env`."""

    path: str
    otherwise: str  # stands for the splice's last word if it does not


class Splice(NamedTuple):
    """Words to stand for `arguments[start:end]` of a call."""

    start: int
    end: int
    words: Sequence[str]
    condition: IfProgramIs | None = None


Choose = Callable[[ProgramCall], Splice | None]


def edit_calls(argv: Sequence[str], directory: str | None, environment: Mapping[str, str], choose: Choose) -> list[str]:
    """The command line, with each program's words changed as `choose` says."""
    words, result = as_words(argv), list(argv)
    call = _started(words, ProgramCall((), directory, environment))
    if invocation := read_invocation(words, shells_of(environment)):
        result[invocation.text.start] = _edited(invocation, call, choose)
    elif words and (splice := choose(call)) and call.in_reach and not splice.condition:
        first = innermost(words)[0].start
        result[first + splice.start : first + splice.end] = splice.words
    return result


def _edited(invocation: Invocation, outer: ProgramCall, choose: Choose) -> str:
    known = outer._replace(environment=None) if "l" in invocation.options else outer
    habits = habits_of(invocation)
    known = known._replace(in_reach=known.in_reach and habits is not None and not habits.traces)
    scopes: list[tuple[int, ProgramCall]] = []  # Where each open bracket ends, and what is known after it.
    edits = []
    for stage in Flow().stages(invocation.block, Situation()):
        node, fate = stage.node, stage.situation.fate
        while scopes and scopes[-1][0] <= node.start:
            known = scopes.pop()[1]
        if isinstance(node, CompoundCommand):
            after = known if _in_subshell(stage) else _after_branches(node, known)
            known = _after_branches(node, known) if node.is_loop or node.opener in ("if", "case") else known
            scopes.append((node.end, after))
            continue
        if node.words:
            call = _started(node.words, known, node.assignments)._replace(
                background=outer.background or fate == "background",
                excused=outer.excused or fate not in ("exit", "lost"),
            )
            if inner := read_invocation(node.words, invocation.shells):
                if (text := _edited(inner, call, choose)) != inner.text.value:
                    edits.append((inner.text.start, inner.text.end, quoted_text(text)))
            elif (splice := choose(call)) and call.in_reach and not (splice.condition and _has_own_variables(node)):
                edits += _edits(innermost(node.words), splice)
        if not _in_subshell(stage):
            known = _after(node, known)
    return spliced(invocation.text.value, edits)


def _edits(words: Sequence[Word], splice: Splice) -> list[tuple[int, int, str]]:
    """Word by word, since a redirect may stand between two of them."""
    texts = list(map(quote, splice.words))
    if condition := splice.condition:
        test = f'[ "$(command -v {words[0].text})" -ef {quote(condition.path)} ]'
        texts[-1] = f'"$({test} && printf %s {texts[-1]} || printf %s {quote(condition.otherwise)})"'
    new = " ".join(texts)
    if replaced := words[splice.start : splice.end]:
        return [(word.start, word.end, "" if index else new) for index, word in enumerate(replaced)]
    place = words[splice.start - 1].end if splice.start else words[0].start
    return [(place, place, f" {new} ")]


def _has_own_variables(command: SimpleCommand) -> bool:
    """Then its program may be sought along another PATH than the shell's."""
    return bool(command.assignments) or any(word.name == "env" for word in command.words)


def _in_subshell(stage: Stage) -> bool:
    in_brackets = isinstance(stage.node, CompoundCommand) and stage.node.opener == "("
    return in_brackets or len(stage.pipeline.stages) > 1 or stage.situation.fate == "background"


def _started(words: Sequence[Word], known: ProgramCall, assignments: Sequence[Word] = ()) -> ProgramCall:
    command, known = innermost(words), known._replace(in_reach=known.in_reach and within_reach(words))
    launchers = words[: len(words) - len(command)]
    arguments = tuple(expand(word, known.environment or {}) for word in command)
    environment = _assigned([*assignments, *launchers], known.environment)
    names = [word.name for word in launchers]
    if "env" in names and any(word.value.startswith("-") for word in launchers[names.index("env") :]):
        return known._replace(arguments=arguments, directory=None, environment=None)
    return known._replace(arguments=arguments, environment=environment)


def _assigned(words: Sequence[Word], environment: Mapping[str, str] | None) -> Mapping[str, str] | None:
    for word in words:
        if environment is not None and ASSIGNMENT.match(word.value):
            assignment = expand(word, environment)
            if assignment is None or "~" in word.text:
                return None
            name, _, value = assignment.partition("=")
            environment = {**environment, name: value}
    return environment


def _after(command: SimpleCommand, known: ProgramCall) -> ProgramCall:
    program = command.words[0].value if command.words else ""
    if program in ("", "export"):
        return known._replace(environment=_assigned([*command.assignments, *command.words[1:]], known.environment))
    if program in _SET_VARIABLES:
        return known._replace(environment=None)
    if program not in _CHANGE_DIRECTORY:
        return known
    variables = known.environment or {}
    target = expand(command.words[-1], variables) if len(command.words) > 1 else variables.get("HOME")
    if not target or target.startswith("-") or program == "popd" or not (target.startswith("/") or known.directory):
        return known._replace(directory=None)
    return known._replace(directory=posixpath.normpath(posixpath.join(known.directory or "", target)))


def _after_branches(node: CompoundCommand, known: ProgramCall) -> ProgramCall:
    """Forget whatever a command inside may change, since it may or may not run."""
    if node.opener == "for" and known.environment is not None:
        others = {name: value for name, value in known.environment.items() if name != node.words[0].value}
        known = known._replace(environment=others)
    for command in simple_commands(node):
        after = _after(command, known)
        if after.directory != known.directory:
            known = known._replace(directory=None)
        if after.environment != known.environment:
            known = known._replace(environment=None)
    return known
