"""A check as it is being changed, with all that has to be stored in the same transaction."""

import json
from typing import Any, NamedTuple

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import AlertState, as_told_before, decide
from cronward.core.run import Event
from cronward.core.times import stamp
from cronward.monitor.limits import MOST_HELD_NOTICES, OUTCOMES_KEPT
from cronward.monitor.rules.action import Action
from cronward.monitor.rules.audience import Audience, told_by_host
from cronward.monitor.rules.check import OUTCOME_CODES, Check, OpenRun
from cronward.monitor.rules.deadlines import policy
from cronward.monitor.rules.totals import Ledger


class Flip(NamedTuple):
    at: float
    status: str  # Or "missed": a miss has no ping, so its time is stored here.
    reason: str


class AbandonedRun(NamedTuple):
    """A run that was closed with no ping to end it."""

    start: int  # The number of its start ping.
    outcome: str
    reason: str
    duration: float | None


class Lapse(NamedTuple):
    """A ping has not come. If the check's host turns out to be silent, the check's own alert is taken back."""

    due_at: float
    alert_state: str  # From before.
    alerts_before: int


class Change:
    def __init__(self, check: Check, audience: Audience | None = None) -> None:
        self.check = check
        self.audience = audience or Audience()
        self.told: dict[Alert, set[str]] = {}  # The channels that have one of `alerts` from the job's host.
        self.flips: list[Flip] = []
        self.alerts: list[Alert] = []
        self.actions: list[Action] = []
        self.abandoned: list[AbandonedRun] = []
        self.lapse: Lapse | None = None
        self.ledger = Ledger(check)

    def flip(self, status: str, at: float, reason: str = "") -> None:
        check = self.check
        if status != check.status:
            self.flips.append(Flip(at, status, reason))
        check.status, check.resumed_down = status, False
        if status != "paused":
            check.paused_by = check.paused_until = None
            check.muted, check.muted_troubles = False, 0

    def conclude(self, outcome: str, at: float, reason: str = "") -> None:
        """Record a run's outcome, and go up or down by it. A muted check, or one that its job paused, stays paused."""
        check, succeeded = self.check, outcome == "success"
        self.note(outcome)
        check.in_silence &= outcome in ("missed", "hung")
        check.trouble, check.reason, check.blocked_by = None if succeeded else outcome, reason, ""
        if check.muted:
            check.muted_troubles = 0 if succeeded else check.muted_troubles + 1
        elif check.paused_by != "job":
            self.flip("up" if succeeded else "down", at, reason)
        if outcome == "missed":
            self.flips.append(Flip(at, "missed", reason))

    def note_lapse(self, due_at: float) -> None:
        self.lapse = self.lapse or Lapse(due_at, self.check.alert_state, len(self.alerts))

    def mark_worker_up(self, now: float) -> None:
        """Count a worker that has stayed up as a success, since it never ends with one."""
        if self.check.awaits_success:
            self.conclude("success", now)
            self.ledger.on(now).succeeded += 1
            self.report(Event("success", "It is running, and has stayed up."), now)
            self.check.last_ping = self.check.last_success = now

    def note(self, outcome: str) -> None:
        self.check.recent = (self.check.recent + OUTCOME_CODES[outcome])[-OUTCOMES_KEPT:]

    def abandon(self, run: OpenRun, outcome: str, reason: str, duration: float | None = None) -> None:
        self.check.runs = [other for other in self.check.runs if other.n != run.n]
        self.abandoned.append(AbandonedRun(run.n, outcome, reason, duration))
        if outcome == "unknown":
            self.ledger.on(run.started_at).unknown += 1

    def report(self, event: Event, now: float, **facts: Any) -> None:
        """Raise an alert for the event if the alert policy says so. The facts are fields of the alert."""
        check = self.check
        if check.muted and event.kind != "paused":
            return
        before = AlertState.from_json(check.alert_state)
        state, decision = decide(before, event, now, policy(check))
        if decision:
            opening = self.audience.maintenance(check, now)
            check.quiet_until = opening.until if opening else 0.0
            if opening:
                state, decision = as_told_before(state, before), None
                if event.kind == "notice":
                    self._hold(event, now)
        check.alert_state = state.to_json() if state else ""
        if decision:
            alert = Alert.of(decision, check.title, *(("", "") if check.shared else (check.host, check.user)))
            self.alerts.append(alert._replace(scope=check.unique_key, last_success=check.last_success, **facts))
            if told := told_by_host(check, self.alerts[-1], before):
                self.told[self.alerts[-1]] = told

    def report_held_notices(self, now: float) -> None:
        """Call this when the window has ended. Trouble needs no holding, since the alert state remembers it."""
        held, self.check.held_notices = self.check.held_notices, ""
        if opening := self.audience.maintenance(self.check, now):
            self.check.held_notices, self.check.quiet_until = held, opening.until
            return
        for key, reason in json.loads(held).items():
            self.report(Event("notice", reason, key), now)

    def _hold(self, notice: Event, now: float) -> None:
        held = json.loads(self.check.held_notices or "{}")
        if len(held) < MOST_HELD_NOTICES:
            held.setdefault(notice.key, f"{notice.reason} This was at {stamp(now)} UTC, in a maintenance window.")
        self.check.held_notices = json.dumps(held)
