"""Looks after tasks while they run: their live output, their hangs and their limits."""

from sqlite3 import Connection

from cronward.core.health import hang
from cronward.core.run import Run
from cronward.core.tasks import verdicts
from cronward.core.tasks.board import Board, OpenTask
from cronward.core.times import DAY, LONGEST_DURATION
from cronward.host.processes import Process, now_for, uptime
from cronward.jobs.reporting.alerts import observe
from cronward.jobs.tasks.dispatcher import Dispatcher
from cronward.jobs.tasks.output import LiveCopy, read_output
from cronward.jobs.tasks.processes import press, processes_of
from cronward.jobs.tasks.recording import Recorder
from cronward.records import runs

_PATIENCE = 30.0
_TIME_TO_READ = 1.0
_LOOK_AGAIN = 10.0
_LOOK_FOR_PROCESSES = 2.0
_LOOK_TO_END = 0.5
_TIME_TO_REPORT = 5.0  # for a background task's end to follow its last process


class Follower:
    """Follows the tasks of one run of the dispatcher. Any follower records the lines of all runs."""

    def __init__(self, dispatcher: Dispatcher, run: Run) -> None:
        self.dispatcher = dispatcher
        self.run = run
        self._copies: dict[str, LiveCopy] = {}
        self._hang_at: dict[str, float] = {}
        self._sought_at: dict[str, float] = {}
        self._found_at: dict[str, float] = {}
        self._found: dict[str, str] = {}  # the identity of one process of each task
        self._seek_until = 0.0  # Searching all processes is slow, so with many tasks some wait for a later look.

    def look(self) -> Board:
        with self.dispatcher.board_file.change(_PATIENCE) as board:
            recorder = Recorder(self.dispatcher, board, self.run)
            if recorder.stream.backlog():
                recorder.read(_TIME_TO_READ)
                recorder.stream.erase_read_lines(may_have_writers=True)
            recorder.stream.move_away()
            recorder.stream.renew_reserves()
            own = self.own(board)
            for memory in (self._copies, self._hang_at, self._sought_at, self._found_at, self._found):
                for run_id in memory.keys() - {task.run_id for task in own}:
                    del memory[run_id]
            self._seek_until = uptime() + _TIME_TO_READ
            for task in own:
                self._look_after(task, recorder)
            self._hold_dispatchers_clock(board)
            return board

    def own(self, board: Board) -> list[OpenTask]:
        return [task for task in board.open.values() if task.owner in (self.run.id, "")]

    def _look_after(self, task: OpenTask, recorder: Recorder) -> None:
        if not task.is_recorded:
            self._copy_output(task)
            self._report_hang(task, recorder.board)
        if not task.ending and task.timeout and uptime() >= task.started + task.timeout:
            task = task._replace(ending="timeout")
        if task.ending_since is not None:
            self._end(task, recorder)
        elif task.ending or task.start.background:
            self._seek(task, recorder)

    def _seek(self, task: OpenTask, recorder: Recorder) -> None:
        """A task whose processes cannot be found is never said to have been ended: it hangs, or has vanished."""
        now = uptime()
        found_at = self._found_at.setdefault(task.run_id, now)
        pause = _LOOK_TO_END if task.ending else _LOOK_FOR_PROCESSES
        if now < self._sought_at.get(task.run_id, task.started) + pause or now > self._seek_until:
            return
        self._sought_at[task.run_id] = now
        known = Process.named(self._found.get(task.run_id, ""))
        if found := [known] if known else processes_of(task):
            self._found[task.run_id], self._found_at[task.run_id] = found[0].identity, now
            if task.ending:
                self._end(task, recorder)
            return
        # With neither a pid nor a mark, nothing shows whether it is alive. After a day it has long been overdue.
        patience = _TIME_TO_REPORT if task.start.pid or task.start.mark else DAY
        if task.start.background and now - found_at >= patience and not recorder.stream.backlog():
            recorder.close(task, verdicts.VANISHED, read_output(self.dispatcher.job, task))

    def _copy_output(self, task: OpenTask) -> None:
        if task.start.output_file:
            if task.run_id not in self._copies:
                self._copies[task.run_id] = LiveCopy(self.dispatcher.job, self.dispatcher.task(task.start.task), task)
            self._copies[task.run_id].catch_up()

    def _report_hang(self, task: OpenTask, board: Board) -> None:
        """Repeatedly, for reminders. The policy prevents a flood."""
        job, is_first_look = self.dispatcher.task(task.start.task), task.run_id not in self._hang_at
        if uptime() < self._hang_at.get(task.run_id, 0) or not (run := self.dispatcher.recorded(job.name, task.run_id)):
            return
        overdue_at = task.started + run.overdue_after
        if event := hang(run, run.waiting_since + uptime() - task.started):
            if is_first_look or self._hang_at[task.run_id] == overdue_at:
                job.log.error("overdue", event.reason)
                if job.settings.has_channels and board.monitor_takes_tasks:
                    self.dispatcher.tell(board, task.start.task, "told")
            job.history.write(lambda db: None if runs.has_ended(db, run) else observe(db, job, event, run))
            overdue_at = uptime() + min(job.settings.remind_every / 4, _LOOK_AGAIN)
        self._hang_at[task.run_id] = overdue_at

    def _end(self, task: OpenTask, recorder: Recorder) -> None:
        board, settings = recorder.board, self.dispatcher.task(task.start.task).settings
        task = board.open[task.run_id] = press(task, board, settings.kill_after)
        if task.start.in_process and task.processes and task.ending_since is not None:
            recorder.note(task.dispatcher_run, ended_by=task.start.task, was_timed_out=task.ending == "timeout")
        if task.is_recorded and not task.processes:
            del board.open[task.run_id]
        elif not (task.processes or task.is_recorded) and task.start.background and not recorder.stream.backlog():
            verdict = verdicts.ended_by_us(task) or verdicts.VANISHED
            recorder.close(task, verdict, read_output(self.dispatcher.job, task))

    def _hold_dispatchers_clock(self, board: Board) -> None:
        """A dispatcher hangs only by the time that it spends outside its tasks. Theirs is their own trouble."""
        notes, is_waiting = board.runs.get(self.run.id), bool(board.awaited_by(self.run.id))
        if not notes or is_waiting == notes.is_waiting:
            return
        limit = max(self.run.overdue_after, LONGEST_DURATION) if is_waiting else self.run.overdue_after

        def store(db: Connection) -> None:
            for run in runs.by_id(db, self.run.job, self.run.id):
                runs.store(db, run._replace(overdue_after=limit, waiting_since=now_for(run), waiting_uptime=uptime()))

        self.dispatcher.job.history.write(store)
        board.runs[self.run.id] = notes._replace(is_waiting=is_waiting)
