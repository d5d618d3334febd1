"""A job's state, from its records and the time. `status`, `watch` and a skipping run all judge by this."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from cronward.core.output.masking.arguments import quote
from cronward.core.run import Event, Run
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import delay_of
from cronward.core.times import HOUR, MINUTE, NEVER, format_duration, stamp

if TYPE_CHECKING:
    from cronward.core.alerts.policy import AlertState

State = Literal["ok", "running", "failing", "overdue", "missed", "paused", "new"]
NEEDS_ATTENTION = ("failing", "overdue", "missed")
WORKER_IS_WELL_AFTER = 10 * MINUTE  # A worker never ends well, so staying up this long is its recovery.
CLOCK_SLACK = 5 * MINUTE  # A stored time that is further ahead than this comes from a wrong clock.
TAKEN_BACK = "The last alert is taken back: it came from a clock that was ahead, and has been set back since."
_TIME_TO_DIE = 45.0  # after SIGKILL, and after the longest that a busy history delays a start


class Pause(NamedTuple):
    since: float
    until: float = NEVER
    scope: Literal["job", "user", "machine"] = "job"  # The last two come from `pause --all`.

    def remedy(self, job: str) -> str:
        return f"{'sudo ' if self.scope == 'machine' else ''}cronward resume {job if self.scope == 'job' else '--all'}"

    def events(self, job: str, now: float) -> list[Event]:
        """A pause with no end is easily forgotten, and one that a fast clock has set lasts longer than was meant."""
        if self.since > now + CLOCK_SLACK:
            reason = f"It is {self}, but that start is in the future: a clock is or was wrong. To let it run:"
            return [Event("notice", f"{reason} {self.remedy(job)}", key="pause in the future")]
        reason = f"No run since it was paused. To let it run: {self.remedy(job)}"
        return [Event("paused", reason, since=self.since)] if self.until == NEVER else []

    def __str__(self) -> str:
        end = "with no end" if self.until == NEVER else f"until {stamp(self.until)} UTC"
        return f"paused{'' if self.scope == 'job' else ' with all other jobs'} since {stamp(self.since)} UTC, {end}"


def default_warn_after(longest_recent_success: float | None) -> float:
    return max(HOUR, 3 * (longest_recent_success or 0.0))


def overdue_after(settings: Settings, longest_success: float | None) -> float:
    """How long a run may last before it counts as a hang. One that outlives its timeout always does."""
    if settings.timeout:
        return min(settings.warn_after or NEVER, overdue_after_timeout(settings))
    return settings.warn_after or max(
        default_warn_after(longest_success), default_warn_after(None) + delay_of(settings)
    )


def overdue_after_timeout(settings: Settings) -> float:
    return (settings.timeout or NEVER) + settings.kill_after + _TIME_TO_DIE


def hang(run: Run, now: float) -> Event | None:
    """For a run in progress, or for the latest skip of a row behind a holder that is not ours."""
    if run.outcome == "running" and now - run.waiting_since >= run.overdue_after:
        reason = run.reason or (
            f"Still running after {format_duration(now - run.waiting_since)}; it was expected to end within"
            f" {format_duration(run.overdue_after)}. End it with: cronward stop {quote(run.job)}"
        )
        return Event("hang", reason, key=run.id)
    if run.cause == "foreign" and run.started_at - run.waiting_since >= run.overdue_after:
        reason = f"Every run has been skipped for {format_duration(run.started_at - run.waiting_since)}: {run.reason}"
        return Event("hang", reason, key=f"skips since {run.waiting_uptime or run.waiting_since}")
    return None


def called_and_expected(recent: list[Run], expected_since: float, now: float) -> tuple[float, float]:
    """When the job was last called, and since when it is expected. Times that a fast clock has left do not count."""
    starts = (run.started_at for run in recent if not run.trial)
    last_called = next((at for at in starts if at <= now + CLOCK_SLACK), 0.0)
    return last_called, expected_since if expected_since <= now else min(last_called or now, now)


def missed(job: str, slot: float, grace: float, step: float = 0.0) -> Event:
    """`step` is that of the clock, if the slot has come only by it."""
    reason = (
        f"No run started for {stamp(slot)} UTC, within a grace of {format_duration(grace)}.{blame_step(step)}"
        f" Check that cron is running and the crontab line is there; if the job is retired: cronward forget {job}"
    )
    # With a key of its own, a false miss cannot hide a real one when that slot's true time comes.
    return Event("missed", reason, key=f"slot {slot}{' after a step' if step else ''}")


def blame_step(step: float, of_what: str = "") -> str:
    """A sentence to add to an alert that a step of the clock may have caused."""
    length, cause = format_duration(round(step / MINUTE) * MINUTE), f"cause {of_what}".strip()
    return f" This host's clock has stepped forward by {length}, which may be the only {cause}." if step else ""


def state_of(
    alerts: "AlertState", finding: Event | None, *, paused: bool, running: bool, has_run: bool
) -> tuple[State, str]:
    """The state, and its reason. `finding` is a hang or a missed slot that holds now."""
    if finding:
        return ("overdue" if finding.kind == "hang" else "missed"), finding.reason
    if paused:
        return "paused", ""
    # A job that fails stays failing while it tries again, or a slow one would look well most of the time.
    if alerts.failures:
        return "failing", alerts.reason
    return ("running" if running else "ok" if has_run else "new"), ""
