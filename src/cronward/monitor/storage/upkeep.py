"""What the passing of time asks of the database: deadlines, the monitor's own heartbeat, and pruning."""

import logging
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, or_, select, update

from cronward.core.times import HOUR, MINUTE, NEVER
from cronward.monitor.limits import HISTORY_KEPT
from cronward.monitor.rules import counting, deadlines, downtime
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.passing_time import pass_time
from cronward.monitor.storage import audit, outbox, silent_hosts, totals
from cronward.monitor.storage.check_transaction import LOCKING, CheckTransaction
from cronward.monitor.storage.schema import checks, flips, server

PAGE = 500
LONGEST_PRUNING_STEP = 5 * HOUR  # It shares no factor with `totals.PRUNING_ROUND`, so each check still gets its turn.

log = logging.getLogger(__name__)

_DUE = (
    select(checks)
    .where(checks.c.wake_at <= bindparam("now"))
    .order_by(checks.c.wake_at)
    .limit(PAGE)
    .with_for_update(skip_locked=True)
)
_EARLIEST = select(func.min(checks.c.wake_at))
_ALIVE_AT = select(server.c.alive_at).with_for_update()
_BEAT = update(server)


def pass_deadlines(transaction: CheckTransaction, now: float) -> None:
    """Judge one page of due checks, so that pings are still stored when very many are due at once."""
    for change in (changes := transaction.load(_DUE, now=now)):
        try:
            pass_time(change, now)
        except Exception:  # One check that cannot be judged must not hold up the rest.
            log.exception("The check %r cannot be judged; trying again in a minute.", change.check.title)
            change.check.wake_at = now + MINUTE
    silent_hosts.gather_misses(transaction, changes, now)


def earliest_wake(connection: Connection) -> float:
    at: float | None = connection.scalar(_EARLIEST)
    return min(NEVER if at is None else at, silent_hosts.earliest_wake(connection))


def beat(connection: Connection, now: float) -> float:
    """Record that the monitor works. Returns when that was last recorded, by any instance."""
    before: float = connection.execute(_ALIVE_AT).scalar_one()
    connection.execute(_BEAT, {"alive_at": now})
    return before


def excuse_gap(transaction: CheckTransaction, start: float, end: float, host: str, leap: float = 0.0) -> int:
    """Move deadlines past the monitor's downtime, and report it. Returns how many checks were affected."""
    may_be_due = checks.c.due_at - checks.c.grace - deadlines.CLOCK_SKEW <= end
    excused = 0
    for change in _each(transaction, may_be_due | (checks.c.open_runs != "")):
        try:
            counting.pass_over_gap(change, start, end)
            excused += downtime.excuse(change.check, start, end)
        except Exception:
            log.exception("The check %r cannot be judged.", change.check.title)
    if notice := downtime.gap_notice(start, end, excused, host, leap):
        transaction.outbox.add(transaction.connection, [(None, notice)])
        transaction.has_alerts = True
    return excused


def rewind(transaction: CheckTransaction, now: float) -> None:
    """After the clock has stepped back, no stored time may stay in the future."""
    ahead = (checks.c[name] > now for name in ("counted_from", "heard_at", "missed_until"))
    for change in _each(transaction, or_(*ahead, checks.c.open_runs != "", checks.c.alert_state != "")):
        try:
            downtime.rewind(change.check, now)
        except Exception:
            log.exception("The check %r cannot be judged.", change.check.title)


def _each(transaction: CheckTransaction, which: ColumnElement[bool]) -> Iterator[Change]:
    """Saves page by page, so that memory does not grow with the number of checks."""
    query, after = LOCKING.where(checks.c.id > bindparam("after"), which).limit(PAGE), 0
    while changes := transaction.load(query, after=after):
        yield from changes
        after = changes[-1].check.id
        transaction.save()


def prune(transaction: CheckTransaction, now: float) -> None:
    """Each pass gets only a few hours further than the last, so a clock that is a year ahead deletes little."""
    if pruned_at := transaction.connection.scalar(select(server.c.pruned_at)):
        now = min(now, pruned_at + LONGEST_PRUNING_STEP)
    transaction.connection.execute(update(server).values(pruned_at=now))
    transaction.connection.execute(delete(flips).where(flips.c.at < now - HISTORY_KEPT))
    outbox.forget_delivered(transaction.connection, now - HISTORY_KEPT)
    totals.prune(transaction.connection, now)
    audit.forget_old(transaction.connection, now)
