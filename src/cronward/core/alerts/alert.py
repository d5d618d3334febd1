"""An alert: the facts of one message about one job. All of its text has been masked already."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from cronward.core.alerts.policy import Decision, Kind
from cronward.core.errors import CronwardError

MERGED_KEPT = 10
JOBS_NAMED = 30
_FORMAT = 1
# These say nothing about the job's health, so they neither open nor close its incident.
ASIDES = ("paused", "notice", "test")


class Merged(NamedTuple):
    """What is kept of an alert that was merged into another."""

    raised_at: float
    kind: Kind
    reason: str
    run_id: str = ""


class Alert(NamedTuple):
    kind: Kind
    job: str
    host: str  # empty if unknown, as for a check that was never pinged
    reason: str
    raised_at: float
    user: str = ""
    scope: str = ""  # what owns the incident, if not this job of this user on this host: a check's id, say
    run_id: str = ""
    exit_code: int | None = None
    started_at: float | None = None
    duration: float | None = None
    failures: int = 0  # in a row; in a recovery, those that it ended
    repeats: int = 0  # troubles that stayed quiet since the last alert
    reminder: bool = False
    since: float | None = None  # when the trouble, or the pause, began
    last_success: float | None = None
    output: str = ""  # the end of it
    more: str = ""  # the command or URL that shows more
    merged_count: int = 0
    merged: tuple[Merged, ...] = ()  # the first of them and the latest
    # An alert about a silent host has no job.
    job_count: int = 0
    jobs: tuple[str, ...] = ()  # the first of them
    closes: tuple[str, ...] = ()  # in its recovery: the jobs' own incidents that end with it

    @classmethod
    def of(cls, decision: Decision, job: str, host: str, user: str = "") -> Self:
        """Add the facts of the run with `_replace`."""
        return cls(job=job, host=host, user=user, **decision._asdict())

    def about_jobs(self, jobs: Sequence[str]) -> Self:
        return self._replace(job_count=len(jobs), jobs=tuple(sorted(jobs)[:JOBS_NAMED]))

    @property
    def is_about_host(self) -> bool:
        return not self.job and bool(self.scope)

    @property
    def incident(self) -> str:
        """The same for a job's trouble, its reminders and its recovery, and for nothing else."""
        owner = [self.scope] if self.scope else [self.host, self.user, self.job]
        aside = [self.kind, self.reason if self.kind == "notice" else ""] if self.kind in ASIDES else []
        return "cronward-" + hashlib.sha256(json.dumps([owner, aside]).encode()).hexdigest()[:32]

    def to_json(self) -> str:
        # Version 0.1.0 may share the outbox, and cannot read an alert that has these.
        unused = () if self.is_about_host else ("job_count", "jobs", "closes")
        return json.dumps({"format": _FORMAT} | {k: v for k, v in self._asdict().items() if k not in unused})

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = json.loads(text)
            if fields.pop("format") == _FORMAT:
                fields |= {name: tuple(fields.get(name, ())) for name in ("jobs", "closes")}
                return cls(**fields | {"merged": tuple(Merged(*item) for item in fields["merged"])})
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise CronwardError("A stored alert is damaged, or was written by a newer cronward.")


def merge(alerts: Sequence[Alert]) -> Alert:
    """One alert in place of several of one job, given oldest first. It tells how things stand, and lists the rest."""
    about_health = [index for index, alert in enumerate(alerts) if alert.kind not in ASIDES]
    leader = about_health[-1] if about_health else len(alerts) - 1
    merged: list[Merged] = []
    for index, alert in enumerate(alerts):
        merged += alert.merged
        if index != leader:
            merged.append(Merged(alert.raised_at, alert.kind, alert.reason, alert.run_id))
    if len(merged) > MERGED_KEPT:
        merged = [merged[0], *merged[1 - MERGED_KEPT :]]
    count = len(alerts) - 1 + sum(alert.merged_count for alert in alerts)
    return alerts[leader]._replace(merged_count=count, merged=tuple(merged))
