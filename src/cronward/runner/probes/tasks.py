"""Follows a dispatcher's tasks: in a thread of the guard, and then in a process of its own while any goes on."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from functools import partial
from sqlite3 import Connection
from typing import TYPE_CHECKING, NoReturn

from cronward.core.run import Run, own_failure
from cronward.core.tasks.board import Board, OpenTask
from cronward.core.times import MINUTE, NEVER
from cronward.host.processes import identity_of, uptime
from cronward.host.threads import Background
from cronward.jobs.job import Job
from cronward.jobs.tasks.dispatcher import Dispatcher
from cronward.jobs.tasks.following import Follower
from cronward.jobs.tasks.streams import free_spare
from cronward.records import outbox, runs

if TYPE_CHECKING:
    from cronward.runner.notifier import Notifier

_LOOK_EVERY = 0.25
_SEND_EVERY = 15.0  # so that many tasks share a request
_SEND_URGENT_EVERY = 5.0
_SEND_WHILE_WAITING = 60.0
_RETRY_ALERTS_EVERY = 10.0
_PATIENCE = 2.0


class TaskWatch:
    def __init__(self, job: Job, run: Run, notifier: "Notifier") -> None:
        self._job = job
        self._run = run
        self._notifier = notifier
        self._follower = Follower(Dispatcher(job), run)
        self._is_wanted = True
        self._thread: Background | None = None
        self._sent_at = uptime()
        self._delivered: tuple[str, float] = ("", 0.0)  # the newest alert when they were last sent, and when

    def start(self) -> None:
        self._thread = Background(partial(self._follow, lambda _: self._is_wanted))

    def stop(self) -> None:
        self._is_wanted = False
        if self._thread:
            self._thread.result(_PATIENCE)

    def hand_over(self) -> None:
        """The run is over. Cron must not wait for its background tasks, so a detached process follows them."""
        board = self._follower.look()
        if not (left := self._follower.own(board)):
            self._notifier.tasks_ended(self._run)
            return
        self._job.history.close()
        if (pid := os.fork()) == 0:
            self._be_follower()
        self._job.history.write(partial(self._name_follower, tasks=left, follower=identity_of(pid)))

    def _name_follower(self, db: Connection, tasks: list[OpenTask], follower: str) -> None:
        for task in tasks:
            for run in runs.by_id(db, f"{self._job.name}/{task.start.task}", task.run_id):
                runs.store(db, run._replace(guard=follower))

    def _be_follower(self) -> NoReturn:
        try:
            os.setsid()
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            nowhere = os.open(os.devnull, os.O_RDWR)
            for fd in (0, 1, 2):
                os.dup2(nowhere, fd)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Among them may be a lock of the crontab line, or its pipe.
            self._follow(lambda board: bool(self._follower.own(board)))
            free_spare(self._job)
            self._notifier.tasks_ended(self._run)
        finally:
            os._exit(0)

    def _follow(self, goes_on: Callable[[Board], bool]) -> None:
        while os.path.isdir(self._job.state.job_dir(self._job.name)):
            try:
                board = self._follower.look()
                if not goes_on(board):
                    return
                self._send(board)
            except Exception as error:  # Whatever it is, the job goes on, and so must the limits of its tasks.
                with contextlib.suppress(Exception):
                    self._job.log.trouble("tasks", f"Cannot follow its tasks: {own_failure(error).reason}")
            time.sleep(_LOOK_EVERY)

    def _send(self, board: Board) -> None:
        if uptime() >= self._sent_at + self._pause_between_batches(board):
            self._sent_at = uptime()
            self._notifier.send_task_news(self._run)
        newest = self._job.history.read(outbox.newest_alert)
        if newest and (newest != self._delivered[0] or uptime() >= self._delivered[1] + _RETRY_ALERTS_EVERY):
            self._delivered = (newest, uptime())
            self._notifier.send_alerts()

    def _pause_between_batches(self, board: Board) -> float:
        """Short enough that the monitor does not take a dispatcher that waits for a task to be hanging."""
        settings, pauses = self._job.settings, [NEVER]
        if board.news:
            is_urgent = any(
                item.kind in ("failure", "told", "register") or (item.limit or NEVER) < MINUTE for item in board.news
            )
            pauses.append(_SEND_URGENT_EVERY if is_urgent else _SEND_EVERY)
        if board.monitor_takes_tasks and board.awaited_by(self._run.id):
            limit = min(settings.timeout or NEVER, self._run.overdue_after) + settings.grace
            pauses.append(min(_SEND_WHILE_WAITING, limit / 3))
        return min(pauses)
