"""What `status`, `stop` and `forget` do differently for tasks and their dispatchers."""

import shlex
import shutil
import time
from collections.abc import Sequence
from functools import partial

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.php.dispatchers import WATCHED, dispatcher_in
from cronward.core.run import Run
from cronward.core.settings.config import Config
from cronward.core.tasks.board import Board, Task
from cronward.core.text import sentence
from cronward.jobs.job import Job
from cronward.jobs.tasks.processes import processes_of
from cronward.records import job_rows, runs
from cronward.records.task_board import BoardFile, drop_board_in_memory, read_board
from cronward.records.task_stream import TaskStream

_PATIENCE = 30.0
_NO_PROBE = (
    "the probe was not loaded, as under --trust-exit-code, sudo, docker or open_basedir. "
    "If the line starts PHP through a script or a profile, name the real PHP by its full path"
)
_HINTS = ("cron", "schedule")  # Every dispatcher's command has one, and other commands need not be parsed.


def board_entry(task: Job) -> Task | None:
    dispatcher, _, name = task.name.partition("/")
    return read_board(task.state, dispatcher).tasks.get(name)


def tasks_note(job: Job, recent: list[Run], configs: Sequence[Config]) -> str | None:
    """Says so if the job is a dispatcher whose tasks are not watched, or a table names no task of it."""
    board = read_board(job.state, job.name) if job.has_tasks else Board()
    if board.tasks and not board.unseen:
        return _unused_table(job.name, board, configs)
    if recent and "artisan schedule:work" in recent[0].command:
        return "The tasks of schedule:work are not seen. To watch each of them, run schedule:run every minute instead."
    last = next((run for run in recent if run.outcome not in ("running", "skipped")), None)
    framework = _framework_of(last.command if last else "")
    if framework and framework not in WATCHED and not board.unseen:
        return f"Only the dispatcher is watched: a {framework} task that fails inside it is not seen."
    if not board.unseen and not (framework and last and last.outcome == "success" and not board.declared_at):
        return None
    why = board.unseen or _NO_PROBE
    return sentence(f"Its tasks are not seen, so only the dispatcher is watched: {why}")


def lives_on(task: Job, run: Run) -> bool:
    """For a run whose follower has died: whether it may still be going, or has an end that waits to be read."""
    dispatcher = task.name.partition("/")[0]
    board = read_board(task.state, dispatcher)
    if not (known := board.open.get(run.id)):
        return False
    return bool(processes_of(known) or TaskStream(task.state, dispatcher, board.offsets).backlog())


def ask_to_stop(task: Job) -> None:
    """Its follower does the rest, as for a timeout."""
    dispatcher, _, name = task.name.partition("/")
    with BoardFile(task.state, dispatcher).change(_PATIENCE) as board:
        for running in board.running(name):
            if running.ending_since is None:
                board.open[running.run_id] = running._replace(ending="stop")


def forget_task(task: Job) -> None:
    """One that is still in the application comes back with its dispatcher's next run."""
    dispatcher, _, name = task.name.partition("/")
    with BoardFile(task.state, dispatcher).change(_PATIENCE) as board:
        if task.history.read(lambda db: runs.running(db, task.name)):
            raise CronwardError(
                f"{task.name} is running. Wait for it, or end it: cronward stop {shlex.quote(task.name)}"
            )
        _erase(task, task.name)
        if task.history.troubles:
            raise CronwardError(f"{task.name} was not forgotten. Try again when the history can be written.")
        if (known := board.tasks.pop(name, None)) and board.monitor_takes_tasks:
            board.add_news(name, "retire", time.time(), one_server=known.one_server)
        board.retired.pop(name, None)


def forget_tasks_of(dispatcher: Job) -> None:
    for row in dispatcher.history.read(partial(job_rows.tasks_of, dispatcher=dispatcher.name)):
        _erase(dispatcher, row.job)
    for in_memory in dispatcher.state.task_folders(dispatcher.name)[1:]:
        shutil.rmtree(in_memory, ignore_errors=True)
    drop_board_in_memory(dispatcher.state, dispatcher.name)


def erase_task(dispatcher: Job, name: str) -> None:
    _erase(dispatcher, f"{dispatcher.name}/{name}")


def _unused_table(dispatcher: str, board: Board, configs: Sequence[Config]) -> str | None:
    names = [f"{dispatcher}/{name}" for name in board.tasks]
    for config in configs if board.declared_at else ():
        for table in config.tables:
            if table.startswith(f"{dispatcher}/") and table not in names:
                return f'[jobs."{table}"] in {config.path} names none of its tasks.{did_you_mean(table, names)}'
    return None


def _erase(job: Job, name: str) -> None:
    job.history.write(partial(job_rows.erase, job=name))
    shutil.rmtree(job.state.job_dir(name), ignore_errors=True)


def _framework_of(command: str) -> str | None:
    if not any(hint in command for hint in _HINTS):
        return None
    try:
        return dispatcher_in(shlex.split(command), None)
    except ValueError:  # A very long command is stored without its end.
        return None
