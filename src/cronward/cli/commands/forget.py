"""`cronward forget`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog
from cronward.jobs.forget import forget_job


def parser() -> Parser:
    result = Parser(
        "forget",
        ["cronward forget old-export"],
        "Its history, pause and waiting alerts are deleted, and its check at a cronward monitor is retired.\n"
        "Remove its crontab line first: the next run brings it back.",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    fate, had_heartbeat = forget_job(job)
    print(f"Forgot {job.name}.")
    if job.is_task:
        print("If the application still has it, its dispatcher's next run brings it back.")
    if fate.is_retired:
        print("Its check at the monitor is retired, and keeps its record.")
    if fate.left_because:
        print(f"Its check stays at the monitor: {fate.left_because}")
    if had_heartbeat:
        print("Remove it from the service that gets its heartbeat too, or that will report it as missed.")
    return 0
