"""Loads, while a job runs, the modules that judge it, record its end and queue its alert.

pip, pipx and uv upgrade in place. A module that is first imported after that may be missing, or may not fit the rest.
Sending is left out: it starts a new process anyway, and an alert that cannot be sent waits for the next run or watch.
"""

import contextlib

from cronward.jobs.job import Job

_FOR_EVERY_JOB = (
    "cronward.core.output.dump_errors",
    "cronward.core.output.masking.keys",
    "cronward.core.output.masking.patterns",
    "cronward.core.output.masking.quoted_commands",
    "cronward.core.output.masking.spellings",
    "cronward.core.output.reason",
    "cronward.core.php.endings",
    "cronward.core.php.source",
    "cronward.host.remote_clients",
    "cronward.jobs.reporting.alerts",
    "cronward.jobs.reporting.limits",
    "cronward.records.ending_mark",
    "cronward.records.fallback_db",
    "cronward.records.fallback_segment",
    "cronward.records.waiting_pings",
)
_FOR_ALERTS = ("cronward.jobs.reporting.addressing", "cronward.notify.channels")
_FOR_WINDOWS = ("cronward.host.maintenance",)
_FOR_TASKS = ("cronward.core.tasks.verdicts", "cronward.jobs.tasks.output", "cronward.jobs.tasks.settling")


def preload_the_end(job: Job) -> None:
    names = [*_FOR_EVERY_JOB]
    names += _FOR_ALERTS if job.settings.has_channels else ()
    names += _FOR_WINDOWS if job.settings.routing and job.settings.routing.windows else ()
    names += _FOR_TASKS if job.has_tasks else ()
    for name in names:
        with contextlib.suppress(Exception):  # An upgrade may be under way already. The job must not suffer for it.
            __import__(name)
