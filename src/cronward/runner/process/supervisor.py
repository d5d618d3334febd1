"""The inner of cronward's two processes: it runs the job's attempts, and deals with what they leave running."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cronward.core.output.excerpt import Output
from cronward.core.run import OWN_FAILURE, Run, Verdict
from cronward.core.text import plural, sentence
from cronward.core.times import NEVER, format_duration
from cronward.core.verdict import Attempt, interrupted, judge, with_warning
from cronward.host.processes import Process, identity_of, uptime
from cronward.host.threads import Background
from cronward.host.users import started_by_scheduler
from cronward.jobs.job import Job
from cronward.records import runs
from cronward.runner.probes import Probe, own_time, start_probes
from cronward.runner.process.launch import Launch, Leader, is_php
from cronward.runner.process.loop import Loop
from cronward.runner.process.relay import Relay, make_relays
from cronward.runner.process.signals import Signals
from cronward.runner.process.tree import JobTree, end_tree, warning_before_end
from cronward.runner.run_locks import RunLocks

if TYPE_CHECKING:
    from cronward.runner.process.stdin import Stdin

_TIME_TO_FOLLOW = 0.5  # A filter, as in `exec > >(tee log)`, ends a moment after its script, and is no leftover.
_PRELOAD_AFTER = 2.0  # A shorter run is unlikely to meet an upgrade, and should not pay for the imports.
_LOOK_AGAIN = 0.1
_KILL_AFTER_IN_CONTAINER = 2.0  # With the default --stop-timeout, the end is on record before Docker kills everything.
_PATIENCE_WITH_READER = 2.0  # once the run has been cut short


class Supervisor:
    def __init__(
        self, job: Job, run: Run, launch: Launch, locks: RunLocks, signals: Signals, loop: Loop, *, adopts_orphans: bool
    ) -> None:
        self.run = run._replace(supervisor=identity_of(os.getpid()))
        self.output = Output()
        self._job = job
        self._launch = launch
        self._locks = locks
        self._signals = signals
        self._loop = loop
        self._adopts_orphans = adopts_orphans
        self._relays: list[Relay] = []  # of the latest attempt
        self._still_open: list[Relay] = []
        self._probes: list[Probe] = []  # of all attempts
        self._warning = ""  # that a remote client was ended, and its work may go on

    def supervise(self) -> Verdict:
        settings, stdin = self._job.settings, None
        if settings.retries:
            from cronward.runner.process.stdin import Stdin

            stdin = Stdin()
        while True:
            if stdin:
                stdin.rewind()
            verdict = self._attempt()
            if not (stdin and self._should_retry(verdict, stdin)):
                break
            self._loop.wait(lambda: False, settings.retry_delay)
            if self._loop.cut_short:
                verdict = self._loop.cut_short
                break
        if self._loop.cut_short:
            self.end_job()
        self._loop.reap()
        cpu_time, peak_memory = self._loop.meter.read()
        self.run = self.run._replace(cpu_time=cpu_time, peak_memory=peak_memory)
        if verdict.outcome != "success" and settings.quiet:
            self._await([Background(self._release_held, self._signals.wake)])
        for relay in self._still_open:
            relay.hand_over()
        for probe in self._probes:
            probe.close()
        return with_warning(verdict, self._warning)

    def end_job(self) -> None:
        """Returns only when no process of the job is left."""
        if self._loop.cut_short and not self._warning:
            self._warning = warning_before_end(self._tree().find())
        while True:
            end_tree(self._job, self._tree().find, self._locks, self._kill_after())
            self._loop.reap()
            if not self._loop.has_children:  # A listing can miss a process that /proc hides, but waitpid cannot.
                return
            time.sleep(_LOOK_AGAIN)

    def _kill_after(self) -> float:
        settings = self._job.settings
        is_container_stopping = started_by_scheduler() and self._loop.cut_short == interrupted(signal.SIGTERM)
        return (
            _KILL_AFTER_IN_CONTAINER
            if is_container_stopping and "kill_after" not in settings.given
            else settings.kill_after
        )

    def _tree(self) -> JobTree:
        return JobTree(self.run, os.getpid(), adopts_orphans=self._adopts_orphans)

    def _attempt(self) -> Verdict:
        unwritten = self._expect_files()
        self._relays, redirects = make_relays(self._job, self.run.id)
        launch, probes = start_probes(self._job, self.run, self._launch, self._relays)
        self._probes += probes
        leader = self._start_leader(launch, redirects)
        pumps = [relay.start(self._signals.wake) for relay in self._relays]
        for probe in probes:
            probe.start(self._signals.wake)
        self._loop.wait(lambda: True)  # A signal or a lost lease may have come while the start was recorded.
        started = uptime()
        if not self._loop.cut_short:
            self._loop.start_clock()
            leader.go()
            for probe in probes:
                probe.meanwhile()
        self._wait_for_leader()
        duration = uptime() - started
        self._handle_leftovers()

        for relay in self._relays:
            relay.stop()
        self._await(pumps)
        self._still_open += [relay for relay in self._relays if not relay.close()]
        streams, status = tuple(relay.printed() for relay in self._relays), self._loop.status or 0
        attempt = Attempt(status, duration, streams, self._undelivered(), unwritten())
        for probe in probes:
            attempt = probe.finish(attempt)
        if any(sign.from_wording for sign in attempt.evidence) and own_time(self._job, self.run, NEVER) < NEVER:
            # What a dispatcher printed may be its tasks' words, and they are judged on their own.
            attempt = attempt._replace(evidence=tuple(sign for sign in attempt.evidence if not sign.from_wording))
        self.output = self.output.after(self.run.attempts, [(stream.end, stream.is_data) for stream in attempt.streams])
        self.output = self.output._replace(has_captured=any(stream.is_captured for stream in attempt.streams))
        if verdict := self._loop.cut_short or leader.start_failure():
            return verdict
        return judge(attempt._replace(is_php=status == 255 and is_php(self._launch)), self._job.settings)

    def _expect_files(self) -> Callable[[], str]:
        """Returns what tells, after the attempt, which of them it has not written."""
        if not self._job.settings.expect_file:
            return lambda: ""
        from cronward.runner.expected_files import ExpectedFiles

        return ExpectedFiles(self._job.settings).fault

    def _start_leader(self, launch: Launch, redirects: dict[int, int]) -> Leader:
        number = self.run.attempts + 1
        environment = {**launch.environment, "CRONWARD_ATTEMPT": str(number)}
        self._job.history.close()
        leader = Leader(launch._replace(environment=environment), redirects, self._signals)
        self._loop.leader, self._loop.status = leader.pid, None
        self.run = self.run._replace(attempts=number, leader=identity_of(leader.pid))
        self._job.history.write(lambda db: runs.store(db, self.run))
        if number == 1:
            self._job.log.info("started", "Run started.")
        return leader

    def _wait_for_leader(self) -> None:
        self._loop.wait(lambda: self._loop.status is not None, _PRELOAD_AFTER)
        if self._loop.status is None and not self._loop.cut_short:
            with contextlib.suppress(ImportError):
                from cronward.runner.preload import preload_the_end

                preload_the_end(self._job)
            self._loop.wait(lambda: self._loop.status is not None)

    def _handle_leftovers(self) -> None:
        policy, loop = self._job.settings.leftovers, self._loop
        patience = NEVER if policy == "wait" else _TIME_TO_FOLLOW
        if self._adopts_orphans:
            loop.wait(lambda: not loop.has_children, patience)
        else:
            loop.wait_by_looking(lambda: not self._tree().find(), patience)
        if self._adopts_orphans and not loop.has_children:
            return
        are_tasks = policy == "leave" and self._job.has_tasks  # Those are followed.
        if not (loop.cut_short or are_tasks) and (left := self._tree().find()):
            fate = "Ending them." if policy == "kill" else "They are left alive; --leftovers wait or kill changes that."
            self._job.log.warning("leftovers", f"The job left {_describe(left)} running. {fate}")
        if loop.may_outlast:
            self._wait_for_remote_clients()
        if loop.cut_short or policy == "kill":
            self.end_job()

    def _wait_for_remote_clients(self) -> None:
        """The rest of the job lives as long, since a client's output may pass through it. The guard alerts."""
        from cronward.host.remote_clients import ask_to_end, end_waiting_shells, remote_clients

        asked: list[str] = []
        while clients := remote_clients(processes := self._tree().find()):
            if not asked:
                end_waiting_shells(clients, processes)
            asked += ask_to_end(clients, asked)
            if not self._loop.outlast(partial(_is_any_gone, list(clients))):
                return

    def _await(self, tasks: list[Background]) -> None:
        """A slow reader keeps the run open, as it would have kept the job."""
        self._loop.wait(lambda: all(task.done for task in tasks))
        for task in tasks:
            task.result(_PATIENCE_WITH_READER)

    def _release_held(self) -> None:
        for relay in reversed(self._relays):
            relay.release_held()

    def _undelivered(self) -> str:
        for relay in self._relays:
            if relay.error:
                place = os.readlink(f"/proc/self/fd/{relay.destination}")
                return f"The job's {relay.name} could not be delivered to {place}: {relay.error.strerror}."
        return ""

    def _should_retry(self, verdict: Verdict, stdin: "Stdin") -> bool:
        settings, attempts = self._job.settings, self.run.attempts
        if verdict.outcome != "failed" or verdict.exit_code == OWN_FAILURE or attempts > settings.retries:
            return False
        if verdict.cause == "inferred":  # The job may have done part of its work, and believes that it succeeded.
            return False
        if obstacle := self._obstacle_to_retry(stdin):
            self._job.log.warning("no_retry", f"Attempt {attempts} is not retried: {obstacle}.")
            return False
        self._job.log.warning(
            "retry",
            f"Attempt {attempts} of {settings.retries + 1} failed: {sentence(verdict.quote or verdict.reason)}"
            f" Trying again in {format_duration(settings.retry_delay)}.",
        )
        return True

    def _obstacle_to_retry(self, stdin: "Stdin") -> str:
        if any(relay.would_corrupt() for relay in self._relays):
            return "it wrote data to stdout that another would corrupt. Redirect inside: --shell 'COMMAND > FILE'"
        return "" if stdin.can_repeat() else "its input came from a pipe, and cannot be given again"


def _is_any_gone(processes: list[Process]) -> bool:
    return not all(Process.named(process.identity) for process in processes)


def _describe(processes: list[Process]) -> str:
    return f"{plural(len(processes), 'process')} ({', '.join(f'{p.program}, pid {p.pid}' for p in processes[:5])})"
