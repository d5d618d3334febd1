"""`cronward history`."""

from typing import Any

from cronward.cli.arguments import Parser, checked, print_json
from cronward.cli.terminal import OUTCOME_MARKS, Cell, iso_or_none, local_time, open_catalog, print_table
from cronward.core.run import Run
from cronward.core.settings import values
from cronward.core.times import format_duration, iso
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.past_runs import list_runs

_SHOWN = 20


def parser() -> Parser:
    result = Parser("history", ["cronward history sync-orders", "cronward history sync-orders --json --limit 5"])
    result.add_argument("--json", action="store_true", help="print one array")
    result.add_argument(
        "--limit",
        metavar="N",
        type=checked(values.integer(1, 10**9)),
        help=f"at most this many runs (default: {_SHOWN}, or all with --json)",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    record_crashes(job)
    found = list_runs(job, arguments.limit or (None if arguments.json else _SHOWN))
    if arguments.json:
        print_json([_item(run) for run in found])
    elif found:
        print_table(["RUN", "STARTED", "OUTCOME", "EXIT", "DURATION"], ((_cells(run), run.reason) for run in found))
    else:
        print(f"{job.name} has not run yet.")
    return int(bool(job.history.troubles))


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
    ]
