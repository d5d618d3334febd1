"""Where a command's output goes, and which of it is kept for the run's record."""

import re
from typing import Literal, NamedTuple

from cronward.core.shell.flow import Stage
from cronward.core.shell.roles import LOGGERS, MAILERS, TEXT_FILTERS, program_of, role_of
from cronward.core.shell.syntax import Redirect
from cronward.core.shell.tree import CompoundCommand, Node, Pipeline, simple_commands

Destination = Redirect | Literal["stdout", "stderr", "unclear"]

_LOG_NAME = r"(?i)log|\.(txt|out|err)$"
_DATA_NAME = r"(?i)\.(sql|dump|csv|tsv|json|xml|tar|t?gz|bz2|xz|zst|zip|bak|gpg|pem|key)$"
_TAKE_MESSAGES = (*TEXT_FILTERS, *LOGGERS, *MAILERS)
_PACKERS = ("gzip", "pigz", "bzip2", "pbzip2", "xz", "zstd", "lz4", "gpg", "age", "openssl", "tar", "dd", "pv")


class Capture(NamedTuple):
    """A redirect whose output is kept."""

    redirect: Redirect
    descriptor: int
    is_data: bool

    @property
    def discards(self) -> bool:
        return self.redirect.target.value == "/dev/null"


def destinations(node: Node) -> tuple[Destination, Destination]:
    """Those of stdout and of stderr."""
    places: dict[str, Destination] = {"1": "stdout", "2": "stderr"}
    for redirect in node.redirects:
        descriptor = redirect.descriptor or ("0" if redirect.operator.startswith("<") else "1")
        if redirect.operator in ("&>", "&>>"):
            places["1"] = places["2"] = redirect
        elif redirect.operator == ">&":
            places[descriptor] = places.get(redirect.target.value, "unclear")
        else:
            places[descriptor] = redirect if redirect.writes_a_file and descriptor in ("1", "2") else "unclear"
    if any(isinstance(place, Redirect) for descriptor, place in places.items() if descriptor not in ("1", "2")):
        return "unclear", "unclear"
    return places["1"], places["2"]


def pipes_its_errors(pipeline: Pipeline, position: int) -> bool:
    """Whether a stage's stderr goes to the next one."""
    if position >= len(pipeline.pipes):
        return False
    return pipeline.pipes[position].text == "|&" or destinations(pipeline.stages[position])[1] == "stdout"


def is_heard_late(stage: Stage) -> bool:
    """Whether what it prints reaches the run's record through later stages, and so only after it has ended."""
    if not stage.later or all(role_of(each) != "work" for each in simple_commands(stage.node)):
        return False
    return pipes_its_errors(stage.pipeline, stage.position) or program_of(stage.later[0]) in _TAKE_MESSAGES


def reads_errors(stage: Stage) -> bool:
    """Whether its input has an earlier stage's stderr in it, and so is messages and not data."""
    for position in reversed(range(stage.position)):
        if pipes_its_errors(stage.pipeline, position):
            return True
        if program_of(stage.pipeline.stages[position]) not in TEXT_FILTERS:
            break
    return False


def captures(stage: Stage) -> list[Capture]:
    passes_errors_on = program_of(stage.node) in TEXT_FILTERS and reads_errors(stage)
    if not (passes_errors_on or _speaks(stage)):
        return []
    output, errors = destinations(stage.node)
    together = isinstance(output, Redirect) and isinstance(errors, Redirect) and output.target[:2] == errors.target[:2]
    found = []
    if isinstance(output, Redirect):
        name = output.target.value
        holds_data = re.search(_DATA_NAME, name)
        if together or passes_errors_on:
            found.append(Capture(output, 1, is_data=bool(holds_data)))
        elif not holds_data and (name == "/dev/null" or ">>" in output.operator or re.search(_LOG_NAME, name)):
            found.append(Capture(output, 1, is_data=True))
    if isinstance(errors, Redirect) and errors is not output:
        found.append(Capture(errors, 2, is_data=False))
    return found


def _speaks(stage: Stage) -> bool:
    """Whether what it prints can be about the job's work. `rm old 2>/dev/null` is silenced for a good reason."""
    node, situation = stage.node, stage.situation
    if isinstance(node, CompoundCommand):
        return True
    if [word.value for word in node.words] == ["exec"]:
        return True
    role = role_of(node)
    if role == "work":
        return True
    return bool(node.words) and (situation.fate == "exit" or (role == "preparation" and situation.gates_work))


def input_is_kept(stage: Stage) -> bool:
    """Whether it is the end of a job's output, as a logger is, so that what goes into it is seen nowhere else."""
    earlier = simple_commands(*stage.pipeline.stages[: stage.position])
    if not any(role_of(each) == "work" and program_of(each) not in TEXT_FILTERS for each in earlier):
        return False
    program = program_of(stage.node)
    return program in (*LOGGERS, *MAILERS) or (reads_errors(stage) and program not in (*TEXT_FILTERS, *_PACKERS))


def input_is_data(stage: Stage) -> bool:
    """A program that we do not know may be given data, even with the errors mixed in."""
    takes_messages = isinstance(stage.node, CompoundCommand) or program_of(stage.node) in (*LOGGERS, *MAILERS)
    return not (takes_messages and reads_errors(stage))
