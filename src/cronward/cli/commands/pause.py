"""`cronward pause`."""

import argparse
from collections.abc import Callable

from cronward.cli.arguments import Parser, checked
from cronward.cli.terminal import local_time, open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.core.health import Pause
from cronward.core.settings import values
from cronward.core.text import plural
from cronward.core.times import NEVER, format_duration
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.jobs.pause import pause_job
from cronward.jobs.pause_all import Hold, JobOfUser, is_running, list_jobs, wait_until_idle
from cronward.jobs.reporting.pings import tell_monitor


def parser() -> Parser:
    result = Parser(
        "pause",
        ["cronward pause sync-orders --for 2h", "cronward pause sync-orders", "sudo cronward pause --all --wait"],
        "A run in progress goes on. A pause with no end is recalled through the job's channels every week.\n"
        "With --wait, exits 1 if a job is still running after --timeout. The pause then stays.",
    )
    duration = checked(values.duration(0.01))
    result.add_argument("job", nargs="?", metavar="NAME", help="the job")
    result.add_argument("--all", action="store_true", help="hold every job, even a new one; as root, every user's")
    result.add_argument("--for", dest="length", metavar="D", type=duration, help="resume by itself after this long")
    result.add_argument("--wait", action="store_true", help="return only when the runs in progress have ended")
    result.add_argument("--timeout", metavar="D", type=duration, help="wait this long at most; implies --wait")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    reader = parser()
    arguments = reader.read(argv)
    if (arguments.job is None) != arguments.all:
        reader.error("give either a job's NAME or --all")
    arguments.wait = arguments.wait or bool(arguments.timeout)
    catalog = open_catalog(arguments)
    return _pause_all(catalog, arguments) if arguments.all else _pause_one(catalog, arguments)


def _pause_one(catalog: Catalog, arguments: argparse.Namespace) -> int:
    job = catalog.job(arguments.job)
    if job.is_task:
        raise CronwardError(
            f"{job.name} is a task. Its dispatcher starts it, so cronward cannot hold it back alone."
            f" To pause all of the tasks: cronward pause {job.name.partition('/')[0]}"
        )
    if job.name not in catalog.names:
        # A job can be held before its first run, but a mistyped name must not leave the real one running.
        if hint := catalog.hint(job.name):
            raise CronwardError(f"There is no job {job.name!r}.{hint}")
        warn(f"No job {job.name!r} has run yet.")
    pause = pause_job(job, arguments.length)
    print(f"Paused {job.name}{_end_of(pause)}. To let it run again: cronward resume {job.name}")
    if not arguments.wait and is_running(job):
        print(f"Its current run goes on. To end that: cronward stop {job.name}")
    if job.settings.shared_key:
        print("Other hosts that share its lock still run it.")
    if not tell_monitor(job, "pause", pause.until):
        warn("The monitor could not be told. Each skipped run tries again.")
    if not arguments.wait:
        return 0
    return _wait(lambda: [JobOfUser(job.name, user_name())] if is_running(job) else [], arguments.timeout)


def _pause_all(catalog: Catalog, arguments: argparse.Namespace) -> int:
    hold = Hold(catalog, warn)
    pause = hold.begin(arguments.length)
    own = f"with its records in {catalog.defaults.state_dir}" if catalog.defaults.state_dir else f"of {user_name()}"
    whose = "on this machine" if hold.is_of_machine else own
    print(f"Paused every job {whose}{_end_of(pause)}. To let them run again: cronward resume --all")
    if untold := hold.tell_monitors():
        warn(f"The monitor could not be told of {plural(len(untold), 'job')}. Each skipped run tries again.")
    if arguments.wait:
        return _wait(hold.running, arguments.timeout)
    if running := hold.running():
        print(f"Still running: {list_jobs(running)}. To wait for that: cronward pause --all --wait")
    return 0


def _wait(running: Callable[[], list[JobOfUser]], timeout: float | None) -> int:
    if found := running():
        print(f"Waiting for {list_jobs(found)}. To end a run, such as a worker's: cronward stop NAME", flush=True)
        found = wait_until_idle(running, timeout or NEVER)
    if found:
        warn(f"Still running after {format_duration(timeout or 0)}: {list_jobs(found)}. The pause stays.")
        return 1
    print("No run is in progress.")
    return 0


def _end_of(pause: Pause) -> str:
    return "" if pause.until == NEVER else f" until {local_time(pause.until)}"
