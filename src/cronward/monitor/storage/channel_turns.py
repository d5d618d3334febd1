"""The outbox as the delivery engine sees it. One instance at a time has a channel's turn, and sends through it."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select, update

from cronward.core.alerts.alert import ASIDES, Alert, merge
from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.outcomes import Overtaken, Tried, settle
from cronward.core.delivery.pace import MONITOR, Pace
from cronward.core.delivery.pending import Pending, Progress
from cronward.core.delivery.turns import Caller, next_turn
from cronward.monitor.storage.addressing import WAITING
from cronward.monitor.storage.outbox import give_up
from cronward.monitor.storage.schema import alerts, channel_turns, deliveries

TURN = 10.0  # Seconds after which a turn that was not renewed passes to another instance.

_CALLER = Caller(MONITOR)
_PROGRESS = ("attempts", *Progress._fields[1:])  # The columns, in the order of the fields.


class ChannelTurns:
    """`holder` names this instance."""

    def __init__(self, channel_id: str, holder: str) -> None:
        self._holder = holder
        self._turn = channel_turns.c.channel_id == channel_id
        self._ours = deliveries.c.channel_id == channel_id

    def wait(self, connection: Connection, pace: Pace, now: float) -> float:
        """How long until there is something to send and the turn is free."""
        if free_at := connection.scalar(select(channel_turns.c.free_at).where(self._turn, ~self._is_free(now))):
            return float(free_at - now)
        return next_turn(self._pending(connection), pace, _CALLER, now).wait

    def take(self, connection: Connection, pace: Pace, now: float) -> dict[Pending, Alert]:
        """The alerts to send, oldest first. With none, the turn has not been taken."""
        take = update(channel_turns).where(self._turn, self._is_free(now))
        if not connection.execute(take.values(holder=self._holder, free_at=now + TURN)).rowcount:
            return {}
        turn = next_turn(self._pending(connection), pace, _CALLER, now)
        if turn.wait:
            self._set_turn(connection, holder=None, free_at=0)
            return {}
        found = self._read(connection, [alert.id for alert in turn.alerts])
        return {alert: self._sparing_relapses(connection, alert.id, found[alert.id]) for alert in turn.alerts}

    def renew(self, connection: Connection, now: float) -> None:
        self._set_turn(connection, free_at=now + TURN)

    def end(self, connection: Connection, turn: Sequence[Pending], receipts: Sequence[Receipt], now: float) -> None:
        waiting = self._pending(connection)
        # Meanwhile an alert may have been given up, and its check deleted, which changes the name of its job.
        current = {alert.id: alert for alert in waiting}
        settled = settle(
            waiting, [alert._replace(job=current.get(alert.id, alert).job) for alert in turn], receipts, now
        )
        one = update(deliveries).where(self._ours, deliveries.c.alert_id == bindparam("alert"))
        if hurried := [{"alert": alert_id, "tried_at": 0.0} for alert_id in settled.hurried]:
            connection.execute(one, hurried)
        for overtaken in settled.overtaken:
            self._fold(connection, overtaken, now)
        if rows := [_row(tried, now) for tried in settled.tried if tried.receipt.arrived or tried.id in current]:
            connection.execute(one, rows)
        self._set_turn(connection, holder=None, free_at=0)

    def _pending(self, connection: Connection) -> list[Pending]:
        payload_if_no_check = case((alerts.c.check_id.is_(None), alerts.c.payload))
        columns = alerts.c.id, alerts.c.check_id, payload_if_no_check, alerts.c.kind
        query = select(*columns, *(deliveries.c[name] for name in _PROGRESS)).join_from(deliveries, alerts)
        rows = connection.execute(query.where(self._ours, WAITING).order_by(deliveries.c.alert_id))
        return [
            Pending(alert_id, Alert.from_json(payload).incident if payload else str(check), kind, Progress(*progress))
            for alert_id, check, payload, kind, *progress in rows
        ]

    def _read(self, connection: Connection, ids: Sequence[int]) -> dict[int, Alert]:
        query = select(alerts.c.id, func.coalesce(deliveries.c.payload, alerts.c.payload)).join_from(deliveries, alerts)
        rows = connection.execute(query.where(self._ours, deliveries.c.alert_id.in_(ids)))
        return {alert_id: Alert.from_json(payload) for alert_id, payload in rows}

    def _sparing_relapses(self, connection: Connection, alert_id: int, alert: Alert) -> Alert:
        """A host's recovery that has waited must not end the incident of a job that is in trouble again."""
        if not alert.closes:
            return alert
        later = (alerts.c.id > alert_id) & alerts.c.kind.not_in((*ASIDES, "recovered"))
        query = select(alerts.c.payload).join_from(deliveries, alerts).where(self._ours, later)
        reopened = {Alert.from_json(payload).incident for payload in connection.scalars(query)}
        return alert._replace(closes=tuple(incident for incident in alert.closes if incident not in reopened))

    def _fold(self, connection: Connection, overtaken: Overtaken, now: float) -> None:
        ids = [*overtaken.ids, overtaken.by]
        if overtaken.kept:
            found = self._read(connection, ids)
            values = dict(zip(_PROGRESS, Progress(), strict=True), payload=merge([found[i] for i in ids]).to_json())
            connection.execute(
                update(deliveries).where(self._ours, deliveries.c.alert_id == overtaken.kept).values(values)
            )
        outdated = [alert_id for alert_id in overtaken.ids if alert_id != overtaken.kept]
        give_up(connection, self._ours & deliveries.c.alert_id.in_(outdated), now)

    def _is_free(self, now: float) -> ColumnElement[bool]:
        """A claim that lasts much longer than a turn was made before the clock stepped back."""
        holder, free_at = channel_turns.c.holder, channel_turns.c.free_at
        return holder.is_(None) | (holder == self._holder) | (free_at <= now) | (free_at > now + 3 * TURN)

    def _set_turn(self, connection: Connection, **values: object) -> None:
        held = self._turn & (channel_turns.c.holder == self._holder)
        connection.execute(update(channel_turns).where(held).values(values))


def _row(tried: Tried, now: float) -> dict[str, object]:
    outcome = {"error": tried.receipt.cause or None, "sent_at": now if tried.receipt.arrived else None}
    return {"alert": tried.id, **dict(zip(_PROGRESS, tried.progress, strict=True)), **outcome}
