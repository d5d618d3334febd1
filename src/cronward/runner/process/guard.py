"""cronward's two processes, each of which cleans up after the other.

The guard is the one that cron started. It forks the supervisor, passes signals on to it, and does the talking to the
network, so that the supervisor's children are the job and nothing else.
"""

import marshal
import os
import signal
import time
from functools import partial
from typing import NoReturn

from cronward.core.output.excerpt import Output
from cronward.core.run import OWN_FAILURE, Ending, Run, Verdict, own_failure
from cronward.core.verdict import signal_name, with_warning
from cronward.host.libc import adopt_orphans
from cronward.host.processes import Process, uptime
from cronward.jobs.enclosing_run import mark_as_supervisor
from cronward.jobs.job import Job
from cronward.jobs.record_end import record_end
from cronward.records import runs, schema
from cronward.records.live_output import read_live
from cronward.runner.notifier import Notifier
from cronward.runner.probes import counted_for_timeout
from cronward.runner.process.launch import Launch
from cronward.runner.process.loop import Loop
from cronward.runner.process.signals import Signals
from cronward.runner.process.supervisor import Supervisor
from cronward.runner.process.tree import JobTree, end_tree, say_once_that_orphans_escape, warning_before_end
from cronward.runner.process.watchdog import Watchdog
from cronward.runner.run_locks import RunLocks

_NO_ALERTS = 0  # The supervisor's exit code, if it leaves the guard none to send.


class Guard:
    def __init__(self, job: Job, run: Run, locks: RunLocks, signals: Signals, notifier: Notifier) -> None:
        self._job = job
        self._run = run
        self._locks = locks
        self._signals = signals
        self._notifier = notifier
        self._started = uptime()
        self._adopts_orphans = True

    def supervise(self, launch: Launch) -> Ending:
        """Run the job, record its end, and unlock."""
        lifeline, alive = os.pipe()
        reports, report = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._adopts_orphans = adopt_orphans()
        if not self._adopts_orphans:
            say_once_that_orphans_escape(self._job)
        self._job.history.close()
        try:
            if (pid := self._signals.fork()) == 0:
                os.close(alive)
                self._be_supervisor(launch, lifeline, report)
            supervisor = Process.find(pid, even_dead=True)
            status = self._wait_for(pid)
            if status == _NO_ALERTS:
                self._notifier.note_no_alerts()
            return _receive(reports) or self._clean_up_after(supervisor, status)
        finally:
            adopt_orphans(False)
            for fd in (lifeline, alive, reports, report):
                os.close(fd)

    def _be_supervisor(self, launch: Launch, lifeline: int, report: int) -> NoReturn:
        job, locks, status = self._job, self._locks, OWN_FAILURE
        try:
            os.setsid()  # A KILL to the guard's process group leaves this one to end the job.
            adopts_orphans = adopt_orphans()
            mark_as_supervisor(job.name)
            if locks.shared:
                locks.shared.lease.keep(self._signals.wake)
            counted = partial(counted_for_timeout, job, self._run)
            loop = Loop(self._signals, lifeline, locks, job.settings.timeout, counted)
            supervisor = Supervisor(job, self._run, launch, locks, self._signals, loop, adopts_orphans=adopts_orphans)
            try:
                verdict = supervisor.supervise()
            except Exception as error:
                verdict = own_failure(error)
                supervisor.end_job()
            ending = self._finish(supervisor.run, verdict, supervisor.output)
            if loop.guard_is_alive:
                os.write(report, marshal.dumps((tuple(ending.run), *ending[1:])))
            if not loop.guard_is_alive or job.history.is_in_this_process:
                self._notifier.ended(None if loop.guard_is_alive else ending)
            elif job.history.has_fallen_back:
                pass  # Asking it more could take long, and the guard sends nothing until this process has ended.
            elif self._notifier.has_no_alerts():
                status = _NO_ALERTS
            elif job.history.read(schema.is_newer):  # The guard may be unable to open it now.
                self._notifier.ended(None)
        except Exception as error:
            job.log.error("failed", own_failure(error).reason)  # The guard will only know that this process ended.
        finally:
            os._exit(status)

    def _wait_for(self, pid: int) -> int:
        """The supervisor's status."""
        watchdog = Watchdog(self._job, self._run, self._locks, self._notifier, pid)
        while not (child := os.waitpid(pid, os.WNOHANG))[0]:
            for number in self._signals.wait(watchdog.look()):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
        watchdog.close()
        return os.waitstatus_to_exitcode(child[1])

    def _clean_up_after(self, supervisor: Process | None, status: int) -> Ending:
        """The supervisor has died, and its descendants are now this process's."""
        job, born = self._job, supervisor.started if supervisor else 0
        run = next(iter(job.history.read(lambda db: runs.by_id(db, job.name, self._run.id))), self._run)
        tree = JobTree(run, os.getpid(), adopts_orphans=self._adopts_orphans, not_before=born)
        # Under a shared lock the kernel has already killed the command, which may have been the client.
        warning = warning_before_end(tree.find(), job.settings.argv if self._locks.shared else ())
        end_tree(job, tree.find, self._locks, job.settings.kill_after)
        cause = f"was killed by {signal_name(-status)}" if status < 0 else "ended unexpectedly"
        verdict = Verdict("crashed", None, f"cronward's supervisor {cause}, so the job was ended.")
        return self._finish(run, with_warning(verdict, warning), read_live(job.state, job.name, run.id))

    def _finish(self, run: Run, verdict: Verdict, output: Output) -> Ending:
        duration = uptime() - self._started
        verdict = self._locks.release_shared(self._settle_tasks(run, verdict) if self._job.has_tasks else verdict)
        ending = record_end(self._job, run, verdict, output, duration=duration)
        self._locks.local.release()
        if ending:
            return ending
        return Ending(
            run if run.outcome != "running" else run.ended(verdict, time.time(), duration), verdict.reason, ""
        )

    def _settle_tasks(self, run: Run, verdict: Verdict) -> Verdict:
        from cronward.jobs.tasks.settling import settle

        try:
            return settle(self._job, run, verdict)
        except Exception as error:  # The run's own end must still be recorded.
            self._job.log.trouble("tasks", f"Cannot record its tasks: {own_failure(error).reason}")
            return verdict


def _receive(reports: int) -> Ending | None:
    try:
        run, *text = marshal.loads(os.read(reports, 1 << 16))
    except (BlockingIOError, EOFError):
        return None
    return Ending(Run(*run), *text)
