"""`cronward logs`."""

import time

from cronward.cli.arguments import Parser
from cronward.cli.terminal import local_time, open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.core.output.excerpt import TAIL
from cronward.core.run import Run
from cronward.core.text import printable
from cronward.host.users import at_terminal
from cronward.jobs.crash_recovery import settle
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.records.live_output import LiveReader, read_live


def parser() -> Parser:
    result = Parser(
        "logs",
        ["cronward logs sync-orders", "cronward logs sync-orders --run 3f2a9c1e", "cronward logs sync-orders --follow"],
        "Secrets are masked. Of a long output, the start and the end are kept.",
    )
    result.add_argument("job", metavar="NAME", help="the job")
    result.add_argument("--run", metavar="ID", help="this run, by the start of its id (default: the latest that ran)")
    result.add_argument("--follow", action="store_true", help="go on showing a run in progress until it ends")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    settle(job, end_orphans=False)
    run = _choose(job, arguments.run)
    if at_terminal():
        warn(f"run {run.short_id}, started {local_time(run.started_at)}: {run.outcome}. {run.reason}")
    if run.outcome == "running" and arguments.follow:
        _follow(job, run)
        return 0
    text = read_live(job.state, job.name, run.id).kept if run.outcome == "running" else ""
    text = text or job.history.read(lambda db: runs.output_of(db, run))
    _show(text)
    if not text:
        warn(f"Run {run.short_id} has printed nothing. {'' if at_terminal() else run.reason}".strip())
    return 0


def _choose(job: Job, prefix: str | None) -> Run:
    if prefix is None:
        if latest := job.history.read(lambda db: runs.latest_that_ran(db, job.name)):
            return latest
        raise CronwardError(f"{job.name} has not run yet.")
    found = job.history.read(lambda db: runs.by_id(db, job.name, printable(prefix).lower()))
    if len(found) != 1:
        count = "More than one" if found else "No"
        raise CronwardError(f"{count} run of {job.name} has an id like {prefix!r}. See: cronward history {job.name}")
    return found[0]


def _follow(job: Job, run: Run) -> None:
    reader, seen, ended = LiveReader(job.state, job.name, run.id), "", False
    while not ended:
        alive, unknown = settle(job, end_orphans=False)
        ended = run.id not in [other.id for other in (*alive, *unknown)]
        _show(news := reader.news())
        seen = (seen + news)[-2 * TAIL :]
        time.sleep(0 if ended else 0.2)
    # A file may have come and gone between two looks.
    kept = job.history.read(lambda db: runs.output_of(db, run))
    shown = set(seen.splitlines())
    unseen = [line for line in kept.splitlines() if line not in shown]
    _show("\n".join(unseen) if len(kept) < TAIL or not seen else "")


def _show(text: str) -> None:
    print(printable(text), end="" if not text or text.endswith("\n") else "\n", flush=True)
