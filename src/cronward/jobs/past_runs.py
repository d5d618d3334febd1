"""A job's runs and what they printed, for `history` and `logs`."""

import time
from collections.abc import Iterator

from cronward.core.errors import CronwardError
from cronward.core.output.excerpt import TAIL
from cronward.core.run import Run
from cronward.core.text import printable
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.records.live_output import LiveReader, read_live


def list_runs(job: Job, limit: int | None, since: float = 0.0) -> list[Run]:
    """Newest first."""
    return job.history.read(lambda db: runs.started_since(db, job.name, since, limit or -1))


def find_run(job: Job, prefix: str | None) -> Run:
    """By the start of its id, or else the latest that was not skipped."""
    if prefix is None:
        if latest := job.history.read(lambda db: runs.latest_that_ran(db, job.name)):
            return latest
        raise CronwardError(f"{job.name} has not run yet.")
    found = job.history.read(lambda db: runs.by_id(db, job.name, printable(prefix).lower()))
    if len(found) != 1:
        count = "More than one" if found else "No"
        raise CronwardError(f"{count} run of {job.name} has an id like {prefix!r}. See: cronward history {job.name}")
    return found[0]


def output_of(job: Job, run: Run) -> str:
    so_far = read_live(job.state, job.name, run.id).kept if run.outcome == "running" else ""
    return so_far or job.history.read(lambda db: runs.output_of(db, run))


def follow_output(job: Job, run: Run) -> Iterator[str]:
    """What a run prints, piece by piece, until it ends."""
    reader, seen, ended = LiveReader(job.state, job.name, run.id), "", False
    while not ended:
        found = record_crashes(job)
        ended = run.id not in [other.id for other in (*found.alive, *found.out_of_sight)]
        yield (news := reader.news())
        seen = (seen + news)[-2 * TAIL :]
        time.sleep(0 if ended else 0.2)
    # A file of live output may have come and gone between two looks. The history has what it held.
    kept = job.history.read(lambda db: runs.output_of(db, run))
    shown = set(seen.splitlines())
    if len(kept) < TAIL or not seen:
        yield "\n".join(line for line in kept.splitlines() if line not in shown)
