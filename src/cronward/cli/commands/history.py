"""`cronward history`."""

import time
from typing import Any

from cronward.cli.arguments import Parser, checked, print_json
from cronward.cli.terminal import OUTCOME_MARKS, Cell, iso_or_none, local_time, open_catalog, print_table
from cronward.core.errors import CronwardError
from cronward.core.run import Run
from cronward.core.schedule.moments import parse_moment
from cronward.core.settings import values
from cronward.core.text import format_size
from cronward.core.times import format_duration, iso, parse_duration
from cronward.host.zones import callers_zone
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.past_runs import list_runs

_SHOWN = 20
_HEADINGS = ("RUN", "STARTED", "OUTCOME", "EXIT", "DURATION", "CPU", "MEMORY")


def parser() -> Parser:
    result = Parser(
        "history",
        [
            "cronward history sync-orders",
            "cronward history sync-orders --since 7d",
            "cronward history sync-orders --json --limit 5",
        ],
    )
    result.add_argument("--json", action="store_true", help="print one array")
    result.add_argument(
        "--limit",
        metavar="N",
        type=checked(values.integer(1, 10**9)),
        help=f"at most this many runs (default: {_SHOWN}, or all with --json or --since)",
    )
    result.add_argument(
        "--since",
        metavar="WHEN",
        type=checked(_moment),
        help="only runs that started within a duration such as 12h, or since 2027-03-28 or '2027-03-28 02:30'",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    record_crashes(job)
    since = arguments.since
    found = list_runs(job, arguments.limit or (None if arguments.json or since is not None else _SHOWN), since or 0.0)
    if arguments.json:
        print_json([_item(run) for run in found])
    elif found:
        print_table(_HEADINGS, ((_cells(run), run.reason) for run in found))
    elif since is not None:
        print(f"{job.name} has no run on record since {local_time(since)}.")
    else:
        print(f"{job.name} has not run yet.")
    return int(bool(job.history.troubles))


def _moment(text: str) -> float:
    """A date or time, in the zone of the times shown unless it has an offset, or else a duration before now."""
    now = time.time()
    try:
        return parse_moment(text, callers_zone(), now)
    except CronwardError as error:
        if not text.strip().lower().endswith(("s", "m", "h", "d")):  # A bare number could be a year, or seconds.
            raise CronwardError(f"{error} Or write a duration with its unit, such as 12h or 7d.") from None
    return now - parse_duration(text)


def _item(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "job": run.job,
        "outcome": run.outcome,
        "exit_code": run.exit_code,
        "reason": run.reason or None,
        "started_at": iso(run.started_at),
        "ended_at": iso_or_none(run.ended_at),
        "duration": run.duration and round(run.duration, 3),
        "cpu_time": run.cpu_time and round(run.cpu_time, 3),
        "peak_memory": run.peak_memory,
        "slot": iso(run.slot),
        "host": run.host,
        "attempts": run.attempts,
        "command": run.command,
        "trial": bool(run.trial),
    }


def _cells(run: Run) -> list[Cell]:
    details = [f"{run.attempts} attempts"] * (run.attempts > 1) + ["trial"] * run.trial
    return [
        run.short_id,
        local_time(run.started_at),
        [(run.outcome, OUTCOME_MARKS[run.outcome][1]), (f" ({', '.join(details)})" if details else "", "")],
        "-" if run.exit_code is None else str(run.exit_code),
        format_duration(run.duration) if run.duration else "-",
        "-" if run.cpu_time is None else format_duration(run.cpu_time),
        format_size(run.peak_memory) if run.peak_memory else "-",
    ]
