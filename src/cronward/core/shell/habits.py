"""What a text does that limits how it may be rewritten."""

import re
from typing import NamedTuple

from cronward.core.shell.flow import Flow
from cronward.core.shell.invocation import Invocation
from cronward.core.shell.roles import program_of
from cronward.core.shell.tree import Node, simple_commands

# With these a text can see the commands that are added to it.
_WATCHES_ITSELF = r"\$\{?_(?!\w)|BASH_(COMMAND|SUBSHELL|EXECUTION|XTRACEFD)|BASHPID|_cw_"
_REDEFINE_COMMANDS = ("alias", "enable")
_PER_COMMAND_TRAPS = ("ERR", "DEBUG", "RETURN", "CHLD", "SIGCHLD")
_UNKNOWN_SETTINGS = r"-[a-zA-Z]*[vnmkt][a-zA-Z]*|verbose|noexec|monitor|keyword|onecmd"
_LISTS_PROCESSES = r"(?:(?<![\w/.-])|bin/)(ps|pgrep|pkill|pidof|killall)(?![\w/.-])"


class Habits(NamedTuple):
    flow: Flow
    traces: bool  # set -x prints each command.
    may_have_functions: bool  # From a file that it reads.
    reads_pipestatus: bool


def habits_of(invocation: Invocation) -> Habits | None:
    """None if the text must run as it is."""
    text, options, programs = invocation.text.value, set(invocation.options), set()
    for command in simple_commands(invocation.block):
        program, *arguments = [word.value for word in command.words] or [""]
        programs.add(program)
        if program == "set":
            if not arguments or any(re.fullmatch(_UNKNOWN_SETTINGS, argument) for argument in arguments):
                return None
            options.update(*(argument[1:] for argument in arguments if argument.startswith("-")), arguments)
        if program == "trap" and any(argument.upper() in _PER_COMMAND_TRAPS for argument in arguments):
            return None
    if not programs.isdisjoint(_REDEFINE_COMMANDS) or ("_" in text and re.search(_WATCHES_ITSELF, text)):
        return None
    return Habits(
        Flow(pipefail="pipefail" in options, errexit=bool(options & {"e", "errexit"})),
        traces=bool(options & {"x", "xtrace"}),
        may_have_functions=invocation.reads_settings,
        reads_pipestatus="PIPESTATUS" in text,
    )


def lists_processes(text: str) -> bool:
    return any(name in text for name in ("ps", "pgrep", "kill", "pidof")) and bool(re.search(_LISTS_PROCESSES, text))


def would_find_itself(text: str, rewritten: str) -> bool:
    """Whether a `pgrep -f` or `ps | grep` might match what has been added to the shell's own command line."""
    if not lists_processes(text):
        return False
    # A pattern matches the text that it is part of anyway, unless it is disguised, as in [s]ync.
    disguised = re.findall(r"[\w/.-]*\[[\w/]\][\w/.-]*", text)
    patterns = [pattern.replace("[", "").replace("]", "") for pattern in disguised]
    return any(pattern in rewritten and pattern not in text for pattern in patterns)


def may_be_function(node: Node, habits: Habits) -> bool:
    """Before `||`, set -e does not hold inside a function."""
    words = next(simple_commands(node)).words
    if not words or "/" in words[0].value or program_of(node) != words[0].name:
        return False
    return habits.may_have_functions or not words[0].literal
