"""Acts on runs whose cronward has died: records their crash, and ends what is left of them."""

from cronward.core.run import Run, Verdict
from cronward.host.processes import end_processes, uptime
from cronward.host.remote_clients import warning_for
from cronward.jobs.job import Job
from cronward.jobs.open_runs import KILLED, OpenRuns, Orphans, find_open_runs
from cronward.jobs.record_end import record_end
from cronward.records import job_rows, runs
from cronward.records.ending_mark import read_ending
from cronward.records.live_output import read_live


def record_crashes(job: Job, *, end_orphans: bool = False, even_remote_clients: bool = False) -> OpenRuns:
    """Returns the runs that are still open, and those that have now been recorded as crashed."""
    found = find_open_runs(job)
    for run in list(found.orphaned) if end_orphans else []:
        warning = warning_for(Orphans(run).find())
        if (even_remote_clients or not warning) and _end_orphans(job, run):
            found.alive.remove(run)
            found.orphaned.remove(run)
            evidence = f"{KILLED} The job was still running, unsupervised, and has been ended. {warning}"
            found.crashed.append((run, evidence.rstrip()))
    for run, evidence in found.crashed:
        record_crash(job, run, evidence)
    return found


def record_crash(job: Job, run: Run, evidence: str) -> None:
    """The monitor's ping is stored with the crash, for the job's next run or `watch` to send."""
    if ended := read_ending(job.state, run):
        job.history.write(lambda db: runs.store(db, ended))
        return
    row = job.history.read(lambda db: job_rows.find(db, job.name))
    has_monitor = bool(job.settings.monitor or (row and not job.is_task and row.remembered.last.get("monitor")))
    verdict = Verdict("crashed", None, crash_reason(run, evidence))
    output = read_live(job.state, job.name, run.id)
    record_end(job, run, verdict, output, duration=None, store_ping=has_monitor and not run.trial)


def crash_reason(run: Run, evidence: str) -> str:
    return f"Run {run.short_id} crashed. {evidence}"


def _end_orphans(job: Job, run: Run) -> bool:
    """False if one of them will not die."""
    kill_at = uptime() + job.settings.kill_after
    orphans = Orphans(run)
    return not end_processes(orphans.find, lambda: kill_at) and not orphans.are_hidden()
