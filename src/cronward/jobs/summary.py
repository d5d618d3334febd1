"""What `status` shows of each job."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.health import NEEDS_ATTENTION, State
from cronward.core.run import Outcome
from cronward.core.settings.options import Settings
from cronward.core.times import NEVER
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.jobs.crash_recovery import record_crashes
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import label_of, maintenance_of
from cronward.jobs.status import status_of
from cronward.jobs.tasks.commands import board_entry, tasks_note
from cronward.notify.channels import Channel
from cronward.records.outbox import Delivery


class Summary(NamedTuple):
    """Its fields are those of `status --json`."""

    job: str
    user: str
    state: State
    reason: str | None
    needs_attention: bool
    last_outcome: Outcome | None
    last_reason: str | None
    last_run: float | None
    last_duration: float | None
    last_success: float | None
    failures_in_a_row: int
    recent_outcomes: list[Outcome]
    typical_duration: float | None
    schedule: str | None
    next_due: float | None
    paused_until: float | None
    undelivered_alerts: int
    delivery_error: str | None
    ping_error: str | None
    anyone_told: bool
    tags: list[str]
    maintenance: str | None  # the name of the window that is open
    maintenance_until: float | None
    dispatcher: str | None  # of a task
    tasks_note: str | None  # of a dispatcher, such as that its tasks are not seen


def summarize_all(catalog: Catalog, wanted: Sequence[str]) -> list[Summary]:
    """Those of the wanted jobs that this user has, or all of the user's jobs if none is named."""
    chosen = set(catalog.with_tasks(wanted))
    return [summarize(catalog.job(name), catalog) for name in catalog.names if name in chosen or not wanted]


def summarize(job: Job, catalog: Catalog) -> Summary:
    status = status_of(job, record_crashes(job))
    records, settings, pause = status.records, job.settings, status.pause
    last = records.recent[0] if records.recent else None
    state, reason = status.state, status.reason
    # With a mistake in its config table, its next run is bound to fail.
    if state not in NEEDS_ATTENTION and (problems := catalog.problems_of(job.name)):
        state, reason = "failing", job.mask(problems[0])
    opening = maintenance_of(settings, time.time())
    task = board_entry(job) if job.is_task else None
    dispatcher = job.name.partition("/")[0] if job.is_task else None
    pinging = catalog.job(dispatcher).settings if dispatcher and not settings.has_channels else settings
    return Summary(
        job=job.name,
        user=user_name(),
        state=state,
        reason=reason or (f"It is {pause}." if pause else None),
        needs_attention=state in NEEDS_ATTENTION or bool(records.deliveries or records.ping_problem),
        last_outcome=last.outcome if last else None,
        last_reason=last.reason or None if last else None,
        last_run=last.started_at if last else None,
        last_duration=last.duration if last else None,
        last_success=records.last_success,
        failures_in_a_row=records.alerts.failures,
        recent_outcomes=[run.outcome for run in records.recent],
        typical_duration=statistics.median(records.durations) if records.durations else None,
        schedule=task.schedule or None if task else settings.schedule,
        next_due=status.next_due,
        paused_until=pause.until if pause and pause.until != NEVER else None,
        undelivered_alerts=len({delivery.alert_id for delivery in records.deliveries}),
        delivery_error=_delivery_error(records.deliveries, settings),
        ping_error=records.ping_problem,
        anyone_told=settings.has_channels
        or any(each.has(Settings.heartbeat) or each.monitor for each in (settings, pinging)),
        dispatcher=dispatcher,
        tasks_note=None if dispatcher else tasks_note(job, records.recent, catalog.sources.configs),
        tags=list(settings.tag),
        maintenance=opening.window.name if opening else None,
        maintenance_until=opening.until if opening else None,
    )


def _delivery_error(waiting: Sequence[Delivery], settings: Settings) -> str | None:
    if failed := next((delivery for delivery in waiting if delivery.error), None):
        return f"{label_of(failed.channel, settings)}: {failed.error}"
    if any(Channel.from_stored(delivery.channel).is_stand_in for delivery in waiting):
        return "Root's watch sends this user's alerts, at its next pass."
    return None
