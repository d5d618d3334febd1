"""`cronward watch`."""

import argparse
import signal
import sys
import time
from contextlib import closing

from cronward.cli.arguments import Parser, checked, place_flags
from cronward.cli.terminal import warn
from cronward.core.errors import CronwardError
from cronward.core.settings import values
from cronward.core.text import one_line
from cronward.host.zones import cached_machine_zone
from cronward.jobs.catalog import Catalog
from cronward.jobs.dead_cron import evidence_of_all_users
from cronward.jobs.watch import Concern, watch_once, watch_other_users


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
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    # As a container's first process, this would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    shown: set[Concern] = set()
    while True:
        started = time.monotonic()
        concerns = _one_pass(arguments)
        for concern in concerns:
            if concern.subject not in shown:
                print(one_line(str(concern), 2000), flush=True)
        if not arguments.every:
            return int(bool(concerns))
        shown = {concern.subject for concern in concerns}
        cached_machine_zone.cache_clear()
        time.sleep(max(started + arguments.every - time.monotonic(), 0))


def _one_pass(arguments: argparse.Namespace) -> list[Concern]:
    evidence = evidence_of_all_users(place_flags(arguments)) if arguments.all_users else []
    concerns = list(watch_other_users(warn, evidence)) if arguments.all_users else []
    try:
        with closing(Catalog(place_flags(arguments), warn)) as catalog:
            concerns += watch_once(catalog, evidence)
    except (CronwardError, OSError) as error:
        if not arguments.every:
            raise
        concerns.append(Concern(str(error)))
    return concerns
