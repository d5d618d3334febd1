"""What a job's commands tell of how it behaves, where that matters to its lock or its alerts."""

import os
import re
from collections.abc import Hashable, Sequence

from cronward.core.shell.programs import flock_options
from cronward.core.shell.syntax import Redirect
from cronward.crontab.analysis.steps import Step
from cronward.crontab.machine.access import read_start
from cronward.crontab.syntax.parser import CronEntry

# Schedulers that start other tasks. A lock would let one slow task hold up all the others.
_DISPATCHER = re.compile(
    r"\b(schedule[:/ ]run|scheduler:(run|execute)|cron:run|tasks:run|runcrons|jobby(\.php)?|admin/cli/cron\.php"
    r"|cron\.(sh|php) -m ?=?(default|always))\b"
)
_WORKER = re.compile(
    r"\b(queue[:/](work|listen)|schedule:work|artisan horizon(?!:)|(reverb|octane):start|websockets:serve"
    r"|messenger:consume|rabbitmq:consumer|queue:consumers:start|celery .{0,80}\b(worker|beat)|rq ?worker|sidekiq"
    r"|run-one-constantly|keep-one-running|autossh)\b"
)
_MAYBE_WORKER = re.compile(r"(?<![a-z])(worker|daemon|consumer|keep.?alive)s?(?![a-z])", re.IGNORECASE)
_STOPS_BY_ITSELF = re.compile(r"--(once|stop-when-empty|burst)\b")
_SEARCHES_COMMAND_LINES = re.compile(r"\b(p(grep|kill)( +-\w+){0,4} +(-\w*f|--full)|ps\b[^|\n]{0,80}\| *\S{0,20}grep)")
_OWN_NAME = re.compile(r"\$\{?0|BASH_SOURCE|__FILE__|__file__|argv\[0\]|SCRIPT_(FILE)?NAME|PHP_SELF")


def is_dispatcher(steps: Sequence[Step]) -> bool:
    return any(_DISPATCHER.search(_text(step)) for step in steps)


def is_worker(steps: Sequence[Step], *, hourly: bool) -> bool:
    """Whether the job runs for ever, and cron only restarts it. `hourly`: the line fires in every hour."""
    if any(_STOPS_BY_ITSELF.search(_text(step)) for step in steps):
        return False
    restarts = any(step.program in ("pgrep", "pidof", "kill") and step.command.after == "||" for step in steps)
    named_so = hourly and any(_MAYBE_WORKER.search(word.name) for step in steps for word in step.words)
    return restarts or named_so or any(_WORKER.search(_text(step)) for step in steps)


def has_own_lock(steps: Sequence[Step]) -> bool:
    return any(step.program in ("flock", "run-one", "lockrun", "setlock", "lckdo", "solo") for step in steps)


def queues_or_shares(steps: Sequence[Step]) -> bool:
    """Whether the line's flock waits or is shared, where cronward's own lock would skip the run."""
    for step in steps:
        if step.program == "flock":
            options = flock_options(step.words)
            if "n" not in options or "s" in options:
                return True
    return False


def work_of(entry: CronEntry) -> Hashable:
    """Equal for lines that do the same work. Where they write is part of that, unless it is a log."""
    commands = tuple(
        (
            command.before,
            *command.keywords,
            *(word.value for word in (*command.assignments, *command.words)),
            *(each.target.value for each in command.redirects if not _is_log(each)),
        )
        for command in entry.script.commands
    )
    return entry.user, entry.variables.generation, commands, entry.command.stdin


def _is_log(redirect: Redirect) -> bool:
    target = redirect.target.value
    return target in ("/dev/null", "1", "2") or (
        redirect.operator.endswith(">>") and bool(re.search(r"\blogs?\b", target))
    )


def looks_for_itself(script: str, steps: Sequence[Step]) -> str | None:
    """The line or script that searches the process list, where cronward's command line could pass for the job."""
    if _SEARCHES_COMMAND_LINES.search(script):
        return "the line"
    for path in script_files(steps):
        for line in read_start(path).split("\n"):
            if _SEARCHES_COMMAND_LINES.search(line) and (os.path.basename(path) in line or _OWN_NAME.search(line)):
                return path
    return None


def script_files(steps: Sequence[Step]) -> list[str]:
    """The job's own programs and scripts, as opposed to the system's."""
    paths = (step.context.path(step.script) for step in steps if step.words and step.final and not step.builtin)
    return [path for path in paths if path and not path.startswith(("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"))]


def _text(step: Step) -> str:
    return " ".join(word.value for word in step.words)
