"""`cronward cron`."""

import argparse
import os
import time

from cronward.cli.arguments import Parser, checked
from cronward.core.errors import CronwardError
from cronward.core.settings import values
from cronward.core.text import printable
from cronward.core.times import MINUTE, stamp
from cronward.scheduler.health import ask_health

_STOP_TIMEOUT = 6.0  # Docker kills after ten seconds. The rest is for jobs to end, and for their alerts.


def parser() -> Parser:
    result = Parser(
        "cron",
        [
            "cronward cron /etc/crontab.app",
            "cronward cron --config /app/cronward.toml --stop-timeout 50s",
            "cronward cron /etc/crontab.app --check",
            "cronward cron --health",
        ],
        "It stays in the foreground, and runs the file's lines as adopt would wrap them, and each job of the config\n"
        "that has a command and a schedule. It includes watch, and rereads a file that changes.",
    )
    result.add_argument("file", metavar="FILE", nargs="?", help="a crontab; without one, only the config's jobs run")
    result.add_argument("--system", action="store_true", help="the file has a user column, as /etc/crontab does")
    result.add_argument(
        "--stop-timeout",
        metavar="D",
        type=checked(values.duration()),
        default=_STOP_TIMEOUT,
        help=f"after SIGTERM, let running jobs finish for this long, then end them (default: {_STOP_TIMEOUT:.0f}s)",
    )
    result.add_argument(
        "--watch-every",
        metavar="D",
        type=checked(values.duration(0.1)),
        default=MINUTE,
        help="make a pass of watch this often (default: 1m)",
    )
    result.add_argument("--check", action="store_true", help="only read the files, and list the jobs")
    result.add_argument("--health", action="store_true", help="exit 0 if it is running and answers, or else 1")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    # `read` refuses a faulty config, which must not fail the health check.
    arguments = parser().parse_args(argv) if "--health" in argv else parser().read(argv)
    named = {"CRONWARD_STATE_DIR": arguments.state_dir, "CRONWARD_CONFIG": arguments.config}
    named = {variable: path or os.environ.get(variable, "").strip() for variable, path in named.items()}
    places = {variable: os.path.abspath(path) for variable, path in named.items() if path}
    os.environ.update(places)
    if arguments.health:
        health = ask_health()
        print(printable(health.text))
        return 0 if health.is_well else 1
    if arguments.check:
        _list_jobs(arguments)
        return 0

    from cronward.runner.process.relay import reserve_standard_streams
    from cronward.runner.process.signals import Signals
    from cronward.scheduler.loop import CronOptions, run_scheduler

    reserve_standard_streams()
    with Signals() as signals:
        options = CronOptions(arguments.file, arguments.system, places, arguments.stop_timeout, arguments.watch_every)
        run_scheduler(options, signals)
        os._exit(0)  # With the signals still caught, so that a repeated SIGTERM cannot change the exit code.


def _list_jobs(arguments: argparse.Namespace) -> None:
    from cronward.cli.terminal import warn
    from cronward.host.zones import load_timetable
    from cronward.scheduler.reading import read_roster
    from cronward.scheduler.rereading import own_program

    roster, fault, _ = read_roster(arguments.file, arguments.system, own_program(), record=False)
    if not roster:
        raise CronwardError(fault)
    for warning in roster.warnings:
        warn(warning)
    for entry in roster.entries:
        timetable = load_timetable(entry.schedule, entry.zone)
        slot = timetable.next_slot(time.time())
        when = f" in {timetable.zone_name}, next at {stamp(slot)} UTC" if slot else ""
        print(printable(f"{entry.name}: {entry.schedule}{when}"))
