"""What the guard does while the job runs. None of it needs the supervisor, so a frozen one can hide nothing."""

import os
import signal
from _sqlite3 import Connection
from collections.abc import Callable

from cronward.core.health import WORKER_IS_WELL_AFTER, hang, overdue_after_timeout
from cronward.core.run import Event, Run, own_failure
from cronward.core.times import NEVER, format_duration
from cronward.host.files import signal_on_new_file
from cronward.host.processes import Process, uptime
from cronward.host.threads import Background
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.runner.notifier import Notifier
from cronward.runner.probes import counted_for_timeout, own_time
from cronward.runner.process.tree import JobTree, warning_before_end
from cronward.runner.run_locks import RunLocks

_LOOK_AGAIN = 10.0
_SHORTEST_SLEEP = 0.02
_LOOK_FOR_TASKS = 0.5  # the first time, and again only where the kernel cannot report a new file
_PREPARE_AFTER = 0.5  # A shorter run is unlikely to meet an upgrade.
_AFTER_THE_TIMEOUT = 0.5  # The supervisor's clock starts a little later.


class Watchdog:
    def __init__(self, job: Job, run: Run, locks: RunLocks, notifier: Notifier, supervisor: int) -> None:
        self._job = job
        self._run = run
        self._locks = locks
        self._notifier = notifier
        self._supervisor = supervisor
        self._started = uptime()
        self._is_overdue = False
        self._has_allowed_for_term = False
        self._kill_at = self._started + overdue_after_timeout(job.settings)
        self._timeout_at = self._started + (job.settings.timeout or NEVER) + _AFTER_THE_TIMEOUT
        self._overdue_at = NEVER if run.trial else self._started + run.overdue_after
        is_worker = run.overdue_after == NEVER and not run.trial
        self._well_at = self._started + WORKER_IS_WELL_AFTER if is_worker else NEVER
        self._tasks_at = NEVER if job.settings.trust_exit_code else self._started + _LOOK_FOR_TASKS
        self._watched_folders: list[int] = []
        self._prepare_at = self._started + _PREPARE_AFTER
        self._sign_every = notifier.sign_every(run) or NEVER
        self._sign_at = self._started + self._sign_every
        self._despite_trouble(lambda: notifier.started(run))

    def look(self) -> float:
        """Do what is due. Returns the uptime at which to look next."""
        if uptime() >= self._prepare_at:
            self._prepare_at = NEVER
            self._despite_trouble(self._prepare_for_upgrade)
        if uptime() >= self._tasks_at or self._watched_folders:
            self._despite_trouble(self._look_for_tasks)
        if uptime() >= self._kill_at:
            self._despite_trouble(self._allow_for_tasks)
        if uptime() >= min(self._timeout_at, self._kill_at):
            self._despite_trouble(self._spare_remote_clients)
        if self._locks.give_up_if_late() or uptime() >= self._kill_at:
            self._kill_at = NEVER
            self._kill_job()
        if uptime() >= self._overdue_at:
            # Report it repeatedly, for reminders and to retry an unsent alert. The policy prevents a flood.
            self._overdue_at = uptime() + min(max(self._job.settings.remind_every / 4, 0.25), _LOOK_AGAIN)
            self._despite_trouble(self._report_hang)
        if uptime() >= self._well_at:
            self._well_at = NEVER
            well = Event("success", f"It has been running for {format_duration(WORKER_IS_WELL_AFTER)}.")
            self._despite_trouble(lambda: self._report(well))
        if uptime() >= self._sign_at:
            self._sign_at = uptime() + self._sign_every
            self._despite_trouble(lambda: self._notifier.send_sign_of_life(self._run))
        lease_check = max(self._locks.next_check(), uptime() + _SHORTEST_SLEEP)
        limits = (self._timeout_at, self._kill_at, self._overdue_at)
        return min(*limits, self._well_at, self._sign_at, self._tasks_at, self._prepare_at, lease_check)

    def close(self) -> None:
        while self._watched_folders:
            os.close(self._watched_folders.pop())

    def _prepare_for_upgrade(self) -> None:
        """Load the alert policy and open the history, before a newer cronward replaces one or migrates the other."""
        import cronward.jobs.reporting.alerts  # noqa: F401

        Background(lambda: self._job.history.read(lambda _: None))  # A busy history must not hold up the guard.

    def _look_for_tasks(self) -> None:
        """The first report of a task makes a file. SIGCHLD tells of that, since it does nothing but wake the guard."""
        if not self._watched_folders:
            found = (signal_on_new_file(each, signal.SIGCHLD) for each in self._job.state.task_folders(self._job.name))
            self._watched_folders = [fd for fd in found if fd is not None]
        self._tasks_at = NEVER if self._watched_folders else uptime() + _LOOK_FOR_TASKS
        if self._job.has_tasks:
            self._tasks_at = NEVER
            self.close()
            self._notifier.follow_tasks(self._run)

    def _allow_for_tasks(self) -> None:
        limit = overdue_after_timeout(self._job.settings)
        self._kill_at = uptime() + limit - counted_for_timeout(self._job, self._run, limit)

    def _spare_remote_clients(self) -> None:
        """The supervisor leaves such a client running at the timeout. From then on the run is a hang."""
        self._timeout_at, timeout = NEVER, self._job.settings.timeout or NEVER
        if (left := timeout - counted_for_timeout(self._job, self._run, timeout)) > 0:
            self._timeout_at = uptime() + left + _AFTER_THE_TIMEOUT
            return
        from cronward.core.remote_clients import left_running
        from cronward.host.remote_clients import remote_clients

        if not (clients := list(remote_clients(self._processes()).values())):
            return
        self._kill_at = uptime() + overdue_after_timeout(self._job.settings)
        if self._run.reason:
            return
        if all(client.passes_on_term for client in clients) and not self._has_allowed_for_term:
            self._has_allowed_for_term, self._timeout_at = True, uptime() + self._job.settings.kill_after
            return
        reason = left_running(self._job.name, min(clients, key=lambda client: client.passes_on_term), timeout)
        self._run = self._run._replace(overdue_after=0.0, reason=reason)

        def store(db: Connection) -> None:
            for run in runs.by_id(db, self._job.name, self._run.id):
                runs.store(db, run._replace(overdue_after=0.0, reason=reason))

        self._job.history.write(store)
        if self._run.trial:
            self._job.log.error("overdue", reason)
        else:
            self._overdue_at, self._is_overdue = uptime(), False

    def _processes(self) -> list[Process]:
        return JobTree(self._run, self._supervisor, adopts_orphans=True).find()

    def _kill_job(self) -> None:
        warning = warning_before_end(processes := self._processes())
        for process in processes:
            process.send(signal.SIGKILL)
        if warning:  # The supervisor is stuck, and will find no client to tell of.
            self._job.log.error("interrupted", warning)

    def _report_hang(self) -> None:
        elapsed = own_time(self._job, self._run, uptime() - self._started)
        if event := hang(self._run, self._run.waiting_since + elapsed):
            if not self._is_overdue:
                self._job.log.error("overdue", event.reason)
            self._is_overdue = True
            self._report(event)

    def _report(self, event: Event) -> None:
        from cronward.jobs.reporting.alerts import observe

        job, run = self._job, self._run
        job.history.write(lambda db: None if self._has_ended(db) else observe(db, job, event, run))
        self._notifier.send_alerts()

    def _has_ended(self, db: Connection) -> bool:
        """The fallback that stands in for a busy history may know nothing of a run whose end is in the history."""
        is_known = runs.by_id(db, self._job.name, self._run.id)
        return runs.has_ended(db, self._run) if is_known else not self._processes()

    def _despite_trouble(self, step: Callable[[], None]) -> None:
        """Log an error and go on: the guard must stay alive for as long as the job runs."""
        try:
            step()
        except Exception as error:
            self._job.log.error("notify_failed", own_failure(error).reason)
