"""Finds a task's processes, and ends them when it is past its limit or was stopped."""

import os
import signal

from cronward.core.tasks.board import Board, OpenTask
from cronward.host.processes import Process, all_processes, pid_scope, uptime, with_descendants
from cronward.host.remote_clients import ask_to_end, remote_clients, warning_for

TIME_TO_CLEAN_UP = 20.0  # for a spared process, after the others have had SIGKILL


def processes_of(task: OpenTask) -> list[Process]:
    """Only processes of the dispatcher's own run count, whatever pid or mark its line gave."""
    if task.pid_scope != pid_scope():
        return []
    processes = [each for each in all_processes() if each.pid != os.getpid()]
    known = {*task.processes, task.leader} if task.start.in_process else set(task.processes)
    roots = [each for each in processes if each.identity in known]
    if task.start.mark:
        roots += _of_run(task, [each for each in processes if each.carries(task.start.mark)], processes)
    return with_descendants(roots, processes)


def with_named_process(task: OpenTask) -> OpenTask:
    """Note the process that its start line names. That is done at once, since a pid can be used again."""
    process = Process.find(task.start.pid) if task.start.pid else None
    if not (process and task.pid_scope == pid_scope() and _of_run(task, [process], all_processes())):
        return task
    is_dispatcher = task.start.in_process or process.identity == task.leader
    return task._replace(processes=[process.identity], start=task.start._replace(in_process=is_dispatcher))


def press(task: OpenTask, board: Board, kill_after: float) -> OpenTask:
    """Send what is due: SIGTERM once, and SIGKILL after `kill_after`. Its `processes` are then those that are left."""
    found = processes_of(task)
    if task.start.in_process:  # The dispatcher's background tasks have limits of their own.
        theirs = {process for each in board.running() if each.start.background for process in processes_of(each)}
        found = [process for process in found if process not in theirs]
    if task.ending_since is None:
        if task.ending == "timeout" and (clients := remote_clients(found)):  # It is left running, and alerts as a hang.
            asked = [*task.asked, *ask_to_end(clients, task.asked)]
            return task._replace(processes=[each.identity for each in found], asked=asked)
        task = task._replace(warning=warning_for(found))
    for process in found:
        is_spared = bool(task.start.spare) and task.start.spare in process.command_line
        if task.ending_since is None:
            if not is_spared:
                process.send(signal.SIGTERM)
        elif uptime() >= task.ending_since + kill_after + (TIME_TO_CLEAN_UP if is_spared else 0):
            process.send(signal.SIGKILL)
    return task._replace(ending_since=task.ending_since or uptime(), processes=[each.identity for each in found])


def _of_run(task: OpenTask, candidates: list[Process], processes: list[Process]) -> list[Process]:
    supervisor = Process.named(task.supervisor)
    inside = set(with_descendants([supervisor], processes)[1:]) if supervisor else set()
    return [each for each in candidates if each in inside or each.carries(task.variable)]
