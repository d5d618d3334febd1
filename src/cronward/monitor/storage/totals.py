"""Stores, reads and prunes the daily totals and the failures of checks."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from cronward.core.times import HOUR
from cronward.monitor.limits import FAILURES_KEPT, OUTPUTS_KEPT
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.totals import FIELDS, MAXIMA, KeptFailure, first_day_kept
from cronward.monitor.storage.bulk import insert_rows
from cronward.monitor.storage.schema import checks, daily_totals, failures

PRUNING_ROUND = 24  # Each hour prunes one in this many checks, so that no pass holds up the pings for long.

_values = attrgetter(*FIELDS)
_FAILURE = [failures.c[name] for name in KeptFailure._fields]
_OWN = failures.c.check_id == bindparam("check")
_DROP_FAILURE = delete(failures).where(_OWN, failures.c.number == bindparam("old"))
_DROP_OUTPUT = update(failures).where(_OWN, failures.c.number == bindparam("old")).values(output=None)


def save(connection: Connection, changes: Sequence[Change]) -> None:
    days = ((c.check.id, day, *_values(totals)) for c in changes for day, totals in c.ledger.days.items())
    if rows := [dict(zip(("check_id", "day", *FIELDS), values, strict=True)) for values in days]:
        insert_rows(connection, daily_totals, rows, _adding(connection.dialect.name))
    if kept := [{"check_id": c.check.id, **failure._asdict()} for c in changes for failure in c.ledger.failures]:
        connection.execute(insert(failures), kept)
        for statement, bound in ((_DROP_FAILURE, FAILURES_KEPT), (_DROP_OUTPUT, OUTPUTS_KEPT)):
            if old := [
                {"check": row["check_id"], "old": row["number"] - bound} for row in kept if row["number"] > bound
            ]:
                connection.execute(statement, old)
    for change in changes:
        for rid in change.ledger.late_ends:
            _take_back_hang(connection, change.check.id, rid)


def failures_of(connection: Connection, check: Check, most: int, before: int | None = None) -> list[KeptFailure]:
    """Newest first, each with only the first character of its output."""
    query = select(*_FAILURE[:-1], func.substr(failures.c.output, 1, 1)).where(failures.c.check_id == check.id)
    query = query.where(failures.c.number < min(before or check.n_failures + 1, check.n_failures + 1))
    return [KeptFailure(*row) for row in connection.execute(query.order_by(failures.c.number.desc()).limit(most))]


def find_failure(connection: Connection, check: Check, number: int) -> KeptFailure | None:
    query = select(*_FAILURE).where(failures.c.check_id == check.id, failures.c.number == number)
    row = connection.execute(query).first() if number <= check.n_failures else None
    return KeptFailure(*row) if row else None


def failure_of_ping(connection: Connection, check: Check, n: int) -> int | None:
    """The number of the failure that this ping told of."""
    query = select(failures.c.number).where(failures.c.check_id == check.id, failures.c.ping == n)
    number: int | None = connection.scalar(query)
    return number


def prune(connection: Connection, now: float) -> None:
    first_day = first_day_kept(datetime.fromtimestamp(now, UTC).date()).toordinal()
    share = select(checks.c.id).where(checks.c.id % PRUNING_ROUND == int(now // HOUR) % PRUNING_ROUND)
    for table in (daily_totals, failures):
        connection.execute(delete(table).where(table.c.check_id.in_(share), table.c.day < first_day))


@cache
def _adding(dialect: str) -> str:
    """What becomes of totals for a day that has some already."""
    greater = "max" if dialect == "sqlite" else "greatest"
    merged = [
        f"{name} = {greater}(daily_totals.{name}, excluded.{name})"
        if name in MAXIMA
        else f"{name} = daily_totals.{name} + excluded.{name}"
        for name in FIELDS
    ]
    return f"ON CONFLICT (check_id, day) DO UPDATE SET {', '.join(merged)}"


def _take_back_hang(connection: Connection, check_id: int, rid: str | None) -> None:
    """A run that was counted as hung has ended after all. It counts once, by how it ended."""
    own = failures.c.check_id == check_id
    query = select(failures.c.number, failures.c.day).where(own, failures.c.outcome == "hung", failures.c.rid == rid)
    if hang := connection.execute(query.order_by(failures.c.number.desc()).limit(1)).first():
        connection.execute(update(failures).where(own, failures.c.number == hang.number).values(outcome="overran"))
        its_day = (daily_totals.c.check_id == check_id) & (daily_totals.c.day == hang.day)
        connection.execute(update(daily_totals).where(its_day).values(failed=daily_totals.c.failed - 1))
