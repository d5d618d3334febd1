"""`cronward pause`."""

from cronward.cli.arguments import Parser, checked
from cronward.cli.terminal import local_time, open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.core.settings import values
from cronward.core.times import NEVER
from cronward.jobs.open_runs import find_open_runs
from cronward.jobs.pause import pause_job
from cronward.jobs.reporting.pings import tell_monitor


def parser() -> Parser:
    result = Parser(
        "pause",
        ["cronward pause sync-orders --for 2h", "cronward pause sync-orders"],
        "A run in progress goes on. A pause with no end is recalled through the job's channels every week.",
    )
    result.add_argument(
        "--for",
        dest="length",
        metavar="D",
        type=checked(values.duration(0.01)),
        help="resume by itself after this long",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    catalog = open_catalog(arguments)
    job = catalog.job(arguments.job)
    if job.name not in catalog.names:
        # A job can be held before its first run, but a mistyped name must not leave the real one running.
        if hint := catalog.hint(job.name):
            raise CronwardError(f"There is no job {job.name!r}.{hint}")
        warn(f"No job {job.name!r} has run yet.")
    pause = pause_job(job, arguments.length)
    end = "" if pause.until == NEVER else f" until {local_time(pause.until)}"
    print(f"Paused {job.name}{end}. To let it run again: cronward resume {job.name}")
    if find_open_runs(job).alive:
        print(f"Its current run goes on. To end that: cronward stop {job.name}")
    if job.settings.shared_key:
        print("Other hosts that share its lock still run it.")
    if not tell_monitor(job, "pause", pause.until):
        warn("The monitor could not be told. Each skipped run tries again.")
    return 0
