"""Whether this call is due to run, and for which slot."""

import contextlib
import time
from collections.abc import Iterator

from cronward.core.errors import CronwardError
from cronward.core.health import CLOCK_SLACK
from cronward.core.times import DAY, MINUTE, stamp
from cronward.host.files import explain_os_error
from cronward.host.processes import began_by_this_clock
from cronward.host.users import host_name, started_by_scheduler
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.records.marks import SlotMark

# With a mark that is further ahead than this, it may be the present clock that is wrong. So a person must decide.
_FAR_AHEAD = DAY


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

    def use_up(self) -> None:
        with self._needing_the_mark():
            if self._mark:
                last = self._mark.read()[1]
                self._mark.set_last_run(max(self._scheduled or 0, 0 if last > time.time() + CLOCK_SLACK else last))
        self.close()

    def close(self) -> None:
        if self._mark:
            self._mark.close()
            self._mark = None

    def _has_not_run(self, mark: SlotMark) -> bool:
        from cronward.core.schedule.slots import is_due

        first_seen, last_run = mark.read()
        if max(first_seen, last_run) > self._now + _FAR_AHEAD:
            raise _in_the_future(mark)
        if first_seen > self._now + CLOCK_SLACK:
            mark.set_first_seen(first_seen := self._now)
        if last_run > self._now + CLOCK_SLACK and self._scheduled is not None:
            last_run = self._scheduled if self._history_has(self._scheduled, mark) else 0
        return is_due(self._scheduled, first_seen, last_run) and not self._has_run_by_this_clock()

    def _has_run_by_this_clock(self) -> bool:
        """A run under a slow clock sets the mark back, behind slots that have run."""
        recent = self._job.history.read(lambda db: runs.newest(db, self._job.name, runs.RECENT))
        return any(
            run.slot == self._scheduled and run.attempts and not run.trial and began_by_this_clock(run)
            for run in recent
        )

    def _history_has(self, slot: float, mark: SlotMark) -> bool:
        """A mark in the future does not tell whether a slot has run. Raises if the job would stay silent for long."""
        job, timetable = self._job, self._job.timetable()
        ran = job.history.read(lambda db: runs.slots_since(db, job.name, slot))
        if not ran or (slot in ran and timetable and timetable.next_slot(slot) in ran):
            raise _in_the_future(mark)
        return slot in ran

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


def _in_the_future(mark: SlotMark) -> CronwardError:
    return CronwardError(
        f"The job is marked as seen or run at {stamp(max(mark.read()))} UTC, which is in the future."
        f" Correct the clock; if it is right now, delete {mark.path}."
    )
