"""A run's side of the shared lock: take it with the slot, and know when the job must stop."""

import time

from cronward.core.alerts.policy import Event
from cronward.core.run import OWN_FAILURE, Run, Verdict
from cronward.core.times import NEVER, stamp
from cronward.host.processes import uptime
from cronward.jobs.job import Job
from cronward.locks.lease import Refusal, StopTimes, stop_times, take_lease
from cronward.records import job_rows
from cronward.runner.skips import NotRun, behind_foreign_holder

# Marks a holder that has no supervisor, and so raises no alert of its own if it hangs.
UNSUPERVISED = " (cronward.lock)"
_LONGEST_SLEEP = 1.0  # A poll's timeout does not count a suspend.


class SharedLock:
    def __init__(self, job: Job, run: Run) -> None:
        self._job = job
        settings = job.settings
        taken = take_lease(
            settings.lock or "",
            settings.shared_key or "",
            lease=settings.lease,
            slot=None if settings.trial else run.slot,
            force=settings.force,
            now=time.time(),
            holder=run.host + _job_label(job),
        )
        if isinstance(taken, Refusal):
            raise _refused(job, run, taken)
        self.lease = taken

    def lost(self) -> Verdict | None:
        if self.lease.lost:
            return Verdict("failed", OWN_FAILURE, f"{self.lease.lost} The job was stopped at once.")
        if uptime() >= self._times().term:
            cause = self.lease.trouble or "cronward or its machine was frozen, or the store did not answer."
            reason = f"The shared lock could not be renewed, so the job was stopped before it could pass on. {cause}"
            return Verdict("failed", OWN_FAILURE, reason)
        return None

    def next_check(self) -> float:
        return NEVER if self.lease.released else min(self._times().term, uptime() + _LONGEST_SLEEP)

    def kill_by(self) -> float:
        if self.lease.released:
            return NEVER
        return 0.0 if self.lease.lost else self._times().kill

    def release(self, verdict: Verdict) -> Verdict:
        trouble = self.lease.release(succeeded=verdict.outcome == "success")
        if self.lease.lost and verdict.outcome == "success":
            return Verdict("failed", OWN_FAILURE, f"{self.lease.lost} The job finished, but may not have run alone.")
        if trouble and not self.lease.lost:
            self._job.log.warning("release_failed", f"Could not release the shared lock. {trouble}")
        return verdict

    def _times(self) -> StopTimes:
        return stop_times(self.lease.deadline, self.lease.length, self._job.settings.kill_after)


def _job_label(job: Job) -> str:
    """Part of the holder's name, where the key does not already tell jobs apart."""
    return "" if "{job}" in (job.settings.lock_key or "") else f" (job {job.name})"


def _refused(job: Job, run: Run, refusal: Refusal) -> NotRun:
    explanation = refusal.explain(time.time())
    if refusal.held and refusal.holder.endswith(UNSUPERVISED):
        return behind_foreign_holder(job, run, explanation)
    known = job.history.read(lambda db: job_rows.find(db, job.name))
    troubled_at = known.alerts.troubled_at if known else None
    events = []
    if troubled_at is not None and refusal.succeeded_at is not None and refusal.succeeded_at > troubled_at:
        events.append(Event("success", f"It succeeded on {refusal.succeeded_on} at {stamp(refusal.succeeded_at)} UTC."))
    slot_is_used = refusal.slot is not None and refusal.slot >= run.slot
    if slot_is_used and not refusal.holder.endswith(_job_label(job)) and " (job " in refusal.holder:
        clash = (
            f"Two jobs share the --lock-key {job.settings.shared_key}, and take each other's turns: {explanation}"
            " Put {job} in the key."
        )
        job.log.error("name_clash", clash)
        events.append(Event("notice", clash, key="key clash"))
    skip = NotRun(run, Verdict("skipped", job.settings.exit_code_of_skip, explanation, cause="elsewhere"), events)
    skip.slot_is_used = slot_is_used
    return skip
