"""What the pages read about one check, and about alerts."""

from collections import defaultdict
from datetime import UTC
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, LargeBinary, Row, func, select

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.wording import word
from cronward.core.delivery.pending import Progress
from cronward.core.text import one_line
from cronward.core.times import MINUTE
from cronward.monitor.limits import PINGS_KEPT
from cronward.monitor.rules.account import Account
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.ping import shown_text
from cronward.monitor.storage.accounts import visible
from cronward.monitor.storage.addressing import BY_HOST
from cronward.monitor.storage.outbox import OUTDATED
from cronward.monitor.storage.schema import alerts, checks, deliveries, flips, pings

LOG_SHOWN = 200  # Bytes of a logged message that the history shows.
SLOW_DELIVERY = MINUTE  # An alert that has waited this long is worth a warning, even if no attempt has failed.


class HistoryLine(NamedTuple):
    """A line of a check's history: a run, a missed slot, a logged message, a pause."""

    kind: str  # A key of `wording.LABELS`.
    at: float
    reason: str = ""
    n: int | None = None  # The ping that tells of it.
    duration: float | None = None
    host: str = ""
    has_output: bool = False


class DeliveryState(NamedTuple):
    channel: str
    sent_at: float | None
    attempts: int
    error: str | None
    retry_at: float | None
    is_held: bool
    is_outdated: bool
    is_by_host: bool


class StoredAlert(NamedTuple):
    at: float
    subject: str
    reason: str
    check_key: str | None
    deliveries: list[DeliveryState]


class Backlog(NamedTuple):
    """The alerts that one channel has not taken."""

    channel: str
    size: int
    since: float
    error: str | None


def find_ping(connection: Connection, check: Check, n: int) -> Row[*tuple[Any, ...]] | None:
    return connection.execute(select(pings).where(pings.c.check_id == check.id, pings.c.n == n)).first()


def history(connection: Connection, check: Check) -> list[HistoryLine]:
    """Newest first."""
    columns = (column for column in pings.c if column is not pings.c.body)
    opening = func.substr(pings.c.body, 1, LOG_SHOWN, type_=LargeBinary).label("opening")
    query = select(*columns, opening).where(pings.c.check_id == check.id)
    rows = connection.execute(query.order_by(pings.c.n.desc()).limit(PINGS_KEPT)).all()
    # A row of skips is one line, the latest.
    shown = [row for newer, row in pairwise([None, *rows]) if row and not (_is_skip(row) and _is_skip(newer))]
    events = [_event(row) for row in shown if row.outcome or row.kind != "start"]
    events += [HistoryLine("running", run.started_at, host=run.host) for run in check.runs]
    # Flips are kept longer than pings. Without the runs between them, older ones would look like a string of trouble.
    since = rows[-1].at if check.n_pings > len(rows) > 0 else 0
    events += _changes(connection, check, since)
    return sorted(events, key=lambda event: event.at, reverse=True)


def _is_skip(ping: Row[*tuple[Any, ...]] | None) -> bool:
    return ping is not None and ping.outcome is None and ping.reason is not None


def _event(ping: Row[*tuple[Any, ...]]) -> HistoryLine:
    opening = ping.opening or b""
    reason = ping.reason or (one_line(shown_text(opening), 100) if ping.kind == "log" else "")
    if _is_skip(ping):
        return HistoryLine("skipped", ping.at, reason, ping.n, host=ping.host or "")
    return HistoryLine(
        ping.outcome or ping.kind, ping.at, reason, ping.n, ping.duration, ping.host or "", bool(opening)
    )


def _changes(connection: Connection, check: Check, since: float) -> list[HistoryLine]:
    """The changes of state that no ping stands for."""
    query = select(flips).where(flips.c.check_id == check.id, flips.c.at >= since)
    events = []
    for flip in connection.execute(query.order_by(flips.c.at.desc()).limit(PINGS_KEPT)):
        if flip.status == "missed":
            events.append(HistoryLine("missed", flip.at, flip.reason))
        elif flip.status in ("paused", "new"):
            events.append(HistoryLine("paused" if flip.status == "paused" else "resumed", flip.at))
    return events


def latest_alerts(
    connection: Connection,
    account: Account,
    most: int,
    *,
    check: Check | None = None,
    skip: int = 0,
    waiting: bool = False,
) -> list[StoredAlert]:
    """An account that is limited to tags gets none that is about no check, or about one that was deleted."""
    query = select(alerts.c.id, alerts.c.at, alerts.c.payload, alerts.c.summary, checks.c.unique_key).outerjoin(checks)
    if check:
        query = query.where(alerts.c.check_id == check.id)
    if waiting:
        query = query.where(alerts.c.id.in_(select(deliveries.c.alert_id).where(deliveries.c.sent_at.is_(None))))
    rows = connection.execute(
        query.where(*visible(account)).order_by(alerts.c.id.desc()).offset(skip).limit(most)
    ).all()
    by_alert = _deliveries(connection, [row.id for row in rows])
    return [StoredAlert(row.at, _subject(row.payload), row.summary, row.unique_key, by_alert[row.id]) for row in rows]


def _subject(payload: str) -> str:
    """In the words that its readers got."""
    alert = Alert.from_json(payload)
    return word(alert, alert.raised_at, UTC).subject


def _deliveries(connection: Connection, alert_ids: list[int]) -> dict[int, list[DeliveryState]]:
    query = select(deliveries).where(deliveries.c.alert_id.in_(alert_ids)).order_by(deliveries.c.channel_name)
    by_alert = defaultdict(list)
    for row in connection.execute(query):
        is_held = Progress(row.attempts, row.tried_at, fate=row.fate, unanswered=row.unanswered).is_held
        retry_at = None if is_held else row.tried_at + row.backoff
        state = row.channel_name, row.sent_at, row.attempts, row.error, retry_at, is_held, row.fate == OUTDATED
        by_alert[row.alert_id].append(DeliveryState(*state, is_by_host=row.fate == BY_HOST))
    return by_alert


def backlogs(connection: Connection, now: float) -> list[Backlog]:
    waiting = (
        select(deliveries.c.channel_id, func.count().label("size"), func.min(deliveries.c.alert_id).label("oldest"))
        .where(deliveries.c.sent_at.is_(None))
        .group_by(deliveries.c.channel_id)
        .subquery()
    )
    is_oldest = (deliveries.c.alert_id == waiting.c.oldest) & (deliveries.c.channel_id == waiting.c.channel_id)
    query = (
        select(deliveries.c.channel_name, waiting.c.size, alerts.c.at, deliveries.c.error)
        .select_from(waiting.join(deliveries, is_oldest).join(alerts, alerts.c.id == waiting.c.oldest))
        .order_by(deliveries.c.channel_name)
    )
    found = [Backlog(*row) for row in connection.execute(query)]
    return [backlog for backlog in found if backlog.error or now - backlog.since > SLOW_DELIVERY]
