"""Counts each run and each missed slot once, into its check's totals and failures."""

from cronward.core.times import NEVER
from cronward.monitor.rules import deadlines
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import OUTCOME_CODES, Check, OpenRun
from cronward.monitor.rules.ping import Ping

MOST_MISSES_AT_ONCE = 2_000  # The rest are counted at the check's next turn, so that pings need not wait.


def count_end(
    change: Change, ping: Ping, run: OpenRun | None, duration: float | None, failure: tuple[str, str]
) -> None:
    """`run` is the open run that the ping has closed, and `failure` its reason and output, if it failed."""
    check, ledger, (reason, output) = change.check, change.ledger, failure
    if run is None:
        _note_late_end(change, ping)
    started_at = run.started_at if run and run.rid == ping.rid else ping.at - (duration or 0.0)
    totals = ledger.on(started_at)
    if duration is not None:
        totals.add_duration(duration)
    if ping.details.peak_memory:
        totals.peak_memory = max(totals.peak_memory, ping.details.peak_memory)
        totals.cpu_time += ping.details.cpu_time or 0.0
    if not reason:
        totals.succeeded += 1
        return
    totals.failed += 1
    facts = {"rid": ping.rid, "host": ping.details.host, "exit_code": ping.exit_code, "duration": duration}
    ledger.keep(started_at, "failed", reason, ping=check.n_pings, output=output or None, **facts)


def count_stop(change: Change, ping: Ping) -> None:
    """A person ended the run. If it hung until then, it has been counted as a failure."""
    if change.check.trouble != "hung":
        change.ledger.on(ping.at).unknown += 1


def count_hang(change: Change, run: OpenRun, deadline: float, reason: str) -> None:
    """The slots up to its deadline are the run's own. Those after it are missed."""
    change.ledger.on(run.started_at).failed += 1
    change.ledger.keep(run.started_at, "hung", reason, ping=run.n, rid=run.rid, host=run.host or None)
    change.check.missed_until = max(change.check.missed_until, deadline)


def count_misses(change: Change, until: float) -> None:
    """Count the slots up to `until` that nothing was heard of. The first of a spell, and of a day, keeps its reason."""
    check, ledger = change.check, change.ledger
    for _ in range(MOST_MISSES_AT_ONCE):
        if (slot := deadlines.uncounted_slot(check)) > until:
            return
        starts_spell = check.missed_until <= check.counted_from
        if starts_spell or ledger.day_of(slot) != ledger.day_of(check.missed_until):
            reason = f"The run was skipped. {check.blocked_by}" if check.blocked_by else "No run was reported in time."
            ledger.keep(slot, "missed", reason)
        ledger.on(slot).missed += 1
        check.missed_until = slot


def end_spell(change: Change, now: float) -> None:
    """A silent job runs again, for its latest slot. The earlier ones never ran, although their grace is not over."""
    check = change.check
    if _is_silent(check):
        count_misses(change, deadlines.slot_before_latest(check, now))


def pass_over_gap(change: Change, start: float, end: float) -> None:
    """A silent job may have reported while the monitor was down, so the slots of that time are not counted."""
    check = change.check
    if _is_silent(check):
        count_misses(change, start - deadlines.CLOCK_SKEW)
        check.missed_until = max(check.missed_until, end)
        deadlines.refresh(check)


def _note_late_end(change: Change, ping: Ping) -> None:
    """An end with no open run may be that of a run that was closed as hung."""
    check = change.check
    if OUTCOME_CODES["hung"] in check.recent if ping.rid else check.trouble == "hung":
        change.ledger.late_ends.append(ping.rid)


def _is_silent(check: Check) -> bool:
    return check.trouble in ("missed", "hung") and deadlines.uncounted_slot(check) != NEVER
