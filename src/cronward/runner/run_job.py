"""One run, from start to end."""

import contextlib
import os
import time
import zlib
from collections.abc import Mapping

from cronward.core.errors import CronwardError
from cronward.core.health import overdue_after
from cronward.core.output.excerpt import Output
from cronward.core.output.masking import Masker
from cronward.core.run import OWN_FAILURE, Ending, Run, own_failure
from cronward.core.settings.layers import Layer
from cronward.core.text import one_line, printable
from cronward.core.times import MINUTE, format_duration, iso
from cronward.host.processes import identity_of, pid_scope, uptime
from cronward.host.users import host_name
from cronward.jobs.job import Job
from cronward.jobs.record_end import record_end
from cronward.records import runs
from cronward.records.state_dir import is_nearly_full
from cronward.runner.due_slot import DueSlot
from cronward.runner.environment import job_environment
from cronward.runner.load_job import load_job
from cronward.runner.notifier import Notifier
from cronward.runner.process.guard import Guard
from cronward.runner.process.launch import Body, Launch, check_launch
from cronward.runner.process.loop import verdict_for
from cronward.runner.process.relay import reserve_standard_streams
from cronward.runner.process.signals import Signals
from cronward.runner.run_locks import RunLocks
from cronward.runner.skips import NotRun, check_pause

_LONGEST_COMMAND = 2000


def run_job(name: str, flags: Layer, environment: Mapping[str, str], body: Body | None = None) -> int:
    """Returns the exit code. `body` is a Python function's stand-in for the command."""
    reserve_standard_streams()
    now, run_id = time.time(), _new_id()
    with Signals() as signals:
        job, problems = load_job(name, flags, environment, run_id)
        notifier = Notifier(job, environment)
        ending = _Steps(job, _new_run(job, run_id, now), signals, notifier).go_through(problems, environment, body)
        notifier.ended(ending)
        job.history.close()
    if not ending:
        return 0
    notifier.leave_tasks(ending.run)
    return OWN_FAILURE if ending.run.exit_code is None else ending.run.exit_code


class _Steps:
    """What comes before the job's command: settings, slot, pause, environment and locks."""

    def __init__(self, job: Job, run: Run, signals: Signals, notifier: Notifier) -> None:
        self._job = job
        self._run = run
        self._signals = signals
        self._notifier = notifier
        self._locks = RunLocks(job)
        self._due: DueSlot | None = None
        self._cleanup = contextlib.ExitStack()

    def go_through(self, problems: list[str], environment: Mapping[str, str], body: Body | None) -> Ending | None:
        """None if nothing is due. Every other path ends with a record, and with the locks released."""
        try:
            return self._steps(problems, environment, body)
        except NotRun as reason:
            return self._not_run(reason)
        except Exception as error:
            return self._not_run(NotRun(self._run, own_failure(error)))
        finally:
            self._locks.local.release()
            self._cleanup.close()
            if self._due:
                self._due.close()

    def _steps(self, problems: list[str], environment: Mapping[str, str], body: Body | None) -> Ending | None:
        job, locks = self._job, self._locks

        if problems:
            self._notifier.prepare()
            raise CronwardError(" ".join(problems[:3]))

        due = self._due = DueSlot(job, self._run.started_at)
        if not due.is_due:
            due.check_passed_over(self._run)
            return None
        self._run = self._run._replace(slot=due.slot)
        variables = self._notifier.prepare()
        self._wait(due.jitter)
        check_pause(job, self._run)

        check_launch(job.settings)
        of_job, from_files = job_environment(job.settings, environment)
        variables = of_job | variables
        self._learn_secrets(variables, from_files)

        locks.take_local(self._run)
        check_pause(job, self._run)  # Again: `pause --wait` may have looked just before the lock was taken.
        self._notifier.look_for_alerts()
        if not (job.settings.trust_exit_code or job.state.problem or body):
            variables["CRONWARD_TASKS"] = self._task_stream()
        # Nothing renews the lease until the fork, so nothing after this may wait for the history or the board.
        locks.take_shared(self._run)
        self._wait(0)
        due.use_up()

        run = self._run = self._run._replace(lock=printable(locks.local.files[0].path) if locks.local.files else "")
        variables |= {"CRONWARD_JOB": job.name, "CRONWARD_RUN_ID": run.id, "CRONWARD_SLOT": iso(run.slot)}
        if locks.shared:
            variables["CRONWARD_FENCE"] = str(locks.shared.lease.fence)
        lock_fds = [lock.fd for lock in locks.local.files]
        launch = Launch(job.settings.argv, variables, job.settings.cwd, body, lock_fds, bool(locks.shared))
        return Guard(self._job, run, locks, self._signals, self._notifier).supervise(launch)

    def _task_stream(self) -> str:
        job = self._job
        if not (job.has_tasks or is_nearly_full(job.state.path)):
            return job.state.task_stream(job.name)
        from cronward.jobs.tasks.streams import stream_for_run

        return self._cleanup.enter_context(stream_for_run(job))

    def _wait(self, seconds: float) -> None:
        """Wait, and end the run if a signal has come, now or earlier. The run's time counts from afterwards."""
        if seconds:
            self._job.log.info("waiting", f"Waiting {format_duration(seconds)}, for --jitter.")
        until = uptime() + seconds
        while True:
            for number in self._signals.wait(until):
                raise NotRun(self._run, verdict_for(number))
            if uptime() >= until:
                break
        now = time.time()
        self._run = self._run._replace(started_at=now, waiting_since=now, waiting_uptime=uptime())

    def _learn_secrets(self, variables: Mapping[str, str], from_files: Mapping[str, str]) -> None:
        settings = self._job.settings
        if settings.env or settings.env_file:
            masker = Masker(variables, settings.argv, settings.urls, from_files)
            self._job = self._job._replace(log=self._job.log.but(masker=masker))
            self._run = self._run._replace(command=_command(self._job))

    def _not_run(self, reason: NotRun) -> Ending | None:
        if reason.slot_is_used and self._due:
            self._due.use_up()
        verdict = self._locks.release_shared(reason.verdict)
        return record_end(
            self._job, reason.run, verdict, Output(), duration=0.0, events=reason.events, about=reason.about
        )


def _new_run(job: Job, run_id: str, now: float) -> Run:
    settings = job.settings
    longest = max(job.history.read(lambda db: runs.success_durations(db, job.name)), default=None)
    return Run(
        id=run_id,
        job=job.name,
        host=host_name(),
        started_at=now,
        slot=now // MINUTE * MINUTE,
        command=_command(job),
        command_checksum=zlib.crc32(os.fsencode("\0".join((settings.cwd or "", *settings.argv)))),
        trial=settings.trial,
        overdue_after=overdue_after(settings, longest),
        waiting_since=now,
        waiting_uptime=uptime(),
        pid_scope=pid_scope(),
        guard=identity_of(os.getpid()),
    )


def _command(job: Job) -> str:
    return one_line(job.log.masker.mask_command(job.settings.argv), _LONGEST_COMMAND)


def _new_id() -> str:
    """A random UUID, which is what a monitor takes as a run id, without the cost of importing `uuid`."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
