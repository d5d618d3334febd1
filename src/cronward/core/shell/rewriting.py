"""Adds to shell text the commands by which it reports to cronward, and changes nothing else that it does.

`dump | gzip >> log` becomes, in short, `{ dump || _cw_tell 7 $?; } | gzip >> log`. The job inherits no descriptor for
this: cronward's pipes are opened by their paths in /proc, and if they are gone the text runs as it would have.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from cronward.core.shell.destinations import (
    Capture,
    captures,
    input_is_data,
    input_is_kept,
    is_heard_late,
    reads_errors,
)
from cronward.core.shell.expansion import quoted_text, runs_more_than_date
from cronward.core.shell.flow import Situation, Stage
from cronward.core.shell.habits import Habits, habits_of, lists_processes, may_be_function, would_find_itself
from cronward.core.shell.invocation import (
    Invocation,
    Shells,
    as_words,
    innermost,
    read_invocation,
    spliced,
    within_reach,
)
from cronward.core.shell.roles import exit_code_of
from cronward.core.shell.sensors import (
    WHOLE_JOB,
    HttpSensor,
    LogSensor,
    StatusSensor,
    header_options,
    http_sensor,
    status_sensor,
)
from cronward.core.shell.syntax import Word, quote
from cronward.core.shell.tree import CompoundCommand, SimpleCommand

Sensor = StatusSensor | LogSensor | HttpSensor
SharedPipe = Literal["reports", "messages", "data"]

# `_cw_tell SENSOR STATUS [EVENT [FILE]]` sends a report with the shell's pid, waits until cronward has taken note, and
# returns STATUS. The brackets keep its variables and redirects to itself. <> cannot cause a SIGPIPE.
_TELL = (
    """_cw_tell() {{ ([ -p {folder}/"$1" ] && IFS=' ' read -r _cw_ _cw_ _cw_ _cw_p _cw_ </proc/self/stat && """
    """{{ printf '%s\\n' "$1 $2 $_cw_p ${{3-ended}} ${{4-}}" 1<>{folder}/{reports}; read -r _cw_; }} <{folder}/"$1") """
    """2>/dev/null || :; return "$2"; }}; """
)
# `_cw_path PIPE STATUS` prints where to write, and returns STATUS, since in bash a substitution sets $?.
_PATH = """_cw_path() {{ [ -p {folder}/"$1" ] && echo {folder}/"$1" || echo /dev/null; return "$2"; }}; """
_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 KiB.


class Wiring(NamedTuple):
    """cronward's pipes. Each is made when it is first asked for, and is known by its number in `folder`."""

    folder: str
    shared_pipe: Callable[[SharedPipe], int]
    pipe_for: Callable[[Sensor], int]
    tee: str | None  # The program's path.
    reaches_curl: bool = True


def rewritten(argv: Sequence[str], shells: Shells, wiring: Wiring) -> list[str]:
    words, result = as_words(argv), list(argv)
    command = innermost(words)
    if invocation := read_invocation(words, shells):
        result[invocation.text.start] = _rewritten_text(invocation, Situation(), _Outer(shells, wiring, WHOLE_JOB))
    elif _is_curl_in_reach(words, wiring) and (sensor := http_sensor(command)):
        result[command[0].end : command[0].end] = [
            *header_options(command),
            f"{wiring.folder}/{wiring.pipe_for(sensor)}",
        ]
    return result


def _is_curl_in_reach(words: Sequence[Word], wiring: Wiring) -> bool:
    return bool(words) and innermost(words)[0].name == "curl" and within_reach(words) and wiring.reaches_curl


class _Outer(NamedTuple):
    shells: Shells
    wiring: Wiring
    closes: int | None  # The sensor that gets this text's exit code.
    is_heard_late: bool = False


def _rewritten_text(invocation: Invocation, situation: Situation, outer: _Outer) -> str:
    text = invocation.text.value
    if not (habits := habits_of(invocation)):
        return text
    if situation.fate in ("handled", "retried") and not any(habits.flow):
        situation = Situation()  # The fallback sees only the last exit code.
    stages = list(habits.flow.stages(invocation.block, situation))
    rewrite = _Rewrite(text, habits, outer._replace(shells=invocation.shells), stages)
    for stage in stages:
        rewrite.add(stage)
    result = rewrite.result()
    return (
        text if len(result.encode(errors="replace")) > _LONGEST_ARGUMENT or would_find_itself(text, result) else result
    )


class _Rewrite:
    def __init__(self, text: str, habits: Habits, outer: _Outer, stages: Sequence[Stage]) -> None:
        self._text, self._habits, self._outer, self._wiring = text, habits, outer, outer.wiring
        self._edits: list[tuple[int, int, str]] = []
        self._functions: set[str] = set()
        self._in_background = [stage.node for stage in stages if stage.situation.fate == "background"]
        self._heard_late = [stage.node for stage in stages if is_heard_late(stage)]

    def result(self) -> str:
        reports = self._wiring.shared_pipe("reports") if _TELL in self._functions else None
        prelude = "".join(each.format(folder=self._wiring.folder, reports=reports) for each in sorted(self._functions))
        return prelude + spliced(self._text, self._edits)

    def add(self, stage: Stage) -> None:
        node, stages = stage.node, stage.pipeline.stages
        # A stage that reports has a subshell round it, which `ps | grep` would count.
        counts_processes = len(stages) > 1 and lists_processes(self._text[stages[0].start : stages[-1].end])
        if stage.situation.fate == "background" or counts_processes:
            return
        adds_stages = not (self._habits.reads_pipestatus or self._habits.traces)
        marks_end = adds_stages and self._needs_end_mark(stage)
        if marks_end and stage.position == 0:
            self._insert(node.start, "{ ")
        if adds_stages and self._wiring.tee and input_is_kept(stage):
            self._insert(node.start, f"{self._wiring.tee} {self._path_of(self._sink(input_is_data(stage)))} | ")
        closer = self._report_status(stage, node) if isinstance(node, SimpleCommand) else ""
        self._keep_output(stage)
        self._insert(node.end, closer)
        if marks_end and not stage.later:
            sensor = self._wiring.pipe_for(StatusSensor("", ""))
            self._insert(node.end, f"; {self._tell(sensor, 'settled')} && :; }}")

    def _needs_end_mark(self, stage: Stage) -> bool:
        """What went through a pipeline is to be told from what the commands after it print."""
        return stage.whole.fate == "lost" and any(node in self._heard_late for node in stage.pipeline.stages)

    def _report_status(self, stage: Stage, command: SimpleCommand) -> str:
        """Returns the text that must follow the command."""
        situation = stage.situation
        is_late = self._outer.is_heard_late or any(node.start <= command.start < node.end for node in self._heard_late)
        if (code := exit_code_of(command)) and situation.subshell == "lost":
            number = self._wiring.pipe_for(StatusSensor("exit", "A group of commands", is_heard_late=is_late))
            self._insert(command.start, f"{{ {self._tell(number, status=str(code))} && :; ")
            return "; }"
        closes = self._outer.closes if situation.closing else None
        sensor = status_sensor(stage, command, self._habits.flow)
        opener = closer = ""
        if sensor:
            closes_too = self._outer.closes if situation.is_guard else closes
            closes = self._wiring.pipe_for(sensor._replace(closes=closes_too, is_heard_late=is_late))
            opener, closer = self._brackets(stage, sensor, closes)
        self._insert(command.start, opener)
        if not self._habits.traces:
            self._rewrite_arguments(stage, command, self._outer._replace(closes=closes, is_heard_late=is_late))
        return closer

    def _brackets(self, stage: Stage, sensor: StatusSensor, number: int) -> tuple[str, str]:
        """`&& :` keeps $? without setting off set -e, which the command itself has had its chance to do."""
        node, habits, tell = stage.node, self._habits, self._tell(number)
        if not (sensor.only_last or may_be_function(node, habits)):
            return "{ ", f" || {tell}; }}"
        if habits.flow.errexit and stage.later and not (habits.traces or "$?" in self._text[node.start : node.end]):
            return f"{{ trap {quote(tell)} EXIT; ", "; }"
        return "{ ", f"; {tell} && :; }}"

    def _rewrite_arguments(self, stage: Stage, command: SimpleCommand, outer: _Outer) -> None:
        fate, words = stage.situation.fate, innermost(command.words)
        if inner := read_invocation(command.words, outer.shells):
            situation = Situation() if fate in ("exit", "lost") else Situation(fate, closing=False, subshell=fate)
            if (text := _rewritten_text(inner, situation, outer)) != inner.text.value:
                self._edits.append((inner.text.start, inner.text.end, quoted_text(text)))
        elif _is_curl_in_reach(command.words, self._wiring):
            is_question = fate in ("ignored", "condition") or (fate == "handled" and stage.later)
            is_repeated = stage.situation.in_loop and fate != "retried"
            if not is_question and (sensor := http_sensor(words, is_piped=bool(stage.later), is_repeated=is_repeated)):
                options = " ".join(header_options(words))
                self._insert(words[0].end, f" {options} {self._path_of(self._wiring.pipe_for(sensor))}")

    def _keep_output(self, stage: Stage) -> None:
        node = stage.node
        starts_daemon = any(node.start <= other.start < node.end for other in self._in_background)
        if starts_daemon or (isinstance(node, SimpleCommand) and any(word.name == "setsid" for word in node.words)):
            return
        kept = captures(stage)
        if stage.position and input_is_kept(stage) and reads_errors(stage):  # Its input is kept, which is enough.
            kept = [capture for capture in kept if capture.descriptor == 2]
        logs = [capture for capture in kept if not capture.discards]
        for capture in kept:
            target = capture.redirect.target
            if capture.discards:
                self._edits.append((target.start, target.end, self._path_of(self._sink(capture.is_data))))
            elif len(logs) == 1 and self._can_hold_log(stage):
                self._hold_log(stage, capture)
            elif not runs_more_than_date(target):
                self._name_log(capture)

    def _can_hold_log(self, stage: Stage) -> bool:
        """Whether its redirects can move to brackets round it, which makes them before its words are expanded."""
        node, habits = stage.node, self._habits
        if habits.flow.errexit or habits.traces or habits.reads_pipestatus or stage.situation.fate == "condition":
            return False
        if isinstance(node, CompoundCommand):
            return True
        if (
            not node.words
            or node.redirects[0].start < node.words[-1].end
            or node.words[0].value in ("exec", ".", "eval", "exit")
        ):
            return False
        if "$?" in self._text[node.start : node.end]:
            return False
        words = [word for word in (*node.assignments, *node.words) if not word.literal]
        return not any(runs_more_than_date(word) or set(word.text) & set("*?[") for word in words)

    def _hold_log(self, stage: Stage, capture: Capture) -> None:
        """While the shell holds the file open, its position there tells the job's own lines from other writers'."""
        number = self._log_sensor(capture)
        node = stage.node
        # In busybox a subshell whose redirect fails has another exit code than other commands have.
        opener, closer = ("(", ")") if isinstance(node, CompoundCommand) and node.opener == "(" else ("{", "}")
        self._insert(node.start, f"{opener} {self._tell(number, 'opened')} && :; ")
        self._insert(node.redirects[0].start, f"; {self._tell(number, 'closing')} && :; {closer} ")

    def _name_log(self, capture: Capture) -> None:
        """A substitution that prints nothing, and that the shell makes just before it opens the file."""
        target = capture.redirect.target
        tell = self._tell(self._log_sensor(capture), 'named "$_cw_f"', status='"$_cw_s"')
        self._insert(target.end, f'"$({{ _cw_s=$? _cw_f={target.text}; {tell}; }} 2>/dev/null)"')

    def _log_sensor(self, capture: Capture) -> int:
        return self._wiring.pipe_for(LogSensor(capture.descriptor, capture.is_data, capture.redirect.truncates))

    def _sink(self, is_data: bool) -> int:
        return self._wiring.shared_pipe("data" if is_data else "messages")

    def _tell(self, number: int, event: str = "", status: str = '"$?"') -> str:
        self._functions.add(_TELL)
        return self._untraced(f"_cw_tell {number} {status} {event}".strip())

    def _path_of(self, number: int) -> str:
        self._functions.add(_PATH)
        return '"$(' + self._untraced(f'_cw_path {number} "$?"') + ')"'

    def _untraced(self, command: str) -> str:
        return f"{{ {command}; }} 2>/dev/null" if self._habits.traces else command

    def _insert(self, place: int, text: str) -> None:
        self._edits.append((place, place, text))
