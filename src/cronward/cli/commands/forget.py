"""`cronward forget`."""

import shutil
import time

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog
from cronward.core.errors import CronwardError
from cronward.jobs.crash_recovery import settle
from cronward.locks.file import FileLock
from cronward.records import job_rows


def parser() -> Parser:
    result = Parser(
        "forget",
        ["cronward forget old-export"],
        "Its history, pause and waiting alerts are deleted, and it is no longer expected.\n"
        "Remove its crontab line first: the next run brings it back.",
    )
    result.add_argument("job", metavar="NAME", help="the job")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    job.state.prepare(job.name)
    lock = FileLock(job.state.lock(job.name), 0o600)
    if settle(job, end_orphans=False)[0] or not lock.take():
        raise CronwardError(f"{job.name} is running. Wait for it, or end it first: cronward stop {job.name}")
    job.history.write(lambda db: job_rows.forget(db, job.name, time.time()))
    if job.history.troubles:
        raise CronwardError(f"{job.name} was not forgotten. Try again when the history can be written.")
    shutil.rmtree(job.state.job_dir(job.name))
    print(f"Forgot {job.name}.")
    if job.settings.monitor:
        print("Its check is still at the monitor. Delete it there, or it may be reported as missed.")
    return 0
