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
from cronward.jobs.catalog import Catalog
from cronward.jobs.job import cached_machine_zone
from cronward.jobs.other_users import for_other_users
from cronward.jobs.watch import watch_once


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
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # A container's first process has no default.
    shown: set[str] = set()
    while True:
        started = time.monotonic()
        lines = _one_pass(arguments)
        for line in lines:
            if _subject(line) not in shown:
                print(one_line(line, 2000), flush=True)
        if not arguments.every:
            return int(bool(lines))
        shown = set(map(_subject, lines))
        cached_machine_zone.cache_clear()
        time.sleep(max(started + arguments.every - time.monotonic(), 0))


def _one_pass(arguments: argparse.Namespace) -> list[str]:
    lines: list[str] = []
    if arguments.all_users:
        for user, answer in for_other_users(lambda theirs: list(watch_once(theirs)), warn):
            lines += [f"{user}/{line}" for line in (["*: could not be watched."] if answer is None else answer)]
    try:
        with closing(Catalog(place_flags(arguments), warn)) as catalog:
            lines += watch_once(catalog)
    except (CronwardError, OSError) as error:
        if not arguments.every:
            raise
        lines.append(str(error))
    return lines


def _subject(line: str) -> str:
    """The job and its state, without the details that change from one pass to the next."""
    return ": ".join(line.split(": ")[:2])
