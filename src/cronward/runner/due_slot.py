"""Whether this call is due to run, and for which slot."""

import contextlib
import time
from collections.abc import Iterator

from cronward.core.errors import CronwardError
from cronward.core.health import CLOCK_SLACK
from cronward.core.run import Event, Run
from cronward.core.times import DAY, MINUTE, stamp
from cronward.host.files import explain_os_error
from cronward.host.processes import began_by_this_clock
from cronward.host.users import host_name, started_by_scheduler
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.records.marks import SlotMark
from cronward.runner.skips import NotRun, skip

# If the history has lost the slots that have run, a job waits for a mark in the future, but no longer than this.
_LONGEST_WAIT = DAY


class DueSlot:
    def __init__(self, job: Job, now: float) -> None:
        settings = job.settings
        if started_by_scheduler():
            from cronward.host.cron_link import called_for

            now = called_for() or now
        self.slot = now // MINUTE * MINUTE
        self.is_due = True
        self._job = job
        self._now = now
        self._mark: SlotMark | None = None
        self._scheduled: float | None = None
        self._doubt = ""  # why the slot is passed over, if a wrong clock has to do with that
        self._waits = settings.waits_until_due and not settings.force
        if settings.trial or not (timetable := job.timetable()):
            self._waits = False
            return
        oldest = settings.catch_up if settings.waits_until_due else max(settings.grace, MINUTE)
        self._scheduled = timetable.latest_slot(now, oldest)
        self.slot = self.slot if self._scheduled is None else self._scheduled
        with self._needing_the_mark():
            self._mark = SlotMark(job.state, job.name, now)
            if self._waits:
                # Asked again after the reservation: another call may have run the slot and let go in between.
                self.is_due = self._has_not_run(self._mark) and self._mark.reserve(self.slot)
                self.is_due = self.is_due and self._has_not_run(self._mark)

    @property
    def jitter(self) -> float:
        if not self._job.settings.jitter or self._job.settings.trial or self._job.settings.force:
            return 0.0
        from cronward.core.schedule.slots import jitter_wait

        return jitter_wait(self._job.settings.jitter, host_name(), self._job.name)

    def check_passed_over(self, run: Run) -> None:
        """For a call that is not due. If a wrong clock is the cause, that is recorded once for each slot, and told."""
        if not self._doubt:
            return
        job = self._job
        if any(last.slot == self.slot for last in job.history.read(lambda db: runs.newest(db, job.name, 1))):
            return
        reason = (
            f"the slot of {stamp(self.slot)} UTC {self._doubt}, and this host's clock has been set back since."
            " Check the clock. The job goes on with the first slot that has not run; --force runs it now."
        )
        notice = Event("notice", f"A run was skipped: {reason}", key="clock set back")
        raise NotRun(run._replace(slot=self.slot), skip(job, "", reason), [notice])

    def use_up(self) -> None:
        with self._needing_the_mark():
            if self._mark:
                if (last := self._mark.read()[1]) > time.time() + CLOCK_SLACK:
                    _keep_displaced(self._mark, last)
                    last = 0
                self._mark.set_last_run(max(self._scheduled or 0, last))
        self.close()

    def close(self) -> None:
        if self._mark:
            self._mark.close()
            self._mark = None

    def _has_not_run(self, mark: SlotMark) -> bool:
        """The mark holds only the last slot, which a wrong clock may have chosen. The history has the others."""
        from cronward.core.schedule.slots import is_due

        first_seen, last_run = mark.read()
        if first_seen > self._now + CLOCK_SLACK:
            mark.set_first_seen(first_seen := self._now)
        is_ahead = last_run > self._now + CLOCK_SLACK
        if not is_due(self._scheduled, first_seen, 0 if is_ahead else last_run):
            return False
        job = self._job
        ran = job.history.read(lambda db: runs.ran_from_slot(db, job.name, self.slot))
        if same := [run for run in ran if run.slot == self.slot]:
            self._doubt = "" if any(map(began_by_this_clock, same)) else "has run already"
            return False
        if job.history.has_fallen_back and self.slot <= (displaced := mark.displaced()) <= self._now + _LONGEST_WAIT:
            self._doubt = f"may have run, as that of {stamp(displaced)} UTC has"
            return False
        has_gaps = len(ran) >= job.settings.keep_runs or all(run.slot != last_run for run in ran)
        # A history that is only busy or full can tell later, and a skip does not use up the slot.
        if is_ahead and (job.history.has_fallen_back or (has_gaps and last_run <= self._now + _LONGEST_WAIT)):
            self._doubt = f"may have run, as that of {stamp(last_run)} UTC has"
            return False
        return True

    @contextlib.contextmanager
    def _needing_the_mark(self) -> Iterator[None]:
        """Without the mark a slot could run twice. A job that runs whenever it is called does not depend on it."""
        try:
            yield
        except OSError as error:
            if self._waits:
                cause = explain_os_error(self._job.state.job_dir(self._job.name), error)
                raise CronwardError(f"Cannot note in {self._job.state.path} which slot has run: {cause}.") from None
        except CronwardError:
            if self._waits:
                raise


def _keep_displaced(mark: SlotMark, slot: float) -> None:
    """After several steps back the highest slot stays, unless it is so far ahead that no job would wait for it."""
    with contextlib.suppress(OSError):  # The history has that slot too.
        if not slot < mark.displaced() <= slot + _LONGEST_WAIT:
            mark.set_displaced(slot)
