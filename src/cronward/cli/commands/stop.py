"""`cronward stop`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog, warn
from cronward.jobs.crash_recovery import crash_reason
from cronward.jobs.stop import more_about, stop_job


def parser() -> Parser:
    result = Parser(
        "stop",
        ["cronward stop sync-orders"],
        "Sends SIGTERM to all of the run's processes, and SIGKILL after --kill-after, and waits until they are gone.\n"
        "The run is recorded as interrupted, and raises no alert. Exits 1 if the job was not running.",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    found = stop_job(job)
    for run, evidence in found.crashed:
        print(crash_reason(run, evidence))
    for run in found.alive:
        print(f"Stopped run {run.short_id} of {job.name}. {more_about(job, run)}".rstrip())
    if not (found.alive or found.crashed):
        warn(f"{job.name} is not running.")
        return 1
    return 0
