"""The reasons for which a run is skipped.

Before skipping, each checks whether the lock's holder hangs; otherwise a hung run would never alert.
"""

import time
from collections.abc import Sequence

from cronward.core.health import hang
from cronward.core.run import Cause, Event, Run, Verdict
from cronward.host.processes import is_this_boot, now_for, uptime
from cronward.jobs.job import Job
from cronward.locks.file import FileLock
from cronward.records import runs
from cronward.records.marks import read_pause

_HELD = "previous run still holds the lock."


class NotRun(Exception):
    """The job's command is not started. `events` are for the alert policy, and concern the run `about`."""

    def __init__(self, run: Run, verdict: Verdict, events: Sequence[Event] = (), about: Run | None = None) -> None:
        self.run = run
        self.verdict = verdict
        self.events = events
        self.about = about
        self.slot_is_used = False  # by another host


def check_pause(job: Job, run: Run) -> None:
    if job.settings.force or job.settings.trial:
        return
    pause = read_pause(job.state, job.name)
    if pause and run.started_at < pause.until:
        reason = f"the job is {pause}. To let it run: {pause.remedy(job.name)}"
        raise NotRun(run, skip(job, "paused", reason), pause.events(job.name, run.started_at))


def behind_run(job: Job, run: Run, holder: Run) -> NotRun:
    now = now_for(holder)
    reason = f"{_HELD} That is {holder.describe(now)}."
    events = [event] if (event := hang(holder, now)) else []
    if event and holder.reason and not (job.settings.has_channels or job.settings.monitor):
        # A timeout has left a remote client running. Cron mails that run's own error only when it ends.
        job.log.error("overdue", event.reason)
    if holder.command_checksum != run.command_checksum and not (holder.trial or run.trial):
        commands = f": [{run.command[:200]}] was skipped, because [{holder.command[:200]}] is running"
        job.log.error("name_clash", _clash(job, commands))
        events.append(Event("notice", _clash(job, "" if job.settings.no_alert_output else commands), key="name clash"))
    return NotRun(run, skip(job, "held", reason), events, holder)


def behind_foreign_holder(job: Job, run: Run, lock: FileLock | str) -> NotRun:
    """`lock` is a file, or the explanation from a shared store. Only our own skips show how long it is held."""
    reason = lock if isinstance(lock, str) else f"{_HELD} {lock.path} is held by {lock.describe_holder()}."
    verdict = skip(job, "foreign", reason)
    previous = job.history.read(lambda db: runs.newest(db, job.name, 1))
    if previous and previous[0].cause == "foreign" and not _was_free_since(job, lock, previous[0]):
        run = _waiting_as_long_as(previous[0], run)
    event = hang(run.ended(verdict, run.started_at, 0), run.started_at)
    return NotRun(run, verdict, [event] if event else [])


def _was_free_since(job: Job, lock: FileLock | str, skip: Run) -> bool:
    """The holder may be a run that is not on record yet, as while it waits for a store. Runs stamp the job's lock."""
    if not (isinstance(lock, FileLock) and lock.is_on(job.state.lock(job.name))):
        return False
    return skip.started_at < lock.stamped_at() <= time.time()


def _waiting_as_long_as(previous: Run, run: Run) -> Run:
    waited = max(now_for(previous) - previous.waiting_since, 0.0)
    since = previous.waiting_uptime if is_this_boot(previous) else None
    return run._replace(waiting_since=run.started_at - waited, waiting_uptime=since or uptime() - waited)


def _clash(job: Job, commands: str) -> str:
    return f"Two commands share the name {job.name}{commands}. If they are different jobs, give one another name."


def skip(job: Job, cause: Cause, reason: str) -> Verdict:
    return Verdict("skipped", job.settings.exit_code_of_skip, reason, cause=cause)
