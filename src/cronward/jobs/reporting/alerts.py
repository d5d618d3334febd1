"""Applies the alert policy to what was observed of a job, and stores the alert that is due."""

import os
import time
from sqlite3 import Connection

from cronward.core.alerts.policy import Decision, Policy, as_told_before, decide
from cronward.core.health import blame_step, hang
from cronward.core.run import Event, Run
from cronward.core.text import sentence
from cronward.host.processes import now_for
from cronward.host.users import host_name, user_name
from cronward.jobs.clock_steps import step_past
from cronward.jobs.job import Job
from cronward.records import job_rows, runs
from cronward.records.live_output import read_live


def observe(db: Connection, job: Job, event: Event, run: Run | None = None, output: str = "") -> None:
    """Call this inside a transaction. `run` is the one that the event concerns."""
    now = time.time()
    row = job_rows.find(db, job.name) or job_rows.JobRow(job.name, now)
    if event.kind == "tick" and row.alerts.trouble in ("hang", "missed"):
        return  # Their reminders come only from seeing them again: a hung run may have been stopped since.
    before = row.alerts
    if event.kind == "success" and before.trouble and (hanging := open_hang(db, job)):
        # Without a lock, one run may succeed while another still hangs. That ends the failures, but not the trouble.
        before, (event, run) = before._replace(failures=0), hanging
    state, decision = decide(before, event, now, _policy(db, job, event))
    is_heard = can_be_heard(job, now)
    if not is_heard:
        state = as_told_before(state, row.alerts)
    if state != row.alerts:
        job_rows.store(db, row._replace(alert_state=state.to_json() if state else "", changed_at=_after(row, now)))
    if decision and is_heard:
        if decision.reminder and before.told_at:
            decision = _noting_step(db, job, decision, before.told_at + job.settings.remind_every)
        _post(db, job, decision, run, output)


def observe_for_all_jobs(db: Connection, job: Job, notice: Event, key: str = "") -> bool:
    """A trouble that many jobs may share, such as a full disk, is told through the first that meets it.

    `key` names the trouble, if its words do not. True if this job was the first.
    """
    now = time.time()
    if not can_be_heard(job, now):
        return False
    key, settings = key or notice.reason, job.settings
    if not (settings.alert or settings.alert_command) and all(table.tags for table in settings.named_channels):
        key += "".join(f" {table.name}" for table in settings.named_channels)  # Other jobs' channels hear nothing.
    shared = job_rows.find(db, job_rows.ALL) or job_rows.JobRow(job_rows.ALL, now, forgotten=True)
    state, is_news = decide(shared.alerts, notice._replace(key=key), now, Policy(1, settings.remind_every))
    if is_news:
        job_rows.store(db, shared._replace(alert_state=state.to_json(), changed_at=_after(shared, now)))
        observe(db, job, notice)
    return bool(is_news)


def open_hang(db: Connection, job: Job) -> tuple[Event, Run] | None:
    """A run of the job that is still going, and overdue."""
    running = (run for run in runs.running(db, job.name) if not run.trial)
    return next(((event, run) for run in running if (event := hang(run, now_for(run)))), None)


def command_line(job: Job, *words: str) -> str:
    """A cronward command about this job that works when root pastes it."""
    import shlex

    # A container's bare uid has no name, and sudo refuses it. There `docker exec` runs as that uid.
    become = ["sudo", "-u", user_name()] if os.geteuid() and not user_name().isdigit() else []
    place = ["--state-dir", job.state.path] if job.state.is_named else []
    return shlex.join([*become, "cronward", *words, *place])


def _after(row: job_rows.JobRow, now: float) -> float:
    """Between the history and its fallback the later change wins, so this must rise even if the clock steps back."""
    return max(now, row.changed_at + 0.001)


def _policy(db: Connection, job: Job, event: Event) -> Policy:
    """Where no state lasts, as in a container for each run, every failure is the first: so that one alerts at once."""
    alert_after = job.settings.alert_after
    if alert_after > 1 and [run.id for run in runs.newest(db, job.name, 2)] == [event.key]:
        alert_after = 1
    return Policy(alert_after, job.settings.remind_every)


def can_be_heard(job: Job, now: float) -> bool:
    if not (job.settings.routing and job.settings.routing.windows):
        return job.settings.has_channels
    from cronward.jobs.reporting.addressing import maintenance_of

    return job.settings.has_channels and not maintenance_of(job.settings, now)


def _noting_step(db: Connection, job: Job, reminder: Decision, due_at: float) -> Decision:
    """The trouble is real, but a reminder that is due only by a step of the clock says so."""
    step = step_past(due_at, runs.newest(db, job.name, runs.RECENT), reminder.raised_at)
    if not step or blame_step(step) in reminder.reason:
        return reminder
    return reminder._replace(reason=sentence(reminder.reason) + blame_step(step, "of this reminder"))


def _post(db: Connection, job: Job, decision: Decision, run: Run | None, output: str) -> None:
    from cronward.core.alerts.alert import Alert
    from cronward.jobs.reporting.addressing import channels_of
    from cronward.records import outbox

    alert = Alert.of(decision, job.name, host_name(), user_name())._replace(
        last_success=runs.last_success(db, job.name), more=command_line(job, "status", job.name)
    )
    if run and decision.kind not in ("notice", "paused"):
        running = run.outcome == "running"
        alert = alert._replace(
            run_id=run.id,
            exit_code=run.exit_code,
            started_at=run.started_at,
            duration=now_for(run) - run.started_at if running else run.duration,
            more=command_line(job, "logs", job.name, "--run", run.short_id),
        )
        if run.outcome != "success":
            alert = alert._replace(
                output=job.public_output(read_live(job.state, job.name, run.id)) if running else output
            )
    outbox.post(db, alert, [channel.stored for channel in channels_of(job.settings)])
