"""A silent host is one incident, in place of one for each of its jobs. The monitor and `watch` both decide by this."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import HEALTHY, AlertState, Policy
from cronward.core.errors import CronwardError
from cronward.core.times import HOUR, MINUTE, NEVER, format_duration, stamp

MISSES_FOR_SILENCE = 2
SOON = HOUR  # If a job is due again this soon, its next run is waited for.
_FORMAT = 1


class HostJob(NamedTuple):
    """A job of a silent host, as far as its alerts need it."""

    label: str
    channels: Sequence[str]  # Those that may hear of it.
    remind_every: float
    quiet_until: float = 0.0  # The end of its maintenance window, if one is open.


Messages = dict[Alert, list[str]]  # Each alert, with its channels.


class Silence(NamedTuple):
    host: str
    heard_at: float  # The host's last sign of life.
    user: str = ""  # Set by `watch`, which knows one user's jobs.
    told: Mapping[str, float] = {}  # When each channel last heard of it.
    closes: Mapping[str, Sequence[str]] = {}  # For each channel, the incidents that jobs had before they joined.

    def to_json(self) -> str:
        return json.dumps({"format": _FORMAT, **self._asdict()})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if fields.pop("format") != _FORMAT:
            raise CronwardError("The record of a silent host was written by a newer cronward.")
        return cls(**fields)

    def owing(self, incident: str, channels: Iterable[str]) -> Self:
        """Its recovery now also ends this incident of a job, on the channels that heard of it."""
        more = {channel: [*self.closes.get(channel, ()), incident] for channel in channels}
        return self._replace(closes={**self.closes, **more})


def take_over(state: AlertState, policy: Policy) -> tuple[AlertState, bool]:
    """A job's alert state once its host's incident stands for its miss or hang, and whether it had an incident open.

    A job that was failing before keeps its own incident, since its host's return does not end that.
    """
    if state.failures >= policy.alert_after:
        told = tuple(sort for sort in state.told if sort == "failed")
        return state._replace(trouble="failed", told=told, keys=()), False
    kept = HEALTHY._replace(recoveries=state.recoveries, notices=state.notices, recalled_at=state.recalled_at)
    if state.failures:
        kept = kept._replace(trouble="failed", reason=state.reason, failures=state.failures, since=state.since)
    return kept, state.told_at is not None


def tell(silence: Silence, jobs: Sequence[HostJob], advice: str, now: float) -> tuple[Silence, Messages]:
    """The first alert, or a reminder, for each channel that is due one. It counts the jobs that it may hear of."""
    reason = f"Nothing has been heard from {silence.host} since {stamp(silence.heard_at)} UTC. {advice}"
    told = {channel: min(at, now) for channel, at in silence.told.items()}
    messages: Messages = {}
    for channel, heard in _by_channel(job for job in jobs if job.quiet_until <= now).items():
        told_at = told.get(channel)
        if told_at is None or now >= told_at + min(job.remind_every for job in heard):
            alert = _alert(silence, heard, reason, now)._replace(reminder=told_at is not None)
            messages.setdefault(alert, []).append(channel)
            told[channel] = now
    return silence._replace(told=told), messages


def next_telling(silence: Silence, jobs: Sequence[HostJob], now: float) -> float:
    """When a reminder is due or a maintenance window ends."""
    reminders = (
        told_at + job.remind_every for job in jobs for channel in job.channels if (told_at := silence.told.get(channel))
    )
    return min((at for at in (*reminders, *(job.quiet_until for job in jobs)) if at > now), default=NEVER)


def end(silence: Silence, jobs: Sequence[HostJob], back_at: float | None, now: float) -> Messages:
    """The recovery, for each channel that was told. Without `back_at`, the host has no job left to wait for."""
    if back_at is None:
        reason = f"{silence.host} is no longer watched: all its jobs are paused or removed."
    else:
        reason = (
            f"{silence.host} was heard from again after {format_duration(max(back_at - silence.heard_at, 0))}. "
            "A job that is still missed will be reported by itself."
        )
    return recoveries(silence, jobs, reason, now)


def recoveries(silence: Silence, jobs: Sequence[HostJob], reason: str, now: float) -> Messages:
    heard, messages = _by_channel(jobs), dict[Alert, list[str]]()
    for channel in {**silence.told, **silence.closes}:
        alert = _alert(silence, heard.get(channel, []), reason, now)
        closes = tuple(silence.closes.get(channel, ()))
        messages.setdefault(alert._replace(kind="recovered", closes=closes), []).append(channel)
    return messages


def still_missed_at(next_slot: float | None, lateness: float, back_at: float) -> float:
    """When a job that has not run since its host came back gets its own alert."""
    if next_slot is not None and next_slot <= back_at + SOON:
        return next_slot + lateness
    return back_at + max(lateness, MINUTE)


def _by_channel(jobs: Iterable[HostJob]) -> dict[str, list[HostJob]]:
    heard: dict[str, list[HostJob]] = {}
    for job in jobs:
        for channel in job.channels:
            heard.setdefault(channel, []).append(job)
    return heard


def _alert(silence: Silence, jobs: Sequence[HostJob], reason: str, now: float) -> Alert:
    alert = Alert("missed", "", silence.host, reason, now, silence.user, f"host {silence.host} {silence.user}")
    return alert.about_jobs([job.label for job in jobs])
