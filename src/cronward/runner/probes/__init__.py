"""Probes look inside a job for failures that its exit code hides. Each attempt has its own."""

from typing import Protocol

from cronward.core.run import Run
from cronward.core.verdict import Attempt
from cronward.jobs.job import Job
from cronward.runner.process.launch import Launch


class Probe(Protocol):
    def finish(self, attempt: Attempt) -> Attempt:
        """Once the command has ended: add what the probe saw, and free what it holds."""


def start_probes(job: Job, run: Run, launch: Launch) -> tuple[Launch, list[Probe]]:
    """The launch as the probes need it, and those that apply to this command. Only those are imported."""
    probes: list[Probe] = []
    if job.settings.trust_exit_code or launch.body:
        return launch, probes
    return launch, probes
