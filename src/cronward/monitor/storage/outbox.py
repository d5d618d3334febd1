"""Alerts that wait to be sent: one row for each alert and channel, marked only after it was sent."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, true, update

from cronward.core.alerts.alert import ASIDES, Alert
from cronward.core.delivery.pending import MOST_UNANSWERED
from cronward.core.routing import Window
from cronward.core.text import one_line
from cronward.monitor.channels import NamedChannel, chosen
from cronward.monitor.rules.audience import Audience
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.addressing import WAITING, delivery_row, readdress, waiting_channels
from cronward.monitor.storage.schema import alerts, channel_turns, checks, deliveries

OUTDATED = "outdated"  # The fate of a delivery that was given up, since it no longer held true.


class Outbox:
    def __init__(self, channels: Sequence[NamedChannel], base_url: str, windows: Sequence[Window] = ()) -> None:
        self.channels = channels
        self.audience = Audience(channels, windows)
        self._base_url = base_url

    def add(
        self,
        connection: Connection,
        raised: Sequence[tuple[Check | None, Alert]],
        told: Mapping[Alert, set[str]] | None = None,
    ) -> None:
        """`told` has the ids of the channels to which the job's host has sent an alert already."""
        rows = [self._row(check, alert) for check, alert in raised]
        ids = connection.scalars(insert(alerts).returning(alerts.c.id, sort_by_parameter_order=True), rows).all()
        addressed = []
        for alert_id, (check, alert) in zip(ids, raised, strict=True):
            # An older alert that still waits must not become the channel's last word.
            heard = told[alert] - waiting_channels(connection, check) if check and told and alert in told else ()
            addressed += [
                delivery_row(alert_id, channel, alert.raised_at if channel.id in heard else None)
                for channel in self._channels_for(check, alert)
            ]
        if addressed:
            connection.execute(insert(deliveries), addressed)
        # News is worth a try at once, and so are the check's alerts that must go before it.
        if news := {check.id for check, alert in raised if check and alert.kind not in ASIDES}:
            of_these = exists().where(alerts.c.id == deliveries.c.alert_id, alerts.c.check_id.in_(news))
            _end_backoff(connection, of_these)

    def add_for(self, connection: Connection, alert: Alert, channel_ids: Collection[str]) -> None:
        """An alert with no check, for these channels only. It is stored with their tags, so that they keep it."""
        channels = [named for named in self.channels if named.id in channel_ids]
        for tags in dict.fromkeys(named.channel.tags for named in channels) or [()]:
            row = self._row(None, alert) | {"tags": " ".join(tags)}
            alert_id = connection.execute(insert(alerts).returning(alerts.c.id), row).scalar_one()
            if rows := [delivery_row(alert_id, named) for named in channels if named.channel.tags == tags]:
                connection.execute(insert(deliveries), rows)

    def add_test(self, connection: Connection, check: Check | None, alert: Alert) -> None:
        """It takes the place of the tests that have failed, and of the same test if that still waits."""
        channel_ids = [channel.id for channel in self._channels_for(check, alert)]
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
        readdress(connection, self.channels)
        for channel in self.channels:  # It may have been given a name.
            ours = WAITING & (deliveries.c.channel_id == channel.id)
            connection.execute(update(deliveries).where(ours).values(channel_name=channel.name))
        # The windows may have changed, so what they hold back is judged again.
        connection.execute(update(checks).where(checks.c.quiet_until > 0).values(quiet_until=0, wake_at=0))

    def retag(self, connection: Connection, check_ids: Collection[int]) -> bool:
        """These checks' tags have changed. False if that cannot matter to any channel."""
        if matters := any(named.channel.tags for named in self.channels):
            readdress(connection, self.channels, check_ids)
        return matters

    def _channels_for(self, check: Check | None, alert: Alert) -> Sequence[NamedChannel]:
        if check:
            return chosen(self.channels, check.channels, check.tags)
        return self.channels if alert.kind == "test" else chosen(self.channels, "", "")

    def _row(self, check: Check | None, alert: Alert) -> dict[str, object]:
        return {
            "check_id": check and check.id,
            "tags": check.tags if check else "",
            "at": alert.raised_at,
            "kind": alert.kind,
            "summary": one_line(alert.reason),
            "payload": alert._replace(more=self._page_of(check)).to_json(),
        }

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
    # A check that is down keeps an alert that had no channel, until there is one.
    is_down = exists().where(checks.c.id == alerts.c.check_id, checks.c.status == "down")
    untold = is_down & ~exists().where(deliveries.c.alert_id == alerts.c.id)
    connection.execute(delete(alerts).where(alerts.c.at < before, ~waiting, ~untold))


def _end_backoff(connection: Connection, which: ColumnElement[bool]) -> None:
    backing_off = WAITING & (deliveries.c.tried_at > 0) & (deliveries.c.unanswered < MOST_UNANSWERED)
    connection.execute(update(deliveries).where(backing_off, which).values(tried_at=0))
