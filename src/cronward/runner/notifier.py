"""All that a run sends. None of it is in the job's way, and none is imported unless there is something to send."""

import contextlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from cronward.core.errors import CronwardError
from cronward.core.run import Ending, Run
from cronward.host.processes import uptime
from cronward.host.threads import Background
from cronward.jobs.job import Job
from cronward.jobs.record_end import has_troubled_task
from cronward.records import job_rows

if TYPE_CHECKING:
    from cronward.jobs.reporting.pings import MonitorClient
    from cronward.runner.probes.tasks import TaskWatch

AFTER_THE_END = 10.0  # With the shared lock's release, cronward still exits within 15 seconds of the job.
_FOR_THE_START = 5.0
_FOR_THE_END = 3.0  # kept for the end ping, after those of the tasks


class Notifier:
    def __init__(self, job: Job, environment: Mapping[str, str]) -> None:
        self._job = job
        self._environment = environment
        self._monitor: MonitorClient | None = None
        self._start: Background | None = None
        self._early: list[Background] = []
        self._task_watch: TaskWatch | None = None
        self._alerts_waited = True  # just before the job started
        self._no_alerts_at_end = False

    def prepare(self) -> dict[str, str]:
        """Report malformed URLs. Returns the variables that tell a job inside this one which checks are taken."""
        job, settings = self._job, self._job.settings
        if settings.alert or settings.heartbeat:
            from cronward.core.alerts.urls import channel_url_flaw, channel_url_problem, ping_url_problem, url_label

            found = [("alert channel", url, channel_url_problem(url)) for url in settings.alert]
            for what, url, problem in found + [("heartbeat", url, ping_url_problem(url)) for url in settings.heartbeat]:
                if problem:
                    job.log.trouble("bad_url", f"One {what} ({url_label(url)}) cannot work: {problem}. Correct it.")
            for url in settings.alert:
                if flaw := channel_url_flaw(url):
                    job.log.trouble("bad_url", f"One alert channel ({url_label(url)}) will stop working: {flaw}.")
        if settings.routing:
            from cronward.jobs.reporting.addressing import log_routing_problems

            log_routing_problems(job, settings.routing)
        if not settings.monitor or settings.trial:
            return {}
        from cronward.jobs.reporting.pings import ENCLOSING_CHECKS, monitor_client

        self._monitor = monitor_client(job, self._environment)
        taken = [self._environment.get(ENCLOSING_CHECKS, ""), self._monitor.checksum if self._monitor else ""]
        return {ENCLOSING_CHECKS: " ".join(taken).strip()}

    def look_for_alerts(self) -> None:
        """Call this before the fork closes the history. In a short, quiet run the guard then never opens it again."""
        self._alerts_waited = self._alerts_wait()

    def has_no_alerts(self) -> bool:
        """For the supervisor to ask at its end, while it has the history open."""
        return not (self._others_are_untold() or self._alerts_wait())

    def note_no_alerts(self) -> None:
        """The supervisor has found none. That holds for the guard too, unless it may have raised one itself."""
        self._no_alerts_at_end = not (self._task_watch or self._job.history.is_in_this_process)

    def started(self, run: Run) -> None:
        """Send, while the job runs, the start ping and alerts that must not wait for the end of a long run."""
        if self._monitor:
            self._start = self._begin(partial(self._ping_start, self._monitor, run))
        if self._alerts_waited:
            self.send_alerts()

    def sign_every(self, run: Run) -> float | None:
        return self._monitor.sign_every(run) if self._monitor else None

    def send_sign_of_life(self, run: Run) -> None:
        """Nothing waits for it: the monitor ignores one that comes after the run's end."""
        if self._monitor:
            self._begin(partial(self._monitor.sign_of_life, run, uptime() + _FOR_THE_START))
            self.send_alerts()

    def send_alerts(self) -> None:
        if self._alerts_wait():
            self._early = [task for task in self._early if not task.done]
            self._early.append(self._begin(partial(self._deliver_early, uptime() + AFTER_THE_END)))

    def follow_tasks(self, run: Run) -> None:
        from cronward.runner.probes.tasks import TaskWatch

        self._task_watch = TaskWatch(self._job, run, self)
        self._task_watch.start()

    def send_task_news(self, run: Run) -> None:
        self._early = [task for task in self._early if not task.done]
        self._early.append(self._begin(partial(self._tell_of_tasks, run, uptime() + AFTER_THE_END)))

    def leave_tasks(self, run: Run) -> None:
        """After `ended`: see to tasks that go on, or that have ended since."""
        if run.attempts and self._has_unfinished_tasks():
            from cronward.runner.probes.tasks import TaskWatch

            try:
                (self._task_watch or TaskWatch(self._job, run, self)).hand_over()
            except Exception as error:  # Whatever it is, the exit code stays the job's.
                self._job.log.error("tasks", f"Cannot follow its background tasks: {type(error).__name__}: {error}")

    def tasks_ended(self, run: Run) -> None:
        self.send_task_news(run)
        self.ended(None)

    def ended(self, ending: Ending | None) -> None:
        """The last step. With no `ending`, nothing was due."""
        try:
            if self._task_watch:
                self._task_watch.stop()
            self._send_all(ending, uptime() + AFTER_THE_END)
        except CronwardError as error:
            self._job.log.error("notify_failed", f"Could not notify: {error}")

    def _send_all(self, ending: Ending | None, deadline: float) -> None:
        """This thread never asks the history, which may be locked for longer than all of this may take."""
        tasks: list[Callable[[], object]] = []
        if ending and self._monitor:
            tasks.append(partial(self._in_time, deadline, self._ping_end, self._monitor, ending))
        elif ending and self._has_unfinished_tasks():
            tasks.append(partial(self._tell_of_tasks, ending.run, deadline))
        if ending and (self._monitor or self._job.settings.heartbeat) and not ending.run.trial:
            tasks.append(partial(self._review_urls, deadline))
            if ending.run.outcome == "success":
                tasks += [
                    partial(self._in_time, deadline, self._ping_heartbeat, url) for url in self._job.settings.heartbeat
                ]
        if not (ending and self._no_alerts_at_end):
            tasks.append(partial(self._deliver_at_end, deadline))
        for task in list(map(self._begin, tasks)):
            task.result(deadline + 1 - uptime())
        for task in self._early:  # The start ping may have added one meanwhile.
            task.result(deadline + 1 - uptime())
        # A send from earlier may have kept the channel busy, and then run out of its own time.
        if self._early:
            self._begin(partial(self._deliver_what_waits, deadline)).result(deadline + 1 - uptime())

    def _deliver_at_end(self, deadline: float) -> None:
        if self._others_are_untold():
            self._tell_untold(deadline)
        elif self._alerts_wait() and not self._is_sending_all_that_waits():
            self._deliver(deadline)

    def _deliver_what_waits(self, deadline: float) -> None:
        if self._alerts_wait():
            self._deliver(deadline)

    def _in_time(self, deadline: float, ping: Callable[..., None], *arguments: object) -> None:
        """A ping that is not sent now is lost, so a locked history must not use up its time."""
        with self._job.history.waiting_at_most(deadline - _FOR_THE_END - uptime()):
            ping(*arguments, deadline)

    def _alerts_wait(self) -> bool:
        return not self._job.settings.trial and self._job.history.read(job_rows.any_alert_waits)

    def _is_sending_all_that_waits(self) -> bool:
        """A second sender for other jobs' alerts would only shuffle them."""
        from cronward.records.outbox import waiting_jobs

        owners = {name.partition("/")[0] for name in self._job.history.read(waiting_jobs)}
        return self._job.name not in owners and not all(task.done for task in self._early)

    def _others_are_untold(self) -> bool:
        job = self._job
        rows = job.history.read(job_rows.with_untold_failure) if job.settings.has_channels else []
        return not job.settings.trial and any(row.job != job.name for row in rows)

    def _tell_untold(self, deadline: float) -> None:
        from cronward.jobs.reporting.untold import tell_untold

        try:
            tell_untold(self._job)
        finally:
            self._deliver_what_waits(deadline)

    def _ping_start(self, monitor: "MonitorClient", run: Run) -> None:
        deadline = uptime() + _FOR_THE_START
        monitor.crashes(deadline, is_last_chance=True)
        monitor.start(run, deadline)
        if monitor.posted_notice:
            self.send_alerts()

    def _ping_end(self, monitor: "MonitorClient", ending: Ending, deadline: float) -> None:
        if self._start:
            self._start.result(_FOR_THE_START + 1)  # The end never overtakes the start.
        else:
            monitor.crashes(deadline, is_last_chance=ending.run.outcome != "skipped")
        if ending.run.outcome != "skipped" and self._job.has_tasks:
            from cronward.jobs.tasks.pings import ending_for_monitor

            has_own_checks = self._tell_of_tasks(ending.run, deadline - _FOR_THE_END)
            monitor.end(ending_for_monitor(self._job, ending, has_own_checks=has_own_checks), deadline)
        elif ending.run.outcome != "skipped":
            monitor.end(ending, deadline)
        elif ending.run.cause != "paused":
            monitor.skip(ending.run, deadline)
        else:  # In case the monitor did not hear it from `pause`.
            from cronward.records.marks import read_pause

            if pause := read_pause(self._job.state, self._job.name):
                monitor.event("pause", deadline, pause.until)
        if monitor.posted_notice:
            self._deliver(deadline)

    def _has_unfinished_tasks(self) -> bool:
        state, name = self._job.state, self._job.name
        return os.path.exists(state.task_file(name, "unfinished")) or state.has_board_in_memory(name)

    def _tell_of_tasks(self, run: Run, deadline: float) -> bool:
        from cronward.jobs.tasks.pings import NewsSender

        takes_tasks = self._monitor.takes_tasks if self._monitor else False
        return not run.trial and NewsSender(self._job).send(run, deadline, takes_tasks=takes_tasks)

    def _ping_heartbeat(self, url: str, deadline: float) -> None:
        from cronward.jobs.reporting.pings import send_heartbeat

        if not has_troubled_task(self._job) and send_heartbeat(self._job, url, deadline):
            self._deliver(deadline)

    def _review_urls(self, deadline: float) -> None:
        from cronward.jobs.reporting.pings import review_urls

        if review_urls(self._job, pings_monitor=bool(self._monitor)):
            self._deliver(deadline)

    def _deliver_early(self, deadline: float) -> None:
        self._deliver(deadline)
        if self._monitor:
            self._monitor.hang(deadline)

    def _deliver(self, deadline: float) -> None:
        from cronward.jobs.reporting.delivery import deliver_for_run

        deliver_for_run(self._job, deadline)

    def _begin(self, task: Callable[[], object]) -> Background:
        def guarded() -> None:
            try:
                task()
            except Exception as error:  # Whatever it is, the exit code stays the job's.
                with contextlib.suppress(Exception):
                    self._job.log.error("notify_failed", f"Could not notify: {type(error).__name__}: {error}")

        return Background(guarded)
