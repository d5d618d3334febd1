"""`cronward resume`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog, warn
from cronward.jobs.pause import resume_job
from cronward.jobs.reporting.pings import tell_monitor


def parser() -> Parser:
    result = Parser("resume", ["cronward resume sync-orders"], "It runs again when cron next calls it.")
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    if not resume_job(job):
        print(f"{job.name} is not paused.")
        return 0
    print(f"Resumed {job.name}.")
    if not tell_monitor(job, "resume"):
        warn("The monitor could not be told. The job's next run will do that.")
    return 0
