"""What becomes of each command's failure: whether the shell passes it on, overlooks it, or has been told to."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cronward.core.shell.roles import exit_code_of, only_reports, program_of, role_of
from cronward.core.shell.tree import AndOrList, Block, CompoundCommand, Node, Pipeline, SimpleCommand, simple_commands

Fate = Literal[
    "exit",  # It becomes the shell's exit code.
    "lost",  # The shell goes on as if nothing had happened.
    "retried",  # A loop tries it until it works.
    "handled",  # A fallback takes over.
    "ignored",  # The text says so, as with `|| true`.
    "condition",  # It is a question, as after `if`.
    "background",
]
# These hold for everything inside a command, and not only for what decides its exit code.
_THOROUGH = ("ignored", "condition", "background")


class Situation(NamedTuple):
    fate: Fate = "exit"
    closing: bool = True  # Nothing is left out, and nothing else runs, if it fails.
    gates_work: bool = False  # Work follows it after &&.
    is_guard: bool = False  # It also stands before all work, and its failure ends the text.
    is_asked: bool = False  # && or || follows it.
    ends_text: bool = False  # Its failure is passed to a handler that exits with an error.
    in_loop: bool = False
    in_closing_loop: bool = False  # The text ends with the exit code of the loop's last round.
    in_pipeline: bool = False
    subshell: Fate = "exit"  # The fate of an `exit` here.


class Stage(NamedTuple):
    """One command of a pipeline, which may have no other."""

    pipeline: Pipeline
    position: int
    situation: Situation
    whole: Situation  # That of the pipeline.

    @property
    def node(self) -> Node:
        return self.pipeline.stages[self.position]

    @property
    def later(self) -> tuple[Node, ...]:
        return self.pipeline.stages[self.position + 1 :]


class Flow(NamedTuple):
    """The shell's options, as far as they decide what becomes of a failure."""

    pipefail: bool = False
    errexit: bool = False

    def stages(self, block: Block, outer: Situation) -> Iterator[Stage]:
        """Every command, in the order of the text: a compound one before those inside it."""
        for index, item in enumerate(block):
            here = outer
            if item.background:
                here = outer._replace(fate="background", closing=False)
            elif rest := block[index + 1 :]:
                here = outer._replace(fate=self._fate_before(item, rest, outer), closing=False, is_asked=False)
            for position, pipeline in enumerate(item.pipelines):
                yield from self._pipeline(pipeline, _in_list(item, position, here, block[index + 1 :]))

    def _overlooked(self, outer: Fate) -> Fate:
        """The fate of a failure inside a command whose exit code something else decides."""
        if outer in ("handled", "retried") and (self.errexit or self.pipefail):
            return outer
        return outer if outer in _THOROUGH else "lost"

    def _fate_before(self, item: AndOrList, rest: Block, outer: Situation) -> Fate:
        fate = self._overlooked(outer.fate)
        if fate == "lost" and _tests_exit_code(rest) and not only_reports(item.pipelines[-1].stages[0], rest):
            return "handled"
        return "condition" if fate == "lost" and _is_question(item, rest) else fate

    def _pipeline(self, pipeline: Pipeline, whole: Situation) -> Iterator[Stage]:
        if pipeline.negated and whole.fate != "background":
            whole = whole._replace(fate="condition", closing=False)
        last = pipeline.stages[-1]
        # In `curl … | grep -q OK || restart` the whole pipeline is the question.
        is_question = isinstance(last, SimpleCommand) and role_of(last) == "filter" and whole.fate == "handled"
        for position, node in enumerate(pipeline.stages):
            here = whole
            if node is not last:
                here = whole._replace(is_asked=False, is_guard=False, gates_work=False)
                if not (self.pipefail or is_question):
                    here = here._replace(fate=self._overlooked(whole.fate), closing=False)
            if len(pipeline.stages) > 1 or (isinstance(node, CompoundCommand) and node.opener == "("):
                here = here._replace(subshell=here.fate, in_pipeline=here.in_pipeline or bool(pipeline.pipes))
            yield Stage(pipeline, position, here, whole)
            if isinstance(node, CompoundCommand):
                yield from self._compound(node, here)

    def _compound(self, node: CompoundCommand, here: Situation) -> Iterator[Stage]:
        asking = here._replace(fate="background" if here.fate == "background" else "condition", closing=False)
        if node.is_loop:
            closes = here.closing and all(program_of(each) != "exit" for each in simple_commands(node))
            here = here._replace(fate=self._overlooked(here.fate), closing=False, in_loop=True, in_closing_loop=closes)
        blocks = [*((block, asking) for block in node.conditions), *((block, here) for block in node.bodies)]
        for block, situation in sorted(blocks, key=lambda pair: _start(pair[0])):
            yield from self.stages(block, situation)


def _start(block: Block) -> int:
    return block[0].pipelines[0].stages[0].start if block else 0


def _in_list(item: AndOrList, position: int, whole: Situation, rest: Block) -> Situation:
    """The situation of one pipeline in a list such as `a && b || c`. `rest` follows the list."""
    operators, later = item.operators[position:], item.pipelines[position + 1 :]
    if not operators or whole.fate in _THOROUGH:
        return whole
    left_out = later[: operators.index("||")] if "||" in operators else later
    gates_work = any(_does_work(*each.stages) for each in left_out)
    here = whole._replace(closing=False, is_asked=True, gates_work=gates_work, is_guard=False)
    failed = item.pipelines[position].stages[0]
    if "||" in operators:
        handler = later[len(left_out)]
        fate = "retried" if whole.in_loop and _leaves(left_out) else _fate_under(handler, failed)
        return here._replace(fate=fate, ends_text=_fails_on_purpose(handler))
    if _leaves(left_out) and whole.in_loop:
        return here._replace(fate="retried")
    if _leaves(left_out) and rest and not only_reports(failed, rest):
        return here._replace(fate="handled")
    stands_first = not any(_does_work(*each.stages) for each in item.pipelines[: position + 1])
    return here._replace(is_guard=stands_first and (whole.closing or (whole.in_closing_loop and not rest)))


def _fate_under(handler: Pipeline, failed: Node) -> Fate:
    """The fate of a failure that `||` passes to this handler."""
    commands = list(simple_commands(*handler.stages))
    if only_reports(failed, *handler.stages):
        return "lost"
    if _fails_on_purpose(handler):
        return "lost"
    if any(program_of(each) in ("continue", "break") or _keeps_exit_code(each) for each in commands):
        return "lost"
    return "handled" if _does_work(*handler.stages) else "ignored"


def _fails_on_purpose(handler: Pipeline) -> bool:
    """Whether it ends in `exit 1` or `false`, whatever else it does."""
    last = handler.stages[-1]
    if isinstance(last, SimpleCommand):
        return program_of(last) in ("exit", "false") and exit_code_of(last) != 0
    final = last.bodies[-1][-1] if last.opener in ("{", "(") else None
    return final is not None and "||" not in final.operators and _fails_on_purpose(final.pipelines[-1])


def _keeps_exit_code(command: SimpleCommand) -> bool:
    """As in `job || status=$?`."""
    return not command.words and any("$?" in word.text for word in command.assignments)


def _does_work(*nodes: Node) -> bool:
    return any(role_of(each) == "work" for each in simple_commands(*nodes))


def _leaves(pipelines: tuple[Pipeline, ...]) -> bool:
    """Whether success ends the loop or the text, so that what follows is for a failure."""
    commands = [each for pipeline in pipelines for each in simple_commands(*pipeline.stages)]
    return bool(commands) and program_of(commands[-1]) in ("break", "exit")


def _is_question(item: AndOrList, rest: Block) -> bool:
    """Whether it is an `answer=$(program)` that may well fail, since the answer is tested later or never used."""
    first = item.pipelines[0].stages[0]
    if item.operators or not isinstance(first, SimpleCommand) or first.words or not first.assignments:
        return False
    use = rf"\$\{{?{first.assignments[0].text.partition('=')[0]}\b"
    users = [each for each in simple_commands(rest) if any(re.search(use, word.text) for word in each.words)]
    has_default = any(re.search(use + ":?[-=]", word.text) for each in users for word in each.words)
    return not users or has_default or any(role_of(each) == "test" for each in users)


def _tests_exit_code(rest: Block) -> bool:
    """Whether the text goes on to decide for itself what the exit code means."""
    first = rest[0].pipelines[0].stages[0]
    names = ["$?"]
    if isinstance(first, SimpleCommand) and _keeps_exit_code(first):
        variable = first.assignments[0].text.partition("=")[0]
        names, rest = [f"${variable}", f"${{{variable}}}"], rest[1:]
    if not rest:
        return False
    first = rest[0].pipelines[0].stages[0]
    if isinstance(first, CompoundCommand) and first.opener == "case":
        words = first.words
    else:
        test = next(simple_commands(first), None)
        words = test.words if test and role_of(test) == "test" else ()
    return any(name in word.text for word in words for name in names)
