"""A check: what is expected of one job, and what has been heard from it."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from cronward.core.times import DAY, HOUR, NEVER

ASSUMED_PERIOD = DAY
RANKS = {"down": 0, "new": 1, "up": 2, "paused": 3}
OUTCOME_CODES = {"success": "s", "failed": "f", "hung": "h", "missed": "m", "unknown": "u"}
_PAUSE_REASONS = {
    "job": "The job was paused with cronward pause{by}, so no run is expected.",
    "retirement": "The job was retired{by}, so no run is expected. Its next ping brings the check back.",
    "operator": "Its check was paused on the monitor{by}, so nobody is told if it stops.",
}


class OpenRun(NamedTuple):
    """A run that has started and not ended."""

    rid: str | None
    n: int  # The number of its start ping.
    started_at: float
    timed_from: float  # Its limit counts from here: the start, or that of an earlier open run with no id.
    limit: float | None  # Its own limit, which may be NEVER; None if the grace is all it has.
    host: str
    unseen: bool = False  # The monitor was down while it ran, so its end may have been lost.
    skipped_for: bool = False  # Another run was skipped while it ran, so cron keeps calling the job.
    sign_every: float | None = None  # How often it sends a sign of life, if it has promised any.
    signed_at: float = 0.0  # The next one is counted from here.

    @property
    def is_worker(self) -> bool:
        """A cronward run with no time limit."""
        return self.limit == NEVER and bool(self.host)


@dataclass(slots=True)
class Check:
    """One row of `checks`. Each field becomes a column, so a new one needs a migration."""

    id: int
    uuid: str  # Whoever knows it can ping the check.
    unique_key: str  # Names the check to readers who must not ping it.
    badge_key: str
    created_at: float

    name: str = ""
    slug: str = ""
    tags: str = ""  # Separated by spaces.
    description: str = ""
    period: float | None = None
    schedule: str | None = None  # Wins over the period.
    tz: str = "UTC"
    grace: float = HOUR
    run_limit: float | None = None  # May be NEVER.
    alert_after: int = 1
    remind_every: float = DAY
    channels: str = ""  # Ids separated by commas. "*", or none named, means all.
    manual_resume: bool = False
    methods: str = ""
    filter_subject: bool = False
    filter_body: bool = False
    filter_http_body: bool = False
    filter_default_fail: bool = False
    start_kw: str = ""
    success_kw: str = ""
    failure_kw: str = ""
    host: str = ""
    shared: bool = False

    status: str = "new"  # A key of RANKS.
    trouble: str | None = None  # failed, hung or missed. It outlasts a pause, after which the check is down.
    reason: str = ""  # Of its trouble.
    paused_by: str | None = None  # A key of _PAUSE_REASONS.
    paused_until: float | None = None
    n_pings: int = 0
    last_ping: float | None = None  # The last success or failure.
    last_success: float | None = None
    last_duration: float | None = None
    recent: str = ""  # OUTCOME_CODES, oldest first.
    open_runs: str = ""  # JSON: see `runs`.
    ended_runs: str = ""  # Short forms of the ids of the latest runs that ended, separated by spaces.
    alert_state: str = ""
    counted_from: float = 0.0  # The job is due one period, or at the first slot, after this.
    doubt_at: float | None = None  # When to report a ping that was due while the monitor was down, if none comes.

    # These follow from the rest, and are stored so that they can be searched.
    due_at: float | None = None
    wake_at: float | None = None  # When the passing of time next changes something.
    rank: int = RANKS["new"]
    sort_name: str = ""
    search_text: str = ""

    # Added by migrations. A new field goes last.
    job: str = ""  # The name that `cronward run` was given.
    blocked_by: str = ""  # Why its latest run was skipped, if the lock's holder hangs.
    muted: bool = False  # An operator's pause that lasts whatever the job reports, and alerts nobody.
    muted_troubles: int = 0  # Failures and hangs in a row while muted, which are reported when the pause ends.
    resumed_down: bool = False  # It came out of a pause with trouble, so its next miss is news again.
    n_failures: int = 0  # The number of its latest kept failure.
    missed_until: float = 0.0  # No slot up to this time is still to be counted as missed.
    totals_since: float = 0.0  # Its totals before this were made from what an older monitor had kept, and are too low.
    pauser: str = ""  # Who made its latest pause.
    job_tags: str = ""  # Those of its tags that its job's --tag added, and so may take away.
    host_told: str = ""  # JSON: for channels that its job's host has too, what they last heard from there.
    host_window_until: float = 0.0  # The end of a maintenance window that its job's host has announced.
    quiet_until: float = 0.0  # A maintenance window holds back an alert until then.
    user: str = ""  # Whose job it is on its host.
    heard_at: float = 0.0  # Its latest ping of any kind.
    counted_before_gap: float = 0.0  # `counted_from` before the latest downtime, in case that was only a wrong clock.
    in_silence: bool = False  # Its host's incident stands for its miss or hang, which has had no alert of its own.
    held_notices: str = ""  # JSON: by their keys, the reasons of the notices that wait for a window's end.
    counted_before_pause: float = 0.0  # `counted_from` before its job's pause, until that pause costs a run.

    @property
    def title(self) -> str:
        return self.name or self.slug or f"unnamed-{self.unique_key[:8]}"

    @property
    def is_task(self) -> bool:
        """Its dispatcher then says when a run is missed."""
        return "/" in self.job

    @property
    def is_retired(self) -> bool:
        return self.paused_by == "retirement"

    @property
    def is_held_by_operator(self) -> bool:
        """Whether it has a pause that no ping changes."""
        return self.paused_by == "operator" and (self.manual_resume or self.muted)

    @property
    def why(self) -> str:
        """Why it is paused or down, or else what blocks its runs."""
        if self.paused_by:
            return _PAUSE_REASONS[self.paused_by].format(by=f" by {self.pauser}" if self.pauser else "")
        return self.reason or self.blocked_by

    @property
    def host_is_silent(self) -> bool:
        return self.in_silence and not self.resumed_down

    @property
    def awaits_success(self) -> bool:
        return self.status == "new" or self.trouble is not None

    @property
    def period_known(self) -> bool:
        """Whether it has a period or a schedule. Without either, ASSUMED_PERIOD is used."""
        return self.period is not None or self.schedule is not None

    @property
    def runs(self) -> list[OpenRun]:
        """The open runs, oldest first."""
        return [OpenRun(*fields) for fields in json.loads(self.open_runs)] if self.open_runs else []

    @runs.setter
    def runs(self, runs: list[OpenRun]) -> None:
        self.open_runs = json.dumps(runs) if runs else ""

    def waits_for(self, run: OpenRun) -> bool:
        """Whether no slot is missed while this run is open.

        A worker has no time limit. If cron keeps calling its job, those skipped runs must keep arriving instead.
        """
        expects_skips = run.skipped_for or (self.period_known and self.due_at is not None)
        return run.limit is not None and not (run.is_worker and expects_skips)

    def is_late(self, now: float) -> bool:
        """Due, but still within its grace. `storage.queries.late` asks the database the same."""
        is_due = self.status == "up" and self.due_at is not None and now >= self.due_at
        return is_due and not any(map(self.waits_for, self.runs))
