"""For `watch`: when cron starts nothing any more, its jobs' misses are one incident."""

import contextlib
import time
from collections.abc import Sequence
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts import silence
from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import Policy
from cronward.core.alerts.silence import HostJob, Messages, Silence
from cronward.core.errors import CronwardError
from cronward.core.health import TAKEN_BACK, blame_step
from cronward.core.settings.layers import Layer
from cronward.core.times import NEVER
from cronward.host.processes import uptime
from cronward.host.users import host_name, user_name
from cronward.jobs.catalog import Catalog
from cronward.jobs.clock_steps import step_past, was_found_by_fast_clock
from cronward.jobs.job import Job
from cronward.jobs.open_runs import find_open_runs
from cronward.jobs.other_users import for_other_users
from cronward.jobs.reporting.addressing import channels_of, maintenance_of
from cronward.jobs.status import JobStatus, lateness_of, status_of
from cronward.notify.channel_marks import MarkOf, mark_of
from cronward.records import job_rows, outbox, silence_rows
from cronward.records.history import History
from cronward.records.silence_rows import WHOLE_HOST, StoredSilence

_TIME_TO_LOOK = 10.0
_TIME_TO_ASK = 5.0
ADVICE = "No job has been started since then. Check that cron is running, and that the crontab is still there."


class Sighting(NamedTuple):
    job: Job
    status: JobStatus


class CronEvidence(NamedTuple):
    """What one user's jobs say of cron. Under `--all-users`, each user's pass gets that of the others."""

    user: str
    starts: Sequence[float]  # The latest of each job.
    first_misses: Sequence[float]  # Of each job that is missed, the first slot that it missed.


def evidence_of_all_users(flags: Layer) -> list[CronEvidence]:
    """Any user's run shows that cron lives. This only looks, and leaves complaints to the pass that follows."""

    def look(catalog: Catalog) -> list[CronEvidence]:
        sightings = []
        for name in catalog.names:
            with contextlib.suppress(CronwardError, OSError):
                job = catalog.job(name)
                sightings.append(Sighting(job, status_of(job, find_open_runs(job))))
        return [_evidence_in(sightings)]

    answers = for_other_users(look, CronEvidence, lambda _: None, _TIME_TO_LOOK)
    found = [each for own in answers.values() for each in own or ()]
    with contextlib.suppress(CronwardError, OSError), contextlib.closing(Catalog(flags, lambda _: None)) as catalog:
        found += look(catalog)
    return found


def _evidence_in(sightings: Sequence[Sighting]) -> CronEvidence:
    now = time.time()
    latest = (
        next((run.started_at for run in status.records.recent if not run.trial and run.started_at <= now), None)
        for _, status in sightings
    )
    misses = (status.missed_since for _, status in sightings)
    return CronEvidence(user_name(), [at for at in latest if at is not None], [at for at in misses if at is not None])


def gather_misses(
    sightings: Sequence[Sighting], all_users: Sequence[CronEvidence], marking: MarkOf = mark_of
) -> set[str]:
    """Open, continue or end the incident. Returns the jobs whose miss gets no alert of its own now."""
    everywhere = [_evidence_in(sightings), *(each for each in all_users if each.user != user_name())]
    evidence = CronEvidence(
        "", [at for each in everywhere for at in each.starts], [at for each in everywhere for at in each.first_misses]
    )
    by_history: dict[History, list[Sighting]] = {}
    for sighting in sightings:
        by_history.setdefault(sighting.job.history, []).append(sighting)
    spared: set[str] = set()
    for history, own in by_history.items():
        before = history.read(silence_rows.load)
        if before.incident or before.spared or _is_silent(evidence) or WHOLE_HOST in history.read(outbox.waiting_jobs):
            told = _told_by_monitor(own, marking) if before.incident or _is_silent(evidence) else set()
            spared |= history.write(partial(_review, sightings=own, evidence=evidence, told_by_monitor=told))
        for job, status in own:
            if status.finding and job.name in spared and job.name not in before.spared:
                job.log.error("missed", status.finding.reason)
    return spared


def _is_silent(evidence: CronEvidence) -> bool:
    heard_at = max(evidence.starts, default=0.0)
    return sum(slot > heard_at for slot in evidence.first_misses) >= silence.MISSES_FOR_SILENCE


def _told_by_monitor(sightings: Sequence[Sighting], marking: MarkOf) -> set[str]:
    """A monitor judges at the very deadline, so it is nearly always first."""
    missed = (job for job, status in sightings if status.missed_since is not None)
    if not (monitored := [job for job in missed if job.settings.monitor and not job.settings.shared_key]):
        return set()
    from cronward.jobs.reporting.shared_channels import told_of_silence

    return told_of_silence(monitored, uptime() + _TIME_TO_ASK, marking)


def _review(
    db: Connection, sightings: Sequence[Sighting], evidence: CronEvidence, told_by_monitor: set[str]
) -> set[str]:
    now, heard_at = time.time(), max(evidence.starts, default=0.0)
    if any(status.is_by_a_fast_clock(now) for _, status in sightings):
        return {job.name for job, status in sightings if status.missed_since is not None}
    incident, spared = silence_rows.load(db)
    missed = {each.job.name: each for each in sightings if each.status.missed_since is not None}
    spared = {name: until for name, until in spared.items() if name in missed}
    jobs = [_host_job(job, now) for job, status in sightings if _is_expected(job, status)]
    recent = sorted(
        (run for _, status in sightings for run in status.records.recent[:1]),
        key=lambda run: run.started_at,
        reverse=True,
    )

    back_at = min((at for at in evidence.starts if incident and at > incident.heard_at), default=None)
    if incident and (back_at or not jobs or now < incident.heard_at):
        _post(db, silence.end(incident, jobs, back_at or (now if jobs else None), now))
        incident, spared = None, {name: _own_alert_at(missed[name].job, back_at or now) for name in spared}
    if incident and not _is_silent(evidence):
        told_at = max(incident.told.values(), default=0.0)
        if was_found_by_fast_clock(told_at, recent, now):
            _post(db, silence.recoveries(incident, jobs, TAKEN_BACK, now))
            incident, spared = None, {}
    spared = {
        name: until
        if until == NEVER
        else min(until, _own_alert_at(missed[name].job, now))  # The clock may have been fast.
        for name, until in spared.items()
        if now < until
    }

    fresh = [each for each in missed.values() if (each.status.missed_since or 0.0) > heard_at]
    if not incident and fresh and _is_silent(evidence):
        first_seen = min(status.records.row.expected_since for _, status in fresh if status.records.row)
        incident = Silence(host_name(), heard_at or first_seen, user_name())
    if incident:
        untold = [each for each in missed.values() if "missed" not in each.status.records.alerts.told]
        for job, _ in (*fresh, *untold):
            if spared.get(job.name) != NEVER:
                incident, spared[job.name] = _joined_by(db, incident, job), NEVER
        # What the monitor has begun with a channel, it also reminds of and ends.
        ours = [job._replace(channels=[each for each in job.channels if each not in told_by_monitor]) for job in jobs]
        misses = sorted(slot for slot in evidence.first_misses if slot > heard_at)[: silence.MISSES_FOR_SILENCE]
        step = step_past(misses[-1], recent, now) if misses else 0.0
        incident, messages = silence.tell(incident, ours, f"{blame_step(step)} {ADVICE}".lstrip(), now)
        _post(db, messages)
    silence_rows.store(db, StoredSilence(incident, spared))
    silence_rows.drop_alerts_except(db, {each.stored for job, _ in sightings for each in channels_of(job.settings)})
    return set(spared)


def _is_expected(job: Job, status: JobStatus) -> bool:
    return bool(job.settings.schedule) and not (status.pause or job.is_task)


def _host_job(job: Job, now: float) -> HostJob:
    window, channels = maintenance_of(job.settings, now), [channel.stored for channel in channels_of(job.settings)]
    return HostJob(job.name, channels, job.settings.remind_every, window.until if window else 0.0)


def _joined_by(db: Connection, incident: Silence, job: Job) -> Silence:
    row = job_rows.find(db, job.name)
    if not row or row.alerts.trouble != "missed":
        return incident
    state, was_told = silence.take_over(row.alerts, Policy(job.settings.alert_after))
    job_rows.store(db, row._replace(alert_state=state.to_json() if state else "", changed_at=time.time()))
    own = Alert("missed", job.name, host_name(), "", 0.0, user_name()).incident
    return incident.owing(own, (channel.stored for channel in channels_of(job.settings))) if was_told else incident


def _own_alert_at(job: Job, back_at: float) -> float:
    timetable = job.timetable()
    return silence.still_missed_at(timetable and timetable.next_slot(back_at), lateness_of(job), back_at)


def _post(db: Connection, messages: Messages) -> None:
    for alert, channels in messages.items():
        for channel in channels:
            outbox.add(db, alert, channel)
