"""Alerts that wait to be sent: one row for each alert and channel, marked only after it was sent."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, literal, select, update

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.policy import retry_delay
from cronward.core.alerts.receipt import Receipt
from cronward.core.text import one_line
from cronward.monitor.channels import NamedChannel, chosen
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.schema import alerts, channel_turns, deliveries

TURN = 10.0  # Seconds after which a turn that was not renewed passes to another instance.

_WAITING = deliveries.c.sent_at.is_(None)


class ChannelTurn(NamedTuple):
    """What one instance may now send through one channel, oldest first."""

    alert_ids: list[int]
    alerts: list[Alert]
    failures: int


class Outbox:
    def __init__(self, channels: Sequence[NamedChannel], base_url: str) -> None:
        self.channels = channels
        self._base_url = base_url

    def add(self, connection: Connection, raised: Sequence[tuple[Check | None, Alert]]) -> None:
        rows = [
            {
                "check_id": check and check.id,
                "at": alert.raised_at,
                "kind": alert.kind,
                "summary": one_line(alert.reason),
                "payload": alert._replace(more=self._page_of(check)).to_json(),
            }
            for check, alert in raised
        ]
        ids = connection.scalars(insert(alerts).returning(alerts.c.id, sort_by_parameter_order=True), rows).all()
        if self.channels:
            wanted = [
                {"alert_id": alert_id, "channel_id": channel.id, "channel_name": channel.name, "attempts": 0}
                for alert_id, (check, _) in zip(ids, raised, strict=True)
                for channel in chosen(self.channels, check.channels if check else "")
            ]
            connection.execute(insert(deliveries), wanted)

    def open(self, connection: Connection, *, alone: bool) -> None:
        """Prepare for a start: add new channels, readdress the alerts of removed ones, and retry failing ones."""
        known = set(connection.scalars(select(channel_turns.c.channel_id)))
        for channel in self.channels:
            if channel.id not in known:
                connection.execute(insert(channel_turns).values(channel_id=channel.id, free_at=0, failures=0))
        if alone:
            connection.execute(update(channel_turns).values(holder=None))
        end_backoff(connection)
        self.adopt_orphans(connection)

    def adopt_orphans(self, connection: Connection) -> None:
        """Send the alerts that wait for a removed channel to the current ones, unless they have them already."""
        if not self.channels:
            return
        orphaned = _WAITING & deliveries.c.channel_id.not_in([channel.id for channel in self.channels])
        other = deliveries.alias()
        for channel in self.channels:
            has_it = exists().where(other.c.alert_id == deliveries.c.alert_id, other.c.channel_id == channel.id)
            rows = select(deliveries.c.alert_id, literal(channel.id), literal(channel.name), literal(0))
            columns = ["alert_id", "channel_id", "channel_name", "attempts"]
            connection.execute(insert(deliveries).from_select(columns, rows.where(orphaned, ~has_it).distinct()))
        connection.execute(delete(deliveries).where(orphaned))

    def _page_of(self, check: Check | None) -> str:
        return f"{self._base_url}/checks/{check.unique_key}" if check else f"{self._base_url}/"


def end_backoff(connection: Connection) -> None:
    connection.execute(update(channel_turns).where(channel_turns.c.holder.is_(None)).values(free_at=0))


def count_waiting(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(_WAITING)).scalar_one()


def next_turn_at(connection: Connection, channel_id: str) -> float | None:
    """None if nothing waits for this channel."""
    waiting = exists().where(_waiting_for(channel_id))
    query = select(channel_turns.c.free_at).where(channel_turns.c.channel_id == channel_id, waiting)
    free_at: float | None = connection.scalar(query)
    return free_at


def take_turn(connection: Connection, channel_id: str, holder: str, now: float, most: int) -> ChannelTurn | None:
    free = (channel_turns.c.channel_id == channel_id) & (channel_turns.c.free_at <= now)
    take = update(channel_turns).where(free).values(holder=holder, free_at=now + TURN)
    failures = connection.scalar(take.returning(channel_turns.c.failures))
    if failures is None:
        return None
    query = select(alerts.c.id, alerts.c.payload).join(deliveries).where(_waiting_for(channel_id))
    rows = connection.execute(query.order_by(deliveries.c.alert_id).limit(most)).all()
    if not rows:
        _set_turn(connection, channel_id, holder, holder=None, free_at=0)
        return None
    return ChannelTurn([row.id for row in rows], [Alert.from_json(row.payload) for row in rows], failures)


def renew_turn(connection: Connection, channel_id: str, holder: str, now: float) -> None:
    _set_turn(connection, channel_id, holder, free_at=now + TURN)


def end_turn(
    connection: Connection, channel_id: str, holder: str, turn: ChannelTurn, receipt: Receipt, now: float
) -> None:
    tried = _waiting_for(channel_id) & deliveries.c.alert_id.in_(turn.alert_ids)
    sent, error = receipt.arrived, receipt.cause or None
    outcome = {"attempts": deliveries.c.attempts + 1, "error": error, "sent_at": now if sent else None}
    connection.execute(update(deliveries).where(tried).values(outcome))
    failures = 0 if sent else turn.failures + 1
    delay = retry_delay(failures)
    _set_turn(connection, channel_id, holder, holder=None, failures=failures, free_at=now + delay if delay else 0)


def forget_delivered(connection: Connection, before: float) -> None:
    waiting = exists().where(deliveries.c.alert_id == alerts.c.id, _WAITING)
    connection.execute(delete(alerts).where(alerts.c.at < before, ~waiting))


def _waiting_for(channel_id: str) -> ColumnElement[bool]:
    return (deliveries.c.channel_id == channel_id) & _WAITING


def _set_turn(connection: Connection, channel_id: str, held_by: str, **values: object) -> None:
    ours = (channel_turns.c.channel_id == channel_id) & (channel_turns.c.holder == held_by)
    connection.execute(update(channel_turns).where(ours).values(values))
