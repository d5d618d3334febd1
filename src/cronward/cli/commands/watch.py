"""`cronward watch`."""

import argparse
import os
import signal
import sys
import time
import traceback
from contextlib import closing, suppress

from cronward.cli.arguments import Parser, checked, place_flags
from cronward.cli.terminal import warn
from cronward.core.errors import CronwardError
from cronward.core.settings import values
from cronward.core.text import one_line
from cronward.host.zones import cached_machine_zone
from cronward.jobs.catalog import Catalog
from cronward.jobs.clock_steps import wait_out_step
from cronward.jobs.dead_cron import evidence_of_all_users
from cronward.jobs.watch import Concern, watch_once
from cronward.jobs.watch_places import LinePlace, watch_places
from cronward.jobs.watch_users import UsersWatched, tell_of_faults, watch_other_users
from cronward.records.state_dir import StateDir


def parser() -> Parser:
    result = Parser(
        "watch",
        ["cronward watch", "sudo cronward watch --all-users", "cronward watch --every 1m"],
        "Alerts go through each job's own channels. Prints a line, and exits 1, for whatever needs attention.\n"
        "Start it from something other than cron, so that it also catches a dead cron daemon.",
    )
    result.add_argument(
        "--every", metavar="D", type=checked(values.duration(0.1)), help="go on, with a pass this often"
    )
    result.add_argument("--all-users", action="store_true", help="as root, watch every user's jobs, each as that user")
    result.add_argument(
        "--unattended", action="store_true", help="for a timer: exit 0 if the pass has worked, whatever it found"
    )
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    # As a container's first process, this would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return _watch(arguments)
    except (CronwardError, OSError):
        raise
    except Exception:
        traceback.print_exc()  # Python's own exit code would be 1, which here means that the pass has worked.
        return os.EX_SOFTWARE


def _watch(arguments: argparse.Namespace) -> int:
    shown: set[Concern] = set()
    while True:
        started = time.monotonic()
        concerns, is_complete = _one_pass(arguments)
        for concern in concerns:
            if concern.subject not in shown:
                print(one_line(str(concern), 2000), flush=True)
        if not arguments.every:
            return int(not is_complete if arguments.unattended else bool(concerns))
        shown = {concern.subject for concern in concerns}
        cached_machine_zone.cache_clear()
        time.sleep(max(started + arguments.every - time.monotonic(), 0))


def _one_pass(arguments: argparse.Namespace) -> tuple[list[Concern], bool]:
    """What needs attention, and whether every user could be watched."""
    evidence, others = [], UsersWatched([], {}, is_complete=True)
    if arguments.every or arguments.unattended:  # Nobody is waiting for this pass's answer.
        with suppress(CronwardError, OSError), closing(Catalog(place_flags(arguments), lambda _: None)) as catalog:
            wait_out_step(StateDir(catalog.defaults.state_dir))
    places: dict[int, list[LinePlace]] = {}
    if arguments.all_users:
        from cronward.crontab.machine.config_access import installed_jobs, needs_copy, places_by_user

        lines = installed_jobs()
        places = places_by_user(lines)
        evidence = evidence_of_all_users(place_flags(arguments))
        others = watch_other_users(warn, evidence, {job.user for job in lines if needs_copy(job)}, places)
    concerns = others.concerns
    try:
        with closing(Catalog(place_flags(arguments), warn)) as catalog:
            if arguments.all_users:
                tell_of_faults(catalog, others.faults)
            concerns += watch_once(catalog, evidence)
            concerns += watch_places(places.get(0, ()), catalog, warn, evidence)
    except (CronwardError, OSError) as error:
        if not arguments.every:
            raise
        concerns.append(Concern(str(error)))
    return concerns, others.is_complete
