"""A job that has tasks, and each of them as a job of its own."""

import time
from _sqlite3 import Connection
from functools import cached_property
from typing import Any

from cronward.core.run import Event, Run
from cronward.core.settings.config import Config
from cronward.core.tasks.board import Board, NewsKind
from cronward.core.tasks.settings import table_problems, task_settings
from cronward.host.config_files import load_configs
from cronward.jobs.job import Job
from cronward.records import job_rows, runs
from cronward.records.log import Log
from cronward.records.task_board import BoardFile


class Dispatcher:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.board_file = BoardFile(job.state, job.name)
        self._tasks: dict[str, Job] = {}

    @cached_property
    def configs(self) -> list[Config]:
        return load_configs(self.job.settings.config)

    def task(self, name: str) -> Job:
        if name not in self._tasks:
            job = self.job
            settings = task_settings(f"{job.name}/{name}", job.settings, self.configs)
            log = Log(settings, job.state, job.log.masker)
            self._tasks[name] = Job(settings, job.state, log, job.history)
            if problems := table_problems(settings.job, self.configs):
                self.observe(name, Event("notice", job.mask(problems[0]), key="config"))
        return self._tasks[name]

    def recorded(self, name: str, run_id: str) -> Run | None:
        """A run of the job or the task that has this whole name."""
        return next(iter(self.job.history.read(lambda db: runs.by_id(db, name, run_id))), None)

    def observe(self, name: str, event: Event, run: Run | None = None) -> None:
        _observe(self.task(name), event, run)

    def notice(self, reason: str, key: str) -> None:
        self.job.log.error("tasks", reason)
        _observe(self.job, Event("notice", reason, key))

    def tell(self, board: Board, name: str, kind: NewsKind, at: float | None = None, **fields: Any) -> None:
        """Keep news of a task for its monitor and its heartbeats."""
        own = self.task(name).settings
        if own.monitor or own.heartbeat or self.job.settings.monitor:
            board.add_news(name, kind, at or time.time(), one_server=board.tasks[name].one_server, **fields)

    def introduce(self, board: Board, new: list[str]) -> None:
        """Give tasks their rows. Each holds its dispatcher's settings, from which the other commands derive its own."""
        job, now = self.job, time.time()
        own = job.history.read(lambda db: job_rows.find(db, job.name)) or job_rows.JobRow(job.name, now)
        # Of the rows themselves too, since the history may have been deleted or set aside.
        stamp = own.settings_checksum + int(own.expected_since)
        names = new if stamp == board.settings_checksum else list(board.tasks)

        def store(db: Connection) -> None:
            for name in names:
                row = job_rows.find(db, f"{job.name}/{name}") or job_rows.JobRow(f"{job.name}/{name}", now)
                job_rows.store(db, row._replace(settings=own.settings, forgotten=False))

        if names:
            job.history.write(store)
        board.settings_checksum = stamp


def _observe(job: Job, event: Event, run: Run | None = None) -> None:
    from cronward.jobs.reporting.alerts import observe  # An idle dispatcher need not load the alert policy.

    job.history.write(lambda db: observe(db, job, event, run))
