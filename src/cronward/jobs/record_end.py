"""Records the end of a run: in the history, with the alert that it calls for, and in the log."""

import os
import time
from _sqlite3 import Connection
from collections.abc import Sequence

from cronward.core.output.excerpt import Output, last_lines
from cronward.core.output.masking.arguments import quote
from cronward.core.run import NEAR_LIMIT, Ending, Event, Run, Verdict, public_reason
from cronward.core.text import one_line, sentence
from cronward.core.times import NEVER, format_duration, stamp
from cronward.jobs.job import Job
from cronward.records import job_rows, runs
from cronward.records.live_output import drop_run_files
from cronward.records.log import append

_LONGEST_REASON = 1000


def record_end(
    job: Job,
    run: Run,
    verdict: Verdict,
    output: Output,
    *,
    duration: float | None,
    events: Sequence[Event] = (),
    about: Run | None = None,
    store_ping: bool = False,
    ended_at: float | None = None,
) -> Ending | None:
    """Returns None if another process has recorded an end first.

    `events` were seen on the way, and concern the run `about`. `store_ping` leaves the monitor's ping for later.
    """
    verdict = verdict._replace(reason=_clean(job, verdict.reason), quote=_clean(job, verdict.quote))
    run = run.ended(verdict, ended_at or time.time(), duration)
    reason = public_reason(verdict, no_job_text=job.settings.no_alert_output)
    ending = Ending(run, reason, job.public_output(output))

    def record(db: Connection) -> bool:
        """One transaction, so that no failure is ever on record without its alert."""
        nonlocal ending
        if not runs.store(db, run, output.kept, job.settings.keep_runs):
            return False
        if store_ping:
            from cronward.records import waiting_pings

            waiting_pings.add(db, ending)
        if run.trial:
            return True
        _observe_end(db, job, ending, events, about)
        if run.outcome == "success" and (verdict.php_memory or _took_nearly_too_long(job, run)):
            from cronward.jobs.reporting.limits import notice_limits

            ending = ending._replace(notice=notice_limits(db, job, run, verdict))
        return True

    if not job.history.write(record):
        return None
    if job.history.has_broken_off and run.attempts:
        from cronward.records.ending_mark import leave_ending

        leave_ending(job.state, run)
    drop_run_files(job.state, job.name, run.id)
    _log(job, run, verdict, output)
    if ending.notice:
        job.log.warning("near_limit", ending.notice)
    told = ""
    if job.settings.has_channels and not run.trial and os.path.exists(job.state.corruption_mark):
        from cronward.jobs.reporting.corruption import tell_of_corruption

        told = tell_of_corruption(job)
    if run.outcome == "success" and not run.trial:
        _write_heartbeat_file(job)
        _report_lost_records(job, told)
    return ending


def _observe_end(db: Connection, job: Job, ending: Ending, events: Sequence[Event], about: Run | None) -> None:
    run = ending.run
    if run.outcome == "success" and not events and not job_rows.has_alert_state(db, job.name):
        return  # The usual run need not load the alert policy.
    from cronward.jobs.reporting.alerts import observe

    for event in events:
        observe(db, job, event, about)
    if run.cause != "paused":  # No reminders while the job is held on purpose.
        observe(db, job, _event(run, ending.reason), run if run.outcome != "skipped" else None, ending.output)


def _took_nearly_too_long(job: Job, run: Run) -> bool:
    is_near = (run.duration or 0.0) >= NEAR_LIMIT * (job.settings.timeout or NEVER)
    return is_near and not (job.settings.has_default_timeout and job.has_tasks)  # That limit is its tasks'.


def has_troubled_task(job: Job) -> bool:
    """Then a dispatcher's heartbeats are withheld: they have no other way to tell of it."""
    if not job.has_tasks:
        return False
    return any(row.alerts.trouble for row in job.history.read(lambda db: job_rows.tasks_of(db, job.name)))


def _clean(job: Job, text: str) -> str:
    return one_line(job.mask(text), _LONGEST_REASON)


def _event(run: Run, reason: str) -> Event:
    if run.outcome == "success":
        return Event("success", reason)
    if run.outcome in ("running", "skipped") or run.cause in ("stopped", "task"):
        return Event("tick")
    return Event(run.outcome, reason, key=run.id)


def _log(job: Job, run: Run, verdict: Verdict, output: Output) -> None:
    log = job.log.but(run_id=run.id)
    took = format_duration(run.duration or 0)
    tries = f", in {run.attempts} attempts" if run.attempts > 1 else ""
    if run.outcome == "success":
        log.info("success", f"Run completed successfully. Took {took}{tries}.")
    elif run.outcome == "skipped":
        log.warning("skipped", f"Skipped: {run.reason}")
    elif run.cause == "task":
        log.warning(run.outcome, run.reason)
    elif run.cause == "stopped":
        log.warning("interrupted", f"Run stopped with cronward stop, after {took}.")
    else:
        code = "" if f"code {run.exit_code}" in run.reason or not run.exit_code else f" Exit code {run.exit_code}."
        details = f"{code} Took {took}{tries}." if run.attempts and run.duration else ""
        message, tail = f"Run failed: {sentence(run.reason)}{details}", last_lines(output.public, 15, 1500)
        in_own_words = (
            f"Run failed: {verdict.reason} See cronward logs {quote(job.name)}." if output.has_captured else None
        )
        log.error(run.outcome, message, tail, for_mail=in_own_words)


def _write_heartbeat_file(job: Job) -> None:
    if (path := job.settings.heartbeat_file) and not has_troubled_task(job):
        try:
            append(path, f"{stamp(time.time())} {job.name} OK\n".encode(), 0o666)
        except OSError as error:
            job.log.lost("heartbeat file", path, error)


def _report_lost_records(job: Job, told: str) -> None:
    """Send a notice of trouble with the history or the log: after a success, nothing else makes anyone look."""
    if job.history.is_in_this_process and not job.state.problem:
        return  # Nothing would remember the notice, so each run would send it. Cron's mail has the error.
    if troubles := [each for each in (*job.history.troubles, *job.log.troubles) if each != told]:
        from cronward.jobs.reporting.alerts import observe_for_all_jobs

        notice = Event("notice", _clean(job, " ".join(troubles)), key="records")
        job.history.write(lambda db: observe_for_all_jobs(db, job, notice))
