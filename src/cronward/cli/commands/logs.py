"""`cronward logs`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import local_time, open_catalog, warn
from cronward.core.text import printable
from cronward.host.users import at_terminal
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.past_runs import find_run, follow_output, output_of


def parser() -> Parser:
    result = Parser(
        "logs",
        ["cronward logs sync-orders", "cronward logs sync-orders --run 3f2a9c1e", "cronward logs sync-orders --follow"],
        "Secrets are masked. Of a long output, the start and the end are kept.",
    )
    result.add_argument("--run", metavar="ID", help="this run, by the start of its id (default: the latest that ran)")
    result.add_argument("--follow", action="store_true", help="go on showing a run in progress until it ends")
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    record_crashes(job)
    run = find_run(job, arguments.run)
    if at_terminal():
        warn(f"run {run.short_id}, started {local_time(run.started_at)}: {run.outcome}. {run.reason}")
    if run.outcome == "running" and arguments.follow:
        for piece in follow_output(job, run):
            _show(piece)
        return 0
    _show(text := output_of(job, run))
    if not text:
        warn(f"Run {run.short_id} has printed nothing. {'' if at_terminal() else run.reason}".strip())
    return 0


def _show(text: str) -> None:
    print(printable(text), end="" if not text or text.endswith("\n") else "\n", flush=True)
