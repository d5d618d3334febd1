"""Reads a dispatcher's new lines, and records the starts, ends and skips of its tasks."""

import os
import zlib
from functools import cached_property, partial
from time import time
from typing import TYPE_CHECKING

from cronward.core.health import overdue_after
from cronward.core.output.excerpt import Output
from cronward.core.run import Ending, Event, Run, Verdict
from cronward.core.tasks import expectations
from cronward.core.tasks.board import MOST_OPEN_TASKS, OTHERS, Board, NewsKind, OpenTask, RunNotes, Task
from cronward.core.tasks.protocol import DeclareLine, EndLine, SkipLine, StartLine, StreamLine, read_line
from cronward.core.times import MINUTE, NEVER
from cronward.host.processes import Process, pid_scope, uptime
from cronward.host.users import host_name
from cronward.jobs.record_end import record_end
from cronward.jobs.tasks.dispatcher import Dispatcher
from cronward.records import job_rows, runs
from cronward.records.task_stream import LARGEST_BACKLOG, TaskStream

if TYPE_CHECKING:
    from cronward.core.alerts.policy import AlertState

_OUTPUT_IN_NEWS = 3000
_UNREADABLE = "nothing that it wrote to CRONWARD_TASKS is a line of the task protocol, version 1"


class Recorder:
    """Lives for one hold of the board's lock. `run` is the dispatcher's run whose process this is."""

    def __init__(self, dispatcher: Dispatcher, board: Board, run: Run) -> None:
        self.dispatcher = dispatcher
        self.board = board
        self.run = run
        self.stream = TaskStream(dispatcher.job.state, dispatcher.job.name, board.offsets)
        self._job = dispatcher.job
        self._parents: dict[str, Run | None] = {}
        self._has_overflowed = False
        self._new_tasks: list[str] = []
        self._unstored: dict[str, Run] = {}  # A run that ends within the same reading is stored only once.

    def read(self, seconds: float, *, is_final: bool = False, at_least: int = 0) -> bool:
        """Returns whether all of the stream was read in that time, or within `at_least` lines."""
        if self.stream.backlog() > LARGEST_BACKLOG:
            self.drop_backlog()
        deadline, is_complete = uptime() + seconds, True
        for count, data in enumerate(self.stream.lines(is_final=is_final)):
            if b"{" in data and (line := read_line(data, time(), self._job.mask)):
                self._apply(line)
            elif data.strip() and not self.board.tasks:
                self.board.unseen = _UNREADABLE
            if uptime() >= deadline and count >= at_least:
                is_complete = False
                break
        self._introduce()
        for run in self._unstored.values():
            self._job.history.write(partial(runs.store, run=run))
        self._unstored.clear()
        if self._has_overflowed:
            self._tell_of_excess()
        return is_complete

    def drop_backlog(self) -> None:
        self.stream.drop_backlog()
        self._tell_of_excess()

    def _tell_of_excess(self) -> None:
        reason = "It wrote more to CRONWARD_TASKS than can be read, so some runs of its tasks may not be recorded."
        self.dispatcher.notice(f"{reason} Look for a loop in the code that reports them.", "task stream")

    def close(self, task: OpenTask, verdict: Verdict, output: Output, ended_at: float | None = None) -> None:
        """Record the end of a task's run. One that was signalled stays on the board until its processes are gone."""
        from cronward.jobs.tasks.output import delete_output

        name, board = task.start.task, self.board
        job = self.dispatcher.task(name)
        # Nobody saw the end of one that crashed, and only the wall clock, which may have stepped, spans a reboot.
        is_timed = verdict.outcome != "crashed" and task.pid_scope == pid_scope()
        duration = _duration(task, ended_at or time()) if is_timed else None
        run = self._unstored.pop(task.run_id, None) or self.dispatcher.recorded(job.name, task.run_id)
        run = run or self._new_run(name, task.run_id, task.dispatcher_run, task.started_at)
        if run.outcome == "success":  # The board is older than the history, as after a reboot with the disk full.
            verdict, ended_at = Verdict("success", run.exit_code, run.reason), run.ended_at
        ending = record_end(job, run, verdict, output, duration=duration, ended_at=ended_at)
        delete_output(self._job, task)
        if task.ending_since is None:
            del board.open[task.run_id]
        else:
            board.open[task.run_id] = task._replace(is_recorded=True)
        if not task.start.background:
            self.note(task.dispatcher_run, idle_since=uptime())
        if name not in board.tasks:  # It has been forgotten meanwhile.
            return
        board.tasks[name] = board.tasks[name]._replace(stranded=ended_at is None)
        if not run.trial:
            ending = ending or Ending(run, verdict.reason, "")  # `status` or `watch` has recorded its crash.
            kind = self._news_of(name, verdict)
            facts = {"exit_code": verdict.exit_code, "reason": ending.reason}
            text = ending.output[-_OUTPUT_IN_NEWS:]
            self.dispatcher.tell(board, name, kind, ended_at or time(), run_id=run.id, output=text, **facts)

    def _news_of(self, name: str, verdict: Verdict) -> NewsKind:
        if verdict.outcome != "success":
            return "stop" if verdict.cause == "stopped" else "failure"
        return "overlap" if self.board.running(name) and self._alerts_of(name).trouble == "hang" else "success"

    def note(self, dispatcher_run: str, **changes: object) -> None:
        if notes := self.board.runs.get(dispatcher_run):
            self.board.runs[dispatcher_run] = notes._replace(**changes)  # type: ignore[arg-type]

    def live_runs(self) -> dict[str, Run]:
        """The dispatcher's runs that are going now."""
        found = self._job.history.read(lambda db: runs.running(db, self._job.name))
        return {run.id: run for run in found if may_be_alive(run)}

    def is_followed(self, task: OpenTask) -> bool:
        run = self.dispatcher.recorded(f"{self._job.name}/{task.start.task}", task.run_id)
        return bool(run and may_be_alive(run))

    def _close_abandoned(self, name: str, of: str) -> None:
        """A crash that was recorded after the task's next run would pass for its latest outcome."""
        for task in self.board.running(name):
            from cronward.core.tasks.verdicts import ABANDONED
            from cronward.jobs.tasks.output import read_output

            is_of_another_run = task.owner not in ("", of, self.run.id) and not task.start.background
            if is_of_another_run and task.owner not in self.live_runs() and not self.is_followed(task):
                self.close(task, ABANDONED, read_output(self._job, task))

    def _parent(self, run_id: str) -> Run | None:
        if run_id not in self._parents:
            found = self.dispatcher.recorded(self._job.name, run_id)
            self._parents[run_id] = found if found and found.id == run_id else None
        return self._parents[run_id]

    def _apply(self, line: StreamLine) -> None:
        board, content = self.board, line.content
        of = self._run_of(line)
        if not isinstance(content, EndLine):  # An end may be that of a background task of an earlier run.
            board.heard_at = line.time
            for run_id in [of] if of else self._running:
                board.runs.setdefault(run_id, RunNotes())
        if isinstance(content, DeclareLine):
            self._declare(content, of, line.time)
        elif isinstance(content, StartLine):
            self._start(content, of, line.time)
        elif isinstance(content, EndLine):
            self._end(content, of, line.time)
        elif isinstance(content, SkipLine):
            self._skip(content, of, line.time)
        else:
            self.note(of, unseen=content.reason)

    def _run_of(self, line: StreamLine) -> str:
        """Empty if the line does not say, and several runs are going."""
        if line.run and (line.run == self.run.id or self._parent(line.run)):
            return line.run
        return next(iter(self._running), self.run.id) if len(self._running) <= 1 else ""

    @cached_property
    def _running(self) -> list[str]:
        return list(self.live_runs())

    def _admit(self, name: str, at: float, *, occasional: bool) -> str:
        board = self.board
        name = board.admit(name, occasional=occasional)
        if name not in board.tasks:
            board.tasks[name] = Task(at, occasional=occasional or name == OTHERS)
            board.retired.pop(name, None)
            self._new_tasks.append(name)
        return name

    def _introduce(self) -> None:
        self.dispatcher.introduce(self.board, self._new_tasks)
        for name in self._new_tasks if self.board.registered else ():
            self.dispatcher.tell(self.board, name, "register")
        self._new_tasks = []

    def _declare(self, line: DeclareLine, of: str, at: float) -> None:
        board = self.board
        for listed in line.tasks:
            if self._admit(listed.name, at, occasional=listed.occasional) == listed.name:
                before = board.tasks[listed.name]
                if before.one_server != listed.one_server and listed.name not in self._new_tasks:
                    self.dispatcher.tell(board, listed.name, "retire")  # Its check has another address from now on.
                    self._new_tasks.append(listed.name)
                task = expectations.declared(before, listed, of, at, catches_up=line.catches_up)
                board.tasks[listed.name] = task
                if before.missed and not task.missed:
                    self._excuse(listed.name, "It is no longer due, so it has run elsewhere.")
        notes = board.runs.get(of, RunNotes())
        complete_at = notes.complete_at or (at if line.complete else None)
        self.note(of, complete_at=complete_at, gap=max(notes.gap, at - (board.declared_at or at)))
        board.scheduler, board.declared_at, board.unseen = line.scheduler, at, ""
        if self._new_tasks:
            self._introduce()

    def _start(self, line: StartLine, of: str, at: float) -> None:
        from cronward.jobs.tasks.processes import with_named_process

        board, now = self.board, time()
        board.runs.setdefault(of, RunNotes())
        if len(board.open) >= MOST_OPEN_TASKS:
            self._has_overflowed = True
            return
        name = self._admit(line.task, at, occasional=line.occasional)
        self._close_abandoned(name, of)
        before, parent = board.tasks[name], self._parent(of or self.run.id) or self.run
        # A limit must not be shortened by a line whose clock is wrong.
        started_at = at if parent.started_at - 1 <= at <= now else now
        run = self._new_run(name, self._new_id(of), of, started_at)
        started = _uptime_at(started_at, parent)
        run = self._unstored[run.id] = run._replace(slot=before.owed or run.slot, waiting_uptime=started)
        settings = self.dispatcher.task(name).settings
        line = line._replace(task=name, id=line.id or f"task {line.task}")
        task = OpenTask(
            run_id=run.id,
            dispatcher_run=of,
            start=line,
            started_at=started_at,
            started=started,
            timeout=settings.timeout,
            pid_scope=parent.pid_scope,
            supervisor=parent.supervisor,
            variable=f"CRONWARD_RUN_ID={of}" if of else f"CRONWARD_TASKS={self.stream.source}",
            leader=parent.leader if of else "",
        )
        board.open[run.id] = with_named_process(task)
        board.tasks[name] = expectations.started(before, at)
        if not run.trial:
            limit = settings.timeout or settings.warn_after or run.overdue_after
            self.dispatcher.tell(board, name, "start", started_at, run_id=run.id, limit=limit, slot=run.slot)

    def _end(self, line: EndLine, of: str, at: float) -> None:
        from cronward.core.tasks.verdicts import ended_by_us, judge_end, without_output
        from cronward.jobs.tasks.output import read_output

        if not (task := self._ended_by(line, of)):
            if not line.task or any(each.start.task == line.task for each in self.board.open.values()):
                return
            # A scheduler may report nothing but ends.
            self._start(StartLine(line.task, line.id), of, at)
            if not (task := self._ended_by(line, of)):
                return
        ended_at = at if task.started_at - 1 <= at <= time() else time()
        output = read_output(self._job, task, line.output)
        settings = self.dispatcher.task(task.start.task).settings
        verdict = judge_end(line, output.public, _duration(task, ended_at), settings, self._job.log.masker)
        if not (task.start.output_file or line.output or line.error):
            verdict = without_output(verdict)
        self.close(task, ended_by_us(task) or verdict, output, None if line.ends_dispatcher else ended_at)
        if line.ends_dispatcher:
            self.note(task.dispatcher_run, ended_by=task.start.task)

    def _ended_by(self, line: EndLine, of: str) -> OpenTask | None:
        """Ids need only be unique within a run of the dispatcher, so that run's own tasks come first."""
        found = [each for each in self.board.running() if each.start.id == (line.id or f"task {line.task}")]
        found = found or ([] if line.id else self.board.running(line.task))
        return min(found, key=lambda each: each.dispatcher_run != of, default=None)

    def _skip(self, line: SkipLine, of: str, at: float) -> None:
        board = self.board
        name = self._admit(line.task, at, occasional=False)
        before = board.tasks[name]
        task = board.tasks[name] = expectations.skipped(before, line, at, is_running=bool(board.running(name)))
        if task.held != before.held:  # Only the first of a row is recorded: many tasks are skipped every minute.
            verdict = Verdict("skipped", None, expectations.SKIP_WORDS[task.held])
            run = self._new_run(name, self._new_id(of), of, time())
            record_end(self.dispatcher.task(name), run, verdict, Output(), duration=0.0)
        if before.missed and not task.missed:
            self._excuse(name, f"Its dispatcher came to it again, and {expectations.SKIP_WORDS[task.held]}")

    def _excuse(self, name: str, reason: str) -> None:
        """It is no longer missed, although it has not run here. A failure from before still waits for a success."""
        alerts = self._alerts_of(name)
        if alerts.trouble == "missed" and not alerts.failures:
            self.dispatcher.observe(name, Event("success", reason))
        self.dispatcher.tell(self.board, name, "excused", reason=reason)

    def _alerts_of(self, name: str) -> "AlertState":
        row = self._job.history.read(lambda db: job_rows.find(db, f"{self._job.name}/{name}"))
        return (row or job_rows.JobRow(name, 0.0)).alerts

    def _new_run(self, name: str, run_id: str, of: str, started_at: float) -> Run:
        task, parent = self.dispatcher.task(name), self._parent(of or self.run.id) or self.run
        longest = max(task.history.read(lambda db: runs.success_durations(db, task.name)), default=None)
        return Run(
            id=run_id,
            job=task.name,
            host=parent.host,
            started_at=started_at,
            slot=started_at // MINUTE * MINUTE,
            command=name,
            attempts=1,
            trial=parent.trial,
            overdue_after=NEVER if parent.trial else overdue_after(task.settings, longest),
            waiting_since=started_at,
            waiting_uptime=uptime() - (time() - started_at),
            pid_scope=parent.pid_scope,
            guard=parent.guard,
        )

    def _new_id(self, of: str) -> str:
        """A UUID whose first digits, which people type, differ from run to run.

        It is the same whoever reads the line, so one that is read again after a kill is not recorded twice.
        """
        number, parent = self.board.next_number(), of or self.run.id
        return f"{zlib.crc32(f'{parent} {number}'.encode()):08x}{parent[8:-8]}{number % 2**32:08x}"


def _duration(task: OpenTask, ended_at: float) -> float:
    """A line has only a wall time, but is read soon after it is written. So only that short wait is by the wall."""
    if task.pid_scope != pid_scope():
        return max(ended_at - task.started_at, 0.0)
    age, waited = uptime() - task.started, time() - ended_at
    if waited > age + 1:  # The clock has stepped forward since the line was written.
        return min(max(ended_at - task.started_at, 0.0), age)
    return max(age - max(waited, 0.0), 0.0)  # It is negative if the clock has just stepped back.


def _uptime_at(written_at: float, parent: Run) -> float:
    """A line cannot be older than its dispatcher's run. If it seems so, the clock has stepped forward since."""
    by_the_wall = uptime() - (time() - written_at)
    if not (process := parent.supervisor or parent.guard) or parent.pid_scope != pid_scope():
        return by_the_wall
    began = int(process.partition(":")[2]) / os.sysconf("SC_CLK_TCK")
    return min(by_the_wall if by_the_wall >= began - 1 else began + max(written_at - parent.started_at, 0), uptime())


def may_be_alive(run: Run) -> bool:
    if run.pid_scope != pid_scope():  # It is in another container, or from before a reboot.
        return run.pid_scope.split()[:1] == pid_scope().split()[:1] or run.host != host_name()
    return bool(Process.named(run.guard) or Process.named(run.supervisor))
