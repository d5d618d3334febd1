"""Puts jobs on record before their first run, so that `watch` misses one that never runs; and takes them off again."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir
from functools import partial
from sqlite3 import Connection

from cronward.core.errors import CronwardError
from cronward.core.output.masking import Masker
from cronward.core.settings.remembered import Remembered
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.crontab.machine.environment import account
from cronward.crontab.rewrite.saving import CrontabChange
from cronward.crontab.syntax.parser import parse_crontab
from cronward.host.config_files import Sources
from cronward.jobs.job import Job
from cronward.jobs.other_users import as_user
from cronward.jobs.reporting.pings import tell_monitor
from cronward.jobs.retiring import retire
from cronward.records import job_rows
from cronward.records.history import History
from cronward.records.log import Log
from cronward.records.state_dir import StateDir, leave_forwarding

Edit = Callable[[Sequence[tuple[Job, Remembered]]], list[str]]  # Returns what went wrong.


def expect_jobs(jobs: Iterable[WrappedJob]) -> list[str]:
    """Returns what went wrong."""
    return list(_for_each_user(jobs, _expect))


def retire_jobs(jobs: Iterable[WrappedJob]) -> list[str]:
    """Their runs stay on record. Returns what went wrong."""
    return list(_for_each_user(jobs, lambda own: retire(job for job, _ in own)))


def follow_change(change: CrontabChange, *, expects_new: bool) -> list[str]:
    """Expect the jobs that a write has wrapped, and no longer those that it unwrapped. Returns the troubles."""
    source = change.source
    old = wrapped_jobs(parse_crontab(change.old, change.dialect, system=source.system), source.user)
    new = wrapped_jobs(change.crontab, source.user)
    before, after = ({(job.user, job.name) for job in jobs} for jobs in (old, new))
    troubles = expect_jobs(job for job in new if expects_new and (job.user, job.name) not in before)
    return troubles + retire_jobs(job for job in old if (job.user, job.name) not in after)


def _expect(jobs: Sequence[tuple[Job, Remembered]]) -> list[str]:
    was_retired = [job for job, settings in jobs if job.history.write(partial(_remember, job.name, settings))]
    # Their checks were retired too. If the monitor does not answer, each job's first run resumes its own.
    for job in was_retired:
        if not tell_monitor(job, "resume"):
            break
    return []


def _remember(name: str, settings: Remembered, db: Connection) -> bool:
    """True if the job had been retired."""
    row = job_rows.find(db, name)
    if not row or row.forgotten or row.settings_checksum != settings.checksum:
        # The old settings may hold channels that the user may no longer read, so no trace of them stays.
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA journal_size_limit = 0")
        job_rows.remember(db, name, settings, time.time())
    return bool(row and row.forgotten)


def _for_each_user(jobs: Iterable[WrappedJob], edit: Edit) -> Iterator[str]:
    by_user = defaultdict(list)
    for job in jobs:
        if job.name and job.certain and job.directory() and (found := account(job.user)):
            by_user[found].append(job)
    for user, own in by_user.items():
        try:
            work = partial(_edit_records, own, edit)
            troubles = work() if user.pw_uid == os.geteuid() else as_user(user.pw_uid, work)
        except (CronwardError, OSError) as error:
            troubles = [str(error)]
        yield from (f"The records of {user.pw_name}: {trouble}" for trouble in dict.fromkeys(troubles))


def _edit_records(jobs: Sequence[WrappedJob], edit: Edit, _ask: object = None) -> list[str]:
    """As the jobs' user, with the settings that their runs will have."""
    troubles: list[str] = []
    histories: dict[str, History] = {}
    found = []
    for job in jobs:
        name, start = job.name or "", job.directory() or "/"
        with chdir(start if os.access(start, os.X_OK) else "/"):
            sources = Sources(job.flags, job.environment)
        settings, problems = sources.resolve(name)
        if problems:
            continue  # Its first run reports them.
        state = StateDir(settings.state_dir and os.path.join(start, settings.state_dir))
        state.prepare(name)
        if not any("state_dir" in layer.given for layer in sources.above):
            leave_forwarding(name, settings.state_dir)
        if state.path not in histories:
            histories[state.path] = History(state, troubles.append)
        log = Log(settings, state, Masker({}, urls=settings.urls))
        found.append((Job(settings, state, log, histories[state.path]), Remembered.of(settings, sources.above, start)))
    try:
        return edit(found) + troubles
    finally:
        for history in histories.values():
            history.close()
