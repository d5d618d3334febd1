"""A command that hands text to a shell, such as `nice bash -ec TEXT`, and how that shell reads it."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from cronward.core.shell.expansion import nested_text
from cronward.core.shell.programs import launched, shell_text
from cronward.core.shell.syntax import Word
from cronward.core.shell.tree import Block, parse_tree, simple_commands

_KNOWN_SHELLS = ("sh", "dash", "ash", "bash")
_KNOWN_OPTIONS = ("--login", "--norc", "--noprofile", "--posix", "pipefail", "errexit", "nounset", "xtrace")
# What these start belongs to another user or outlives the run, and sudo's rules match a command's exact words.
_OUT_OF_REACH = ("sudo", "doas", "setsid", "run-one")
# Beyond these it is a script rather than a line, and reading it would delay the job.
_LONGEST_TEXT = 20_000
_MOST_COMMANDS = 100
_SET_BY_THE_SHELL = ("PWD", "OLDPWD", "SHLVL", "PPID", "_")


class Shells(NamedTuple):
    """Facts about the shells that a job may start."""

    sh_is_bash: bool = False
    for_flock: str = "/bin/sh"  # `flock -c` uses $SHELL.
    inherit_functions: bool = False  # bash finds some through its environment.
    variables: Mapping[str, str] = {}  # Those whose values are certain.


def shells_of(environment: Mapping[str, str], *, sh_is_bash: bool = False) -> Shells:
    inherit_functions = any(name == "BASH_ENV" or name.startswith("BASH_FUNC_") for name in environment)
    return Shells(sh_is_bash, environment.get("SHELL", "/bin/sh"), inherit_functions, environment)


class Invocation(NamedTuple):
    text: Word
    block: Block
    options: frozenset[str]  # Letters, and the names after -o.
    reads_settings: bool  # From a file, which may define any function or variable.
    shells: Shells  # As the text's own commands find them.


def as_words(argv: Sequence[str]) -> list[Word]:
    """Arguments that no shell reads. Each one's place is its index."""
    return [Word(argument, argument, index, index + 1, literal=True) for index, argument in enumerate(argv)]


def innermost(words: Sequence[Word]) -> Sequence[Word]:
    """The command behind `nice`, `timeout` and their kin, or the `flock` of a `flock -c`."""
    while (rest := launched(words)) and not shell_text(words):
        words = rest
    return words


def within_reach(words: Sequence[Word]) -> bool:
    """Whether the innermost command may be given other words."""
    launchers = words[: len(words) - len(innermost(words))]
    return not any(word.name in _OUT_OF_REACH or word.value.startswith(("-S", "--split")) for word in launchers)


def read_invocation(words: Sequence[Word], shells: Shells) -> Invocation | None:
    """None unless the command runs text that can be read with certainty."""
    command = innermost(words)
    if command and command[0].name == "busybox":
        command, shells = command[1:], shells._replace(sh_is_bash=False)
    text = shell_text(command) if command and within_reach(words) else None
    if not text or len(text.value) > _LONGEST_TEXT or not (value := nested_text(text, shells.variables)):
        return None
    if value.startswith(("-", "+")):
        return None
    by_flock = command[0].name == "flock"
    shell = shells.for_flock.rpartition("/")[2] if by_flock else command[0].name
    options = frozenset[str]() if by_flock else _options(command[1 : command.index(text)])
    if shell not in _KNOWN_SHELLS or options is None:
        return None
    block = parse_tree(value, bash=shell == "bash" or (shell == "sh" and shells.sh_is_bash))
    if not block or len(commands := list(simple_commands(block))) > _MOST_COMMANDS:
        return None
    programs = {word.name for each in commands for word in each.words[:1]}
    reads_settings = "l" in options or shells.inherit_functions or not programs.isdisjoint((".", "source", "eval"))
    variables = {} if reads_settings or "$" not in value else _untouched(shells.variables, words)
    return Invocation(text._replace(value=value), block, options, reads_settings, shells._replace(variables=variables))


def _untouched(variables: Mapping[str, str], words: Sequence[Word]) -> Mapping[str, str]:
    """The variables that a command only reads: it never names them without a `$`."""
    names = set(re.findall(r"\w++", re.sub(r"\$\w++|\$\{\w++\}", " ", " ".join(word.value for word in words))))
    if any(word.name == "env" and option.value.startswith("-") for word, option in pairwise(words)):
        return {}
    return {name: value for name, value in variables.items() if name not in names and name not in _SET_BY_THE_SHELL}


def _options(words: Sequence[Word]) -> frozenset[str] | None:
    options: set[str] = set()
    for word in words:
        if word.value in _KNOWN_OPTIONS:
            options.add("l" if word.value == "--login" else word.value)
        elif re.fullmatch(r"-[ceflouxC]+", word.value):
            options.update(word.value[1:])
        else:
            return None
    return frozenset(options)


def spliced(text: str, edits: Sequence[tuple[int, int, str]]) -> str:
    """The text with each (start, end, replacement). Insertions at one place keep their order."""
    parts, place = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[0]):
        parts += [text[place:start], replacement]
        place = end
    return "".join(parts) + text[place:]
