"""Probes look inside a job for failures that its exit code hides. Each attempt has its own."""

from collections.abc import Callable, Sequence

from cronward.core.run import Run
from cronward.core.verdict import Attempt
from cronward.jobs.job import Job
from cronward.runner.process.launch import Launch, is_php
from cronward.runner.process.relay import Relay

_SEEN_BY_THE_SHELL_PROBE = ("sh", "dash", "ash", "bash", "flock", "curl", "wget")
# What these start may be PHP without saying so, as `wp` is.
_MAY_START_PHP = (
    *("sh", "dash", "ash", "bash", "busybox", "flock"),
    *("nice", "ionice", "env", "timeout", "time", "nohup", "chronic", "cronic", "sudo"),
)


class Probe:
    def start(self, wake: Callable[[], None]) -> None:
        """Called after the fork and before the command runs: the place to start a thread."""

    def meanwhile(self) -> None:
        """Called once the command runs: the place for brief work that would otherwise delay the run's end."""

    def finish(self, attempt: Attempt) -> Attempt:
        """Once the command has ended: add what the probe saw."""
        return attempt

    def close(self) -> None:
        """Called after the last attempt, when a process that it starts is no longer taken for part of the job."""


def start_probes(job: Job, run: Run, launch: Launch, relays: Sequence[Relay]) -> tuple[Launch, list[Probe]]:
    """The launch as the probes need it, and those that apply to this command. Only those are imported."""
    probes: list[Probe] = []
    if job.settings.trust_exit_code or launch.body:
        return launch, probes
    if launch.argv[0].rpartition("/")[2] in _MAY_START_PHP or is_php(launch):
        from cronward.runner.probes.php import PhpProbe

        php = PhpProbe(job.log.masker)
        launch = php.load_into(launch)
        probes.append(php)
    if any(word.rpartition("/")[2] in _SEEN_BY_THE_SHELL_PROBE for word in launch.argv):
        from cronward.runner.probes.shell import start_shell_probe

        launch, probe = start_shell_probe(job, run.id, launch, relays)
        # It finishes first, so that the others find the output that it has kept.
        probes[:0] = [probe] if probe else []
    return launch, probes


def own_time(job: Job, run: Run, elapsed: float) -> float:
    """How much of a run's time counts against its limits: for a dispatcher, only that since its last task."""
    if not job.has_tasks:
        return elapsed
    from cronward.jobs.tasks.settling import time_outside_tasks

    try:
        outside = time_outside_tasks(job, run)
    except OSError:
        return elapsed
    return elapsed if outside is None else outside


def counted_for_timeout(job: Job, run: Run, elapsed: float) -> float:
    """A timeout under [defaults] passes to each task. The job's own one is for the whole run."""
    return own_time(job, run, elapsed) if job.settings.has_default_timeout else elapsed
