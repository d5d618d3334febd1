"""The end of a dispatcher's run: tasks that were cut off, missed or retired, and whose fault a bad end is."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from cronward.core.health import TAKEN_BACK, blame_step, default_warn_after
from cronward.core.run import Event, Run, Verdict
from cronward.core.tasks import expectations
from cronward.core.tasks.board import MOST_TASKS, NewsKind, RunNotes, Task
from cronward.core.tasks.expectations import Miss
from cronward.core.text import plural, sentence
from cronward.core.times import DAY, HOUR, MINUTE, format_duration
from cronward.host.processes import uptime
from cronward.host.users import started_by_hand
from cronward.jobs.clock_steps import step_past
from cronward.jobs.job import Job
from cronward.jobs.tasks.dispatcher import Dispatcher
from cronward.jobs.tasks.recording import Recorder
from cronward.records import job_rows, runs
from cronward.records.marks import read_pause

_PATIENCE = 30.0
_TIME_TO_READ = 5.0
_LINES_ALWAYS_READ = 2 * MOST_TASKS + 100  # So that a slow machine drops nothing of an honest run.
_RETIRED_STAY = 30 * DAY
_UNSEEN_PATIENCE = HOUR  # A deployment may hide the tasks for a few runs.
_NAMES_SHOWN = 10
_NOTHING_REPORTED = "its last run reported none"


def settle(job: Job, run: Run, verdict: Verdict) -> Verdict:
    """Returns the dispatcher's own verdict. Call it before that is recorded, while its earlier trouble still shows."""
    dispatcher = Dispatcher(job)
    with dispatcher.board_file.change(_PATIENCE) as board:
        return _Settling(Recorder(dispatcher, board, run)).settle(verdict)


def time_outside_tasks(job: Job, run: Run) -> float | None:
    """For how long the dispatcher has been in no task. None if its tasks are not seen, or it has not started one."""
    dispatcher = Dispatcher(job)
    with dispatcher.board_file.change(_PATIENCE / 2) as board:
        Recorder(dispatcher, board, run).read(1.0)
        if board.awaited_by(run.id):
            return 0.0
        since = board.runs.get(run.id, RunNotes()).idle_since
        return None if since is None else uptime() - since


class _Settling:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._dispatcher = recorder.dispatcher
        self._board = recorder.board
        self._job = recorder.dispatcher.job
        self._run = recorder.run

    def settle(self, verdict: Verdict) -> Verdict:
        board, recorder = self._board, self._recorder
        # Moved first: a run that starts after the others have been counted then writes to a new file.
        recorder.stream.move_away(even_if_small=True)
        is_alone = not recorder.live_runs().keys() - {self._run.id}
        if not recorder.read(_TIME_TO_READ, is_final=is_alone, at_least=_LINES_ALWAYS_READ):
            recorder.drop_backlog()
        others = {run_id: run for run_id, run in recorder.live_runs().items() if run_id != self._run.id}
        self._close_cut_off(verdict, others)
        recorder.stream.erase_read_lines(may_have_writers=not is_alone or bool(board.running()))
        notes = board.runs.get(self._run.id)
        board.runs = {run: kept for run, kept in board.runs.items() if run in others}
        if notes and notes.ended_by:
            from cronward.core.tasks.verdicts import dispatchers_verdict

            verdict = dispatchers_verdict(verdict, notes, self._job.name)
        if self._run.trial or not (verdict.outcome == "success" or verdict.cause == "task"):
            return verdict  # Its own alert is the one. What it failed to start is judged when it works again.
        if self._job.settings.trust_exit_code and not started_by_hand():
            board.unseen = "it has --trust-exit-code"
            self._retire(lambda _: True)  # Or one that was failing would withhold the job's heartbeat for good.
        elif recorder.stream.may_have_lost_lines():
            reason = (
                f"The disk of {self._job.state.path} is full, so {self._job.name} may not have reported every task."
            )
            self._dispatcher.notice(f"{reason} One may have failed. Free some space.", "tasks on a full disk")
        elif (notes and notes.unseen) or (not notes and board.declared_at):
            self._lose_sight(notes.unseen if notes else _NOTHING_REPORTED)
        elif notes:
            board.unseen = ""
            self._retire(lambda task: expectations.has_left(task, notes.complete_at, board.heard_at))
            self._take_back_misses()
            if covered := self._find_misses(notes, others):
                verdict = verdict._replace(reason=f"{verdict.reason or 'It succeeded.'} {covered}")
        board.settled_at = time.time()
        return verdict

    def _lose_sight(self, why: str) -> None:
        """Tasks that stay out of sight must not stay green. Their checks keep their records, for when they are back."""
        board = self._board
        is_lasting = bool(board.unseen) and time.time() - board.declared_at >= _UNSEEN_PATIENCE
        board.unseen = why
        board.tasks = {name: expectations.unexpected(task) for name, task in board.tasks.items()}
        if is_lasting and board.tasks and not board.running():
            reason = sentence(f"The tasks of {self._job.name} are no longer seen, so their failures go unheard: {why}")
            reason += " Look for a change to its crontab line, its PHP or its framework."
            self._dispatcher.notice(reason, "tasks unseen")
            if not self._job.settings.has_channels:  # One check carries the notice to the monitor's channels.
                self._dispatcher.tell(board, next(iter(board.tasks)), "pause", reason=reason)
            self._retire(lambda _: True, "pause")

    def _close_cut_off(self, verdict: Verdict, others: Mapping[str, Run]) -> None:
        """This run's tasks that have no end, and those of runs whose cronward has died."""
        for task in list(self._board.open.values()):
            from cronward.core.tasks import verdicts
            from cronward.jobs.tasks.output import read_output

            is_own = task.owner == self._run.id or not (task.owner or others)
            if not is_own and (not task.owner or task.owner in others or self._recorder.is_followed(task)):
                continue
            if task.start.background or task.is_recorded:  # It goes on, and this run's follower looks after it.
                self._board.open[task.run_id] = task._replace(followed_by=self._run.id)
                continue
            if is_own and verdicts.is_to_blame(task, verdict):
                self._recorder.note(self._run.id, ended_by=task.start.task)
            own = verdicts.cut_off(task, verdict) if is_own else verdicts.ABANDONED
            self._recorder.close(task, own, read_output(self._job, task))

    def _retire(self, has_left: Callable[[Task], bool], news: NewsKind = "retire") -> None:
        """A retired task's history stays for a while, in case it comes back or someone asks."""
        board, now, history = self._board, time.time(), self._job.history
        for name, task in list(board.tasks.items()):
            if has_left(task) and not board.running(name):
                self._dispatcher.tell(board, name, news)
                self._dispatcher.task(name).log.info("retired", "Its dispatcher no longer lists it, so it is retired.")
                history.write(partial(job_rows.retire, job=f"{self._job.name}/{name}", now=now))
                del board.tasks[name]
                board.retired[name] = now
        for name, since in list(board.retired.items()):
            if now - since >= _RETIRED_STAY or len(board.retired) > MOST_TASKS:
                from cronward.jobs.tasks.commands import erase_task

                erase_task(self._job, name)
                del board.retired[name]
        if now // DAY != board.settled_at // DAY:
            self._delete_stray_output(now)

    def _delete_stray_output(self, now: float) -> None:
        """Files whose start line was lost. Those of open tasks stay, however long they have been silent."""
        in_use = {task.start.output_file for task in self._board.open.values()}
        for folder in self._job.state.task_folders(self._job.name):
            with contextlib.suppress(OSError), os.scandir(folder) as files:
                for file in files:
                    is_output = file.name.startswith("tasks.") and file.name.endswith(".out")
                    if is_output and file.path not in in_use and now - file.stat().st_mtime > DAY:
                        os.unlink(file.path)

    def _take_back_misses(self) -> None:
        """Those that a step of the clock caused, once it has stepped back."""
        board = self._board
        for name, task in list(board.tasks.items()):
            if task.is_doubted and task.missed_slot > board.heard_at:
                board.tasks[name] = expectations.no_longer_missed(task)
                self._dispatcher.observe(name, Event("withdrawn", TAKEN_BACK))
                self._dispatcher.tell(board, name, "excused", reason=TAKEN_BACK)

    def _find_misses(self, notes: RunNotes, others: Mapping[str, Run]) -> str:
        """Returns a sentence for the dispatcher's recovery, if its own alert stood for missed tasks."""
        board = self._board
        misses = {name: miss for name in list(board.tasks) if (miss := self._miss_of(name, others))}
        if not misses:
            return ""
        row = self._job.history.read(lambda db: job_rows.find(db, self._job.name))
        news = {name: miss for name, miss in misses.items() if miss.slot != board.tasks[name].missed_slot}
        lost = [name for name, miss in news.items() if miss.was_unasked]
        if lost and self._may_have_been_meant(row):
            for name in lost:
                board.tasks[name] = expectations.written_off(board.tasks[name], board.heard_at)
                del misses[name]
            lost = []
        was_told = bool(row and row.alerts.trouble and (row.alerts.told or not self._job.settings.has_channels))
        if was_told:
            covered = [name for name in news if name in misses and not misses[name].is_held]
        else:  # Cron itself has stopped for a while, and with it `watch`.
            covered = lost if len(lost) > 1 and notes.gap > self._job.settings.grace else []
        for name, miss in misses.items():
            self._report(name, miss, is_new=name in news, is_covered=name in covered)
        if not covered:
            return ""
        more = f" and {len(covered) - _NAMES_SHOWN:,} more" if len(covered) > _NAMES_SHOWN else ""
        names = ", ".join(f"{self._job.name}/{name}" for name in covered[:_NAMES_SHOWN])
        listing = sentence(f"{plural(len(covered), 'task')} missed a run meanwhile: {names}{more}")
        if not was_told:
            step = max(misses[name].step for name in covered)
            reason = f"It did not run for {format_duration(round(notes.gap))}. {listing}{blame_step(step)}"
            self._dispatcher.notice(reason, f"tasks missed by {self._run.id}")
        return listing

    def _miss_of(self, name: str, others: Mapping[str, Run]) -> Miss | None:
        task, now = self._board.tasks[name], self._board.heard_at
        if not expectations.may_be_missed(task, now) or task.owed_by in others:
            return None
        job = self._dispatcher.task(name)
        longest = max(job.history.read(lambda db: runs.success_durations(db, job.name)), default=None)
        patience = expectations.patience_of(job.settings, default_warn_after(longest))
        miss = expectations.find_miss(task, now, job.settings, patience)
        # The run of that minute may be slow to boot, and still to come to it.
        booting = [run for run in others.values() if run.id not in self._board.runs]
        if not miss or any(0 <= run.started_at - miss.slot < MINUTE for run in booting):
            return None
        step = step_past(miss.slot, self._recent_runs, now)
        return miss._replace(reason=miss.reason + blame_step(step), step=step)

    @cached_property
    def _recent_runs(self) -> list[Run]:
        return self._job.history.read(lambda db: runs.newest(db, self._job.name, runs.RECENT))

    def _may_have_been_meant(self, row: job_rows.JobRow | None) -> bool:
        """Whether the dispatcher has been paused since its last run, or takes turns with other hosts."""
        since, pause = self._board.settled_at, read_pause(self._job.state, self._job.name)
        was_resumed = bool(row and row.expected_since > since > 0)
        return was_resumed or bool(pause and pause.until > since) or bool(self._job.settings.shared_key)

    def _report(self, name: str, miss: Miss, *, is_new: bool, is_covered: bool) -> None:
        board, dispatcher = self._board, self._dispatcher
        task = board.tasks[name] = expectations.written_off(board.tasks[name], board.heard_at)
        if is_new:
            dispatcher.tell(board, name, "covered" if is_covered else "missed", slot=miss.slot, reason=miss.reason)
        if miss.was_unasked and task.one_server and board.monitor_takes_tasks:
            return  # Only the monitor knows whether another host ran it.
        if is_new:
            board.tasks[name] = task._replace(
                missed=miss.reason, missed_slot=miss.slot, is_covered=is_covered, is_doubted=bool(miss.step)
            )
            log = dispatcher.task(name).log
            (log.warning if is_covered else log.error)("missed", miss.reason)
        if not board.tasks[name].is_covered:  # Seeing it again is what brings reminders.
            dispatcher.observe(name, Event("missed", miss.reason, key=f"slot {miss.slot}"))
