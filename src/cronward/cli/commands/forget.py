"""`cronward forget`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog
from cronward.jobs.forget import forget_job


def parser() -> Parser:
    result = Parser(
        "forget",
        ["cronward forget old-export"],
        "Its history, pause and waiting alerts are deleted, and it is no longer expected.\n"
        "Remove its crontab line first: the next run brings it back.",
    )
    result.add_job()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    job = open_catalog(arguments).existing(arguments.job)
    forget_job(job)
    print(f"Forgot {job.name}.")
    if job.is_task:
        print("If the application still has it, its dispatcher's next run brings it back.")
    if job.settings.monitor:
        print("Its check is still at the monitor. Delete it there, or it may be reported as missed.")
    return 0
