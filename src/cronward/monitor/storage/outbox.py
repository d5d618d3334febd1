"""Alerts that wait to be sent: one row for each alert and channel, marked only after it was sent."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, literal, select, true, update

from cronward.core.alerts.alert import ASIDES, Alert
from cronward.core.delivery.pending import MOST_UNANSWERED
from cronward.core.text import one_line
from cronward.monitor.channels import NamedChannel, chosen
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.schema import alerts, channel_turns, checks, deliveries

WAITING = deliveries.c.sent_at.is_(None)
OUTDATED = "outdated"  # The fate of a delivery that was given up, since it no longer held true.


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
        named = [check.channels if check else "" for check, _ in raised]
        self._address(connection, list(zip(ids, named, strict=True)))
        # News is worth a try at once, and so are the check's alerts that must go before it.
        if news := {check.id for check, alert in raised if check and alert.kind not in ASIDES}:
            of_these = exists().where(alerts.c.id == deliveries.c.alert_id, alerts.c.check_id.in_(news))
            _end_backoff(connection, of_these)

    def add_test(self, connection: Connection, check: Check | None, alert: Alert) -> None:
        """It takes the place of the tests that have failed, and of the same test if that still waits."""
        channel_ids = [channel.id for channel in chosen(self.channels, check.channels if check else "")]
        same = alerts.c.check_id == (check.id if check else None)
        tests = select(alerts.c.id).where(alerts.c.id == deliveries.c.alert_id, alerts.c.kind == "test")
        replaced = tests.where(same | (deliveries.c.attempts > 0)).exists() & deliveries.c.channel_id.in_(channel_ids)
        give_up(connection, replaced, alert.raised_at)
        self.add(connection, [(check, alert)])

    def open(self, connection: Connection, *, alone: bool) -> None:
        """Prepare for a start: add new channels, readdress the alerts of removed ones, and retry failing ones."""
        known = set(connection.scalars(select(channel_turns.c.channel_id)))
        for channel in self.channels:
            if channel.id not in known:
                connection.execute(insert(channel_turns).values(channel_id=channel.id, free_at=0))
        if alone:
            connection.execute(update(channel_turns).values(holder=None))
        _end_backoff(connection, true())
        self.adopt_orphans(connection)
        self.address_untold(connection)

    def address_untold(self, connection: Connection) -> None:
        """Send the latest alert of each check that is still down, if there was no channel for it at the time."""
        about_health = (alerts.c.check_id == checks.c.id) & alerts.c.kind.not_in(ASIDES)
        latest = select(func.max(alerts.c.id)).where(about_health).correlate(checks).scalar_subquery()
        down = select(latest.label("alert_id"), checks.c.channels).where(checks.c.status == "down").subquery()
        is_addressed = exists().where(deliveries.c.alert_id == down.c.alert_id)
        untold = select(down).join(alerts, alerts.c.id == down.c.alert_id)
        rows = connection.execute(untold.where(alerts.c.kind != "recovered", ~is_addressed))
        self._address(connection, [(row.alert_id, row.channels) for row in rows])

    def adopt_orphans(self, connection: Connection) -> None:
        """Send the alerts that wait for a removed channel to the current ones, unless they have them already."""
        if not self.channels:
            return
        orphaned = WAITING & deliveries.c.channel_id.not_in([channel.id for channel in self.channels])
        other, later = deliveries.alias(), alerts.alias()
        for channel in self.channels:
            has_it = exists().where(other.c.alert_id == deliveries.c.alert_id, other.c.channel_id == channel.id)
            # After a later alert of its check, an old one would take that back.
            has_later = exists().where(
                alerts.c.id == deliveries.c.alert_id,
                (later.c.check_id == alerts.c.check_id) & (later.c.id > alerts.c.id) & later.c.kind.not_in(ASIDES),
                (other.c.alert_id == later.c.id) & (other.c.channel_id == channel.id) & other.c.sent_at.is_not(None),
            )
            rows = select(deliveries.c.alert_id, literal(channel.id), literal(channel.name), literal(0))
            columns = ["alert_id", "channel_id", "channel_name", "attempts"]
            missing = rows.where(orphaned, ~has_it, ~has_later).distinct()
            connection.execute(insert(deliveries).from_select(columns, missing))
        connection.execute(delete(deliveries).where(orphaned))

    def _address(self, connection: Connection, wanted: Sequence[tuple[int, str]]) -> None:
        """For each alert's id, the channels that its check names."""
        if rows := [
            {"alert_id": alert_id, "channel_id": channel.id, "channel_name": channel.name, "attempts": 0}
            for alert_id, named in wanted
            for channel in chosen(self.channels, named)
        ]:
            connection.execute(insert(deliveries), rows)

    def _page_of(self, check: Check | None) -> str:
        return f"{self._base_url}/checks/{check.unique_key}" if check else f"{self._base_url}/"


def drop_reminders(connection: Connection, check: Check, now: float) -> None:
    """For a check that is being deleted. Its first alert of a trouble, and its recovery, still go."""
    query = select(alerts.c.id, alerts.c.payload).join(deliveries).where(alerts.c.check_id == check.id, WAITING)
    waiting = {row.id: Alert.from_json(row.payload) for row in connection.execute(query)}
    if ids := [alert_id for alert_id, alert in waiting.items() if alert.reminder or alert.kind == "paused"]:
        give_up(connection, deliveries.c.alert_id.in_(ids), now)


def give_up(connection: Connection, which: ColumnElement[bool], now: float) -> None:
    connection.execute(update(deliveries).where(WAITING, which).values(sent_at=now, fate=OUTDATED))


def count_waiting(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(WAITING)).scalar_one()


def forget_delivered(connection: Connection, before: float) -> None:
    waiting = exists().where(deliveries.c.alert_id == alerts.c.id, WAITING)
    # A check that is down keeps an alert that had no channel, for `address_untold`.
    is_down = exists().where(checks.c.id == alerts.c.check_id, checks.c.status == "down")
    untold = is_down & ~exists().where(deliveries.c.alert_id == alerts.c.id)
    connection.execute(delete(alerts).where(alerts.c.at < before, ~waiting, ~untold))


def _end_backoff(connection: Connection, which: ColumnElement[bool]) -> None:
    backing_off = WAITING & (deliveries.c.tried_at > 0) & (deliveries.c.unanswered < MOST_UNANSWERED)
    connection.execute(update(deliveries).where(backing_off, which).values(tried_at=0))
