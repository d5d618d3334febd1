"""`cronward when`: when cron really fires an expression."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import islice, takewhile
from typing import Any

from cronward.cli.arguments import Parser, checked, print_json
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import LAST_TIME, Schedule, parse_expression
from cronward.core.schedule.clock_changes import wall_datetime
from cronward.core.schedule.english import explain
from cronward.core.schedule.firings import Firing, clock_effects, firings
from cronward.core.schedule.moments import parse_moment
from cronward.core.schedule.surprises import surprises
from cronward.core.text import printable
from cronward.core.times import DAY, iso
from cronward.host.zones import load_zone, machine_zone

DEFAULT_COUNT = 5
MOST_FIRINGS = 200_000
_YEAR = 366 * DAY


def parser() -> Parser:
    parser = Parser(
        "when",
        [
            "cronward when '30 2 * * *'",
            "cronward when '0 9 * * mon-fri' --cron-tz America/New_York",
            "cronward when @hourly --from 2027-03-28 --until 2027-03-28 --json",
        ],
        "It predicts Debian's cron, also on the nights when the clocks change.\n"
        "TIME is 2027-03-28 or '2027-03-28 02:30' in the expression's zone, or has its own: 2027-03-28T01:30:00Z.",
    )
    parser.add_argument("expression", metavar="EXPRESSION", nargs="+", help="five fields in quotes, or a macro")
    parser.add_argument("--cron-tz", metavar="ZONE", help="the zone to read it in (default: this machine's cron's)")
    parser.add_argument("--from", dest="start", metavar="TIME", default="now", help="list from this time on, inclusive")
    parser.add_argument("--until", metavar="TIME", help="list up to this time or through this date, inclusive")
    parser.add_argument(
        "--count",
        metavar="N",
        type=checked(_parse_count),
        help=f"list at most this many (default: {DEFAULT_COUNT}, or all with --until)",
    )
    parser.add_argument("--json", action="store_true", help="print the firings as a JSON array")
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    schedule = _read_expression(arguments.expression)
    if arguments.cron_tz is None:
        name, zone, source = machine_zone()
    else:
        name, zone, source = arguments.cron_tz, load_zone(arguments.cron_tz), "--cron-tz"
    start, end = _read_period(arguments.start, arguments.until, zone)
    listed = _list_firings(schedule, zone, start, end, arguments.count or (None if arguments.until else DEFAULT_COUNT))
    if arguments.json:
        print_json([_as_json(firing, zone) for firing in listed])
        return 0

    print(f"{schedule.text}: {explain(schedule)}.")
    if schedule.at_reboot:
        print("It has no times to list. Restarting cron does not fire it again.")
        return 0
    print(printable(f"Read in {name}, from {source}."), end="\n\n")
    if listed:
        print(*_table(listed, name, zone), sep="\n")
    else:
        print(_why_none(schedule, zone, start, end))
    for note in _notes(schedule, zone, start, listed[-1].at if listed else start):
        print(f"\nNote: {note}")
    return 0


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MOST_FIRINGS):
        raise CronwardError(f"{text[:40]!r} is not a count. Write a whole number from 1 to {MOST_FIRINGS}.")
    return int(text)


def _read_expression(words: Sequence[str]) -> Schedule:
    try:
        return parse_expression(" ".join(words))
    except CronwardError as error:
        if len(words) == 1:
            raise
        raise CronwardError(
            f"Put the expression in quotes, as in '0 9 * * *', or the shell turns each * into file names. {error}"
        ) from None


def _read_period(start_text: str, end_text: str | None, zone: tzinfo) -> tuple[float, float]:
    now = time.time()
    start = parse_moment(start_text, zone, now)
    end = LAST_TIME if end_text is None else parse_moment(end_text, zone, now, end=True)
    if end < start:
        raise CronwardError(
            f"--until {iso(end)} is before the start of the list, {iso(start)}. Give an earlier --from."
        )
    return start, end


def _list_firings(schedule: Schedule, zone: tzinfo, start: float, end: float, count: int | None) -> list[Firing]:
    too_many = CronwardError(
        f"That period has more than {MOST_FIRINGS:,} firings. Give an earlier --until, or --count."
    )
    if count is None:
        # The calendar alone is much quicker to count, and no zone puts it out by more than a day at each end.
        walls = takewhile(lambda wall: wall < end - DAY, schedule.walls_from(int(start) + DAY))
        if next(islice(walls, 2 * MOST_FIRINGS, None), None) is not None:
            raise too_many
    in_period = takewhile(lambda firing: firing.at <= end, firings(schedule, zone, start))
    listed = list(islice(in_period, count or MOST_FIRINGS + 1))
    if len(listed) > MOST_FIRINGS:
        raise too_many
    return listed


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
    for title, clock in clocks:
        moments = [clock(firing.at) for firing in listed]
        offsets = [moment.utcoffset() for moment in moments]
        if offsets not in shown:
            shown.append(offsets)
            form = "%a %Y-%m-%d %H:%M %Z" if columns else "%a %Y-%m-%d %H:%M"
            columns.append(_pad([title, *(moment.strftime(form) for moment in moments)]))
    columns.append(["", *map(_remark, listed)])
    return ["   ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _pad(cells: list[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.ljust(width) for cell in cells]


def _remark(firing: Firing) -> str:
    return f"moved from {wall_datetime(firing.wall):%H:%M}" if firing.effect == "moved" else firing.effect or ""


def _why_none(schedule: Schedule, zone: tzinfo, start: float, end: float) -> str:
    following = schedule.next_slot(start, zone)
    if following is None:
        return f"It never fires after {iso(start)}."
    return f"It does not fire from {iso(start)} to {iso(end)}. The next firing is at {iso(following)}."


def _notes(schedule: Schedule, zone: tzinfo, start: float, last: float) -> list[str]:
    """Surprises in the expression, and the clock changes of the coming year, or of the list's first ten."""
    end = min(max(last, start + _YEAR), start + 10 * _YEAR)
    return [
        *(f"{surprise.message} {surprise.fix}" for surprise in surprises(schedule)),
        *(effect.describe() for effect in clock_effects(schedule, zone, start, end)),
    ]
