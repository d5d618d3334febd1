"""`cronward stop`."""

import signal
import time

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.core.times import format_duration
from cronward.host.processes import Process, uptime
from cronward.jobs.crash_recovery import settle
from cronward.runner.process.signals import STOP_REQUEST

_PATIENCE = 30.0  # beyond --kill-after


def parser() -> Parser:
    result = Parser(
        "stop",
        ["cronward stop sync-orders"],
        "Sends SIGTERM to all of the run's processes, and SIGKILL after --kill-after, and waits until they are gone.\n"
        "The run is recorded as interrupted, and raises no alert. Exits 1 if the job was not running.",
    )
    result.add_argument("job", metavar="NAME", help="the job")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    alive, unknown = settle(job, end_orphans=True)
    for ending in job.crashes:
        print(ending.run.reason)
    if not alive and unknown:
        raise CronwardError(f"{job.name} was started on {unknown[0].host}, or in another container. Stop it there.")
    if not alive and not job.crashes:
        warn(f"{job.name} is not running.")
        return 1
    for run in alive:
        if guard := Process.named(run.guard):
            guard.send(signal.SIGCONT)
        if supervisor := Process.named(run.supervisor):
            supervisor.send(STOP_REQUEST)

    patience = job.settings.kill_after + _PATIENCE
    give_up_at, asked = uptime() + patience, {run.id for run in alive}
    while any(run.id in asked for run in settle(job, end_orphans=True)[0]):
        if uptime() > give_up_at:
            raise CronwardError(f"{job.name} is still running after {format_duration(patience)}. See its log.")
        time.sleep(0.05)
    for run in alive:
        print(f"Stopped run {run.short_id} of {job.name}.")
    return 0
