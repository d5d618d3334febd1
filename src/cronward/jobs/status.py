"""Looks at one job as it stands now, for `status` and `watch`. Changes nothing."""

import time
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.policy import AlertState
from cronward.core.errors import CronwardError
from cronward.core.health import CLOCK_SLACK, Pause, State, called_and_expected, hang, missed, state_of
from cronward.core.run import Event, Run
from cronward.core.schedule.slots import Timetable, jitter_wait
from cronward.core.settings.options import Settings
from cronward.core.times import NEVER
from cronward.host.processes import began_by_this_clock, clock_step_since, now_for
from cronward.host.users import host_name
from cronward.jobs.clock_steps import step_past
from cronward.jobs.job import Job
from cronward.jobs.open_runs import OpenRuns
from cronward.jobs.tasks.commands import board_entry
from cronward.records import job_rows, outbox, ping_rows, runs
from cronward.records.marks import read_pause


class JobStatus(NamedTuple):
    state: State
    reason: str
    finding: Event | None  # a hang or a missed slot
    about: Run | None  # the run that hangs
    pause: Pause | None
    next_due: float | None
    records: "Records"
    missed_since: float | None = None  # the first slot of its schedule that it has missed in this spell
    seen_at: float = 0.0

    def is_by_a_fast_clock(self, now: float) -> bool:
        """Whether the clock has been set back since, so that what was found must not be acted on."""
        return self.seen_at > now + CLOCK_SLACK


class Records(NamedTuple):
    row: job_rows.JobRow | None
    recent: list[Run]  # newest first
    last_success: float | None
    durations: list[float]
    deliveries: list[outbox.Delivery]
    ping_problem: str | None

    @property
    def alerts(self) -> AlertState:
        return self.row.alerts if self.row else AlertState()


def status_of(job: Job, open_runs: OpenRuns) -> JobStatus:
    now = time.time()
    records = job.history.read(lambda db: _read(db, job.settings))
    try:
        last_pause = read_pause(job.state, job.name)
    except CronwardError as error:
        return JobStatus("failing", str(error), None, None, None, None, records)
    pause = last_pause if last_pause and now < last_pause.until else None
    running = [*open_runs.alive, *open_runs.out_of_sight]

    finding, about = _find_hang([*reversed(running), *([] if pause else records.recent[:1])])
    missed_since = None
    try:
        timetable = job.timetable()
        next_due = _next_due(timetable, now, pause)
        if timetable and not finding and not pause:
            finding, missed_since = _find_missed(job, timetable, records, now, last_pause)
    except CronwardError as error:
        return JobStatus("failing", str(error), finding, about, pause, None, records)

    task = board_entry(job) if job.is_task else None
    miss = Event("missed", task.missed, key=f"slot {task.missed_slot}") if task and task.missed else None
    state, reason = state_of(
        records.alerts, finding or miss, paused=bool(pause), running=bool(running), has_run=bool(records.recent)
    )
    if task:
        finding = finding or (None if task.is_covered else miss)
        next_due = task.next if task.next and task.next > now else None
    elif job.is_task and records.row and records.row.forgotten:
        reason = "It is retired: its dispatcher no longer has it."
    if orphan := next(iter(open_runs.orphaned), None):
        state = "failing"
        reason = (
            f"cronward was killed, and run {orphan.short_id} goes on unsupervised. End it: cronward stop {job.name}"
        )
    return JobStatus(state, reason, finding, about, pause, next_due, records, missed_since, now)


def lateness_of(job: Job) -> float:
    """How long after its time a slot is missed."""
    return job.settings.grace + jitter_wait(job.settings.jitter, host_name(), job.name)


def _read(db: Connection, settings: Settings) -> Records:
    job = settings.job
    row = job_rows.find(db, job)
    return Records(
        row=row,
        recent=runs.newest(db, job, runs.RECENT),
        last_success=runs.last_success(db, job),
        durations=runs.success_durations(db, job),
        deliveries=outbox.waiting(db, job),
        ping_problem=ping_rows.problem(db, row, settings) if row else None,
    )


def _find_hang(candidates: list[Run]) -> tuple[Event | None, Run | None]:
    for run in candidates:
        if event := hang(run, now_for(run)):
            return event, run if run.outcome == "running" else None
    return None, None


def _next_due(timetable: Timetable | None, now: float, pause: Pause | None) -> float | None:
    if not timetable or (pause and pause.until == NEVER):
        return None
    return timetable.next_slot(pause.until if pause else now)


def _find_missed(
    job: Job, timetable: Timetable, records: Records, now: float, last_pause: Pause | None
) -> tuple[Event | None, float | None]:
    if not records.row or records.row.forgotten:
        return None, None
    last_called, expected_since = called_and_expected(records.recent, records.row.expected_since, now)
    expected_since = max(expected_since, last_pause.until if last_pause else 0)
    if (slot := timetable.missed_slot(now, lateness_of(job), expected_since, last_called)) is None:
        return None, None
    # The latest run may have had a slow clock, and an earlier one the slot. One whose clock was fast does not count.
    if not any(run.started_at == last_called and began_by_this_clock(run) for run in records.recent):
        earlier = (run for run in records.recent if last_called < run.started_at <= now and not run.trial)
        last_called = next((run.started_at for run in earlier if clock_step_since(run) >= 0), last_called)
    if timetable.missed_slot(now, lateness_of(job), expected_since, last_called) is None:
        return None, None
    first = timetable.first_missed_slot(expected_since, last_called)
    return missed(job.name, slot, job.settings.grace, step_past(first or slot, records.recent, now)), first
