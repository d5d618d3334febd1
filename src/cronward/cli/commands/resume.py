"""`cronward resume`."""

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog, warn
from cronward.core.text import plural
from cronward.jobs.job import Job
from cronward.jobs.pause import current_pause, resume_job
from cronward.jobs.pause_all import Hold, list_jobs
from cronward.jobs.reporting.pings import tell_monitor


def parser() -> Parser:
    result = Parser(
        "resume",
        ["cronward resume sync-orders", "sudo cronward resume --all"],
        "It runs again when cron next calls it.",
    )
    result.add_argument("job", nargs="?", metavar="NAME", help="the job")
    result.add_argument("--all", action="store_true", help="end `pause --all`; a job's own pause stays")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    reader = parser()
    arguments = reader.read(argv)
    if (arguments.job is None) != arguments.all:
        reader.error("give either a job's NAME or --all")
    catalog = open_catalog(arguments)
    return _resume_all(Hold(catalog, warn)) if arguments.all else _resume_one(catalog.existing(arguments.job))


def _resume_one(job: Job) -> int:
    was_paused = resume_job(job)
    if hold := current_pause(job):
        own = "Its own pause is over, but " if was_paused else ""
        warn(f"{own}{job.name} is held with all other jobs. To let them run: {hold.remedy(job.name)}")
        return 1
    if not was_paused:
        print(f"{job.name} is not paused.")
        return 0
    print(f"Resumed {job.name}.")
    if not tell_monitor(job, "resume"):
        warn("The monitor could not be told. The job's next run will do that.")
    return 0


def _resume_all(hold: Hold) -> int:
    was_held = hold.end()
    if hold.is_overruled:
        warn("Root has paused every job on this machine. To let them run: sudo cronward resume --all")
        return 1
    print("Resumed all jobs." if was_held else "There is no pause of all jobs.")
    if was_held and (untold := hold.tell_monitors()):
        warn(f"The monitor could not be told of {plural(len(untold), 'job')}. Their next runs will do that.")
    if paused := hold.paused():
        print(f"Still paused on their own: {list_jobs(paused)}. See: cronward status")
    return 0
