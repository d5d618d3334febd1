"""Probes look inside a job for failures that its exit code hides. Each attempt has its own."""

from collections.abc import Callable, Sequence

from cronward.core.run import Run
from cronward.core.verdict import Attempt
from cronward.jobs.job import Job
from cronward.runner.process.launch import Launch
from cronward.runner.process.relay import Relay

_SEEN_BY_THE_SHELL_PROBE = ("sh", "dash", "ash", "bash", "flock", "curl", "wget")


class Probe:
    def start(self, wake: Callable[[], None]) -> None:
        """Called after the fork and before the command runs: the place to start a thread."""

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
    if any(word.rpartition("/")[2] in _SEEN_BY_THE_SHELL_PROBE for word in launch.argv):
        from cronward.runner.probes.shell import start_shell_probe

        launch, probe = start_shell_probe(job, run.id, launch, relays)
        # It finishes first, so that the others find the output that it has kept.
        probes[:0] = [probe] if probe else []
    return launch, probes
