"""A part of revision 0002: the tables of totals and failures, filled with what the stored pings and flips show."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

from cronward.core.alerts.ping import split_body
from cronward.core.output.masking import Masker
from cronward.core.text import printable
from cronward.host.zones import load_zone

Row = sa.Row[*tuple[Any, ...]]

_COUNTS = ("succeeded", "failed", "missed", "skipped", "unknown", "timed")
_SECONDS = ("total_duration", "longest_duration", "cpu_time")
_COUNTED_AS = {"success": "succeeded", "hung": "failed"}
_RETRY_WINDOW = 300
_OUTPUT_KEPT = 10_000
_FAILURES_KEPT = 5_000

_PINGS = sa.text(
    "SELECT n, at, kind, outcome, rid, exit_code, duration, reason, host,"
    " CASE WHEN outcome = 'failed' THEN body END AS body FROM pings WHERE check_id = :id ORDER BY n"
)
_FLIPS = sa.text("SELECT at, status, reason FROM flips WHERE check_id = :id ORDER BY at")
_UPDATE = sa.text("UPDATE checks SET n_failures = :failures, totals_since = :since WHERE id = :id")


class _Past(NamedTuple):
    at: float
    outcome: str
    reason: str
    ping: Row | None = None


def add_totals() -> None:
    totals, failures = _create_tables()
    connection, now = op.get_bind(), time.time()
    for check in connection.execute(sa.text("SELECT id, tz, grace FROM checks")).all():
        pings, flips = (connection.execute(query, {"id": check.id}).all() for query in (_PINGS, _FLIPS))
        pruned_before = pings[0].at if pings and pings[0].n > 1 else 0.0
        past = sorted([*_runs(pings), *_flipped(flips, pruned_before, check.grace)], key=lambda item: item.at)
        troubles = [item for item in past if item.outcome in ("failed", "hung", "missed")][-_FAILURES_KEPT:]
        if past:
            connection.execute(totals.insert(), _totals(check, past))
        if troubles:
            connection.execute(failures.insert(), [_failure(check, *pair) for pair in enumerate(troubles, 1)])
        # Of a spell of misses, only the first was stored.
        if troubles or pruned_before:
            is_partial = pruned_before or any(item.outcome == "missed" for item in troubles)
            connection.execute(_UPDATE, {"id": check.id, "failures": len(troubles), "since": now if is_partial else 0})
    silent = "UPDATE checks SET missed_until = :now, wake_at = :now WHERE trouble IN ('missed', 'hung')"
    connection.execute(sa.text(silent), {"now": now})


def _create_tables() -> tuple[sa.Table, sa.Table]:
    for name, kind in (("n_failures", sa.Integer()), ("missed_until", sa.Double()), ("totals_since", sa.Double())):
        op.add_column("checks", sa.Column(name, kind, nullable=False, server_default=sa.text("0")))
    totals = op.create_table(
        "daily_totals",
        sa.Column("check_id", sa.BigInteger(), sa.ForeignKey("checks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("day", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in _COUNTS),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _SECONDS),
        sa.Column("peak_memory", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    failures = op.create_table(
        "failures",
        sa.Column("check_id", sa.BigInteger(), sa.ForeignKey("checks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("ping", sa.BigInteger()),
        sa.Column("rid", sa.Text()),
        sa.Column("host", sa.Text()),
        sa.Column("exit_code", sa.Integer()),
        sa.Column("duration", sa.Double()),
        sa.Column("output", sa.Text()),
    )
    op.create_index("failures_by_day", "failures", ["check_id", "day"])
    return totals, failures


def _runs(pings: Sequence[Row]) -> Iterator[_Past]:
    """Each run once: its end replaces its hang, and a repeated end is left out."""
    runs: list[Row] = []
    for ping in pings:
        if ping.outcome is None:
            if ping.reason is not None:
                yield _Past(ping.at, "skipped", "")
        elif not (same := next((run for run in reversed(runs) if ping.rid and run.rid == ping.rid), None)):
            runs.append(ping)
        elif same.kind == "start":
            runs[runs.index(same)] = ping
        elif same.outcome != ping.outcome or not (ping.host or ping.at < same.at + _RETRY_WINDOW):
            runs.append(ping)
    for run in runs:
        yield _Past(run.at if run.kind == "start" else run.at - (run.duration or 0), run.outcome, run.reason or "", run)


def _flipped(flips: Sequence[Row], pruned_before: float, grace: float) -> Iterator[_Past]:
    """The misses, and the runs that made the check go up or down and whose pings are gone."""
    misses = {flip.at for flip in flips if flip.status == "missed"}
    for flip in flips:
        if flip.status == "missed":
            yield _Past(flip.at - grace, "missed", "No run was reported in time.")
        elif flip.status in ("up", "down") and flip.at < pruned_before and flip.at not in misses:
            yield _Past(flip.at, "success" if flip.status == "up" else "failed", flip.reason)


def _day(check: Row, at: float) -> int:
    return datetime.fromtimestamp(at, load_zone(check.tz)).toordinal()


def _totals(check: Row, past: Sequence[_Past]) -> list[dict[str, float]]:
    days: dict[int, dict[str, float]] = defaultdict(lambda: dict.fromkeys((*_COUNTS, *_SECONDS, "peak_memory"), 0))
    for at, outcome, _, ping in past:
        totals = days[_day(check, at)]
        totals[_COUNTED_AS.get(outcome, outcome)] += 1
        if ping and ping.duration is not None and outcome in ("success", "failed"):
            totals["timed"] += 1
            totals["total_duration"] += ping.duration
            totals["longest_duration"] = max(totals["longest_duration"], ping.duration)
    return [{"check_id": check.id, "day": day, **totals} for day, totals in days.items()]


def _failure(check: Row, number: int, past: _Past) -> dict[str, object]:
    at, outcome, reason, ping = past
    return {
        "check_id": check.id,
        "number": number,
        "day": _day(check, at),
        "at": at,
        "outcome": outcome,
        "reason": reason,
        "ping": ping and ping.n,
        **{name: ping and getattr(ping, name) for name in ("rid", "host", "exit_code", "duration")},
        "output": _output(ping) if ping and ping.body else None,
    }


def _output(ping: Row) -> str:
    """cronward's own pings begin with the reason, and are masked already."""
    text = printable(bytes(ping.body[-_OUTPUT_KEPT:]).decode(errors="replace"))
    return split_body(text)[1] if ping.host else Masker({}).mask(text)
