"""`cronward when`: when cron really fires an expression."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

from cronward.cli.arguments import Parser, checked, print_json
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import Schedule, cron_objection, parse_any
from cronward.core.schedule.clock_changes import wall_datetime
from cronward.core.schedule.english import explain
from cronward.core.schedule.firings import Firing
from cronward.core.schedule.listing import MOST_FIRINGS, list_firings, notes, read_period, why_none
from cronward.core.schedule.on_calendar import Calendar
from cronward.core.text import printable
from cronward.core.times import iso
from cronward.host.zones import load_zone, machine_zone

DEFAULT_COUNT = 5


def parser() -> Parser:
    parser = Parser(
        "when",
        [
            "cronward when '30 2 * * *'",
            "cronward when '0 9 * * mon-fri' --cron-tz America/New_York",
            "cronward when @hourly --from 2027-03-28 --until 2027-03-28 --json",
            "cronward when --only-when-due '0 18 * * 5L'",
        ],
        "It predicts Debian's cron, also on the nights when the clocks change.\n"
        "TIME is 2027-03-28 or '2027-03-28 02:30' in the expression's zone, or has its own: 2027-03-28T01:30:00Z.",
    )
    parser.add_argument(
        "expression", metavar="EXPRESSION", nargs="+", type=str, help="five fields in quotes, or a macro"
    )
    parser.add_argument("--cron-tz", metavar="ZONE", help="the zone to read it in (default: this machine's cron's)")
    parser.add_argument("--from", dest="start", metavar="TIME", default="now", help="list from this time on, inclusive")
    parser.add_argument("--until", metavar="TIME", help="list up to this time or through this date, inclusive")
    parser.add_argument(
        "--count",
        metavar="N",
        type=checked(_parse_count),
        help=f"list at most this many (default: {DEFAULT_COUNT}, or all with --until)",
    )
    parser.add_argument(
        "--only-when-due",
        action="store_true",
        help="also read what that option and the monitor read, and cron does not: L, 5L, 1#2, 5/15 and OnCalendar",
    )
    parser.add_argument("--json", action="store_true", help="print the firings as a JSON array")
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    schedule = _read_expression(arguments.expression)
    if not arguments.only_when_due and (objection := cron_objection(schedule.text)):
        raise CronwardError(
            f"{objection} Or let cronward keep the time: the monitor and run --only-when-due read this schedule. "
            "To list its times, add --only-when-due here."
        )
    if arguments.cron_tz is None:
        name, zone, source = machine_zone()
    else:
        name, zone, source = arguments.cron_tz, load_zone(arguments.cron_tz), "--cron-tz"
    start, end = read_period(arguments.start, arguments.until, zone, time.time())
    listed = list_firings(schedule, zone, start, end, arguments.count or (None if arguments.until else DEFAULT_COUNT))
    if arguments.json:
        print_json([_as_json(firing, zone) for firing in listed])
        return 0

    print(f"{schedule.text}: {explain(schedule)}.")
    if isinstance(schedule, Schedule) and schedule.at_reboot:
        print("It has no times to list. Restarting cron does not fire it again.")
        return 0
    print(printable(f"Read in {name}, from {source}."), end="\n\n")
    if listed:
        print(*_table(listed, name, zone), sep="\n")
    else:
        print(why_none(schedule, zone, start, end))
    for note in notes(schedule, zone, start, listed[-1].at if listed else start):
        print(f"\nNote: {note}")
    return 0


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MOST_FIRINGS):
        raise CronwardError(f"{text[:40]!r} is not a count. Write a whole number from 1 to {MOST_FIRINGS}.")
    return int(text)


def _read_expression(words: Sequence[str]) -> Schedule | Calendar:
    try:
        return parse_any(" ".join(words))
    except CronwardError as error:
        if len(words) == 1:
            raise
        raise CronwardError(
            f"Put the expression in quotes, as in '0 9 * * *', or the shell turns each * into file names. {error}"
        ) from None


def _as_json(firing: Firing, zone: tzinfo) -> dict[str, Any]:
    return {
        "utc": iso(firing.at),
        "local": datetime.fromtimestamp(firing.at, zone).isoformat(),
        "clock_change": firing.effect,
    }


def _table(listed: Sequence[Firing], name: str, zone: tzinfo) -> list[str]:
    """A column for UTC, the expression's zone and the reader's; but none that repeats the times of another."""
    clocks: list[tuple[str, Callable[[int], datetime]]] = [
        ("UTC", lambda at: datetime.fromtimestamp(at, UTC)),
        (printable(name), lambda at: datetime.fromtimestamp(at, zone)),
        ("Your time", lambda at: datetime.fromtimestamp(at, UTC).astimezone()),
    ]
    columns: list[list[str]] = []
    shown = []
    time_form = "%H:%M:%S" if any(firing.at % 60 for firing in listed) else "%H:%M"
    for title, clock in clocks:
        moments = [clock(firing.at) for firing in listed]
        offsets = [moment.utcoffset() for moment in moments]
        if offsets not in shown:
            shown.append(offsets)
            form = f"%a %Y-%m-%d {time_form}{' %Z' if columns else ''}"
            columns.append(_pad([title, *(moment.strftime(form) for moment in moments)]))
    columns.append(["", *map(_remark, listed)])
    return ["   ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _pad(cells: list[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.ljust(width) for cell in cells]


def _remark(firing: Firing) -> str:
    return f"moved from {wall_datetime(firing.wall):%H:%M}" if firing.effect == "moved" else firing.effect or ""
