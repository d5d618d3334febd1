"""A run's side of the shared lock: take it with the slot, and know when the job must stop."""

from functools import partial

from cronward.core.run import OWN_FAILURE, Event, Run, Verdict
from cronward.core.times import NEVER, stamp
from cronward.host.processes import uptime
from cronward.jobs.job import Job
from cronward.jobs.job_lease import Holder, take_job_lease
from cronward.locks.protocol import Refusal, StopTimes
from cronward.records import job_rows
from cronward.runner.pod_skips import as_not_done, ask_until_renewed, skip_may_complete_a_job
from cronward.runner.skips import NotRun, behind_foreign_holder

_LONGEST_SLEEP = 1.0  # A poll's timeout does not count a suspend.


class SharedLock:
    def __init__(self, job: Job, run: Run) -> None:
        self._job = job
        slot = None if job.settings.trial else run.slot
        take = partial(take_job_lease, job.settings, Holder.here(job.settings), slot)
        taken, may_exit_0 = take(), True
        if isinstance(taken, Refusal) and skip_may_complete_a_job(job.settings):
            taken, may_exit_0 = ask_until_renewed(taken, take, job.settings.lease)
        if isinstance(taken, Refusal):
            skip = _refused(job, run, taken)
            skip.verdict = skip.verdict if may_exit_0 else as_not_done(skip.verdict)
            raise skip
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

    def give_up_if_late(self) -> bool:
        if is_late := uptime() >= self.kill_by():
            self.lease.give_up()
        return is_late

    def release(self, verdict: Verdict) -> Verdict:
        trouble = self.lease.release(succeeded=verdict.outcome == "success")
        if self.lease.lost and verdict.outcome == "success":
            return Verdict("failed", OWN_FAILURE, f"{self.lease.lost} The job finished, but may not have run alone.")
        if trouble and not self.lease.lost:
            self._job.log.warning("release_failed", f"Could not release the shared lock. {trouble}")
        return verdict

    def _times(self) -> StopTimes:
        return self.lease.stop_times(self._job.settings.kill_after)


def _refused(job: Job, run: Run, refusal: Refusal) -> NotRun:
    explanation, holder = refusal.explain(), Holder.from_stored(refusal.holder)
    if refusal.held and not holder.is_supervised:
        return behind_foreign_holder(job, run, explanation)
    row = job.history.read(lambda db: job_rows.find(db, job.name))
    troubled_at = row.alerts.troubled_at if row else None
    events = []
    if troubled_at is not None and refusal.succeeded_at is not None and refusal.succeeded_at > troubled_at:
        events.append(Event("success", f"It succeeded on {refusal.succeeded_on} at {stamp(refusal.succeeded_at)} UTC."))
    slot_is_used = refusal.slot is not None and refusal.slot >= run.slot
    if slot_is_used and holder.job and Holder.here(job.settings).job not in ("", holder.job):
        clash = (
            f"Two jobs share the --lock-key {job.settings.shared_key}, and take each other's turns: {explanation}"
            " Put {job} in the key."
        )
        job.log.error("name_clash", clash)
        events.append(Event("notice", clash, key="key clash"))
    skip = NotRun(run, Verdict("skipped", job.settings.exit_code_of_skip, explanation, cause="elsewhere"), events)
    skip.slot_is_used = slot_is_used
    return skip
