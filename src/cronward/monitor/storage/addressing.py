"""Keeps each waiting alert addressed to the channels that may hear of its check, as channels and tags change."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select

from cronward.core.alerts.alert import ASIDES
from cronward.core.alerts.heard import LastWord, sort_of
from cronward.core.routing import hears
from cronward.monitor.channels import NamedChannel, chosen
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.schema import alerts, checks, deliveries

WAITING = deliveries.c.sent_at.is_(None)
BY_HOST = "host"  # The fate of a delivery that the job's host had made already.

_OF_CHECK = deliveries.join(alerts).outerjoin(checks, checks.c.id == alerts.c.check_id)
_ABOUT_HEALTH = alerts.c.kind.not_in(ASIDES)
_WORDS_LOOKBACK = 200


def delivery_row(alert_id: int, channel: NamedChannel, told_at: float | None = None) -> dict[str, object]:
    """With `told_at`, the job's host has sent it."""
    addressed = {"alert_id": alert_id, "channel_id": channel.id, "channel_name": channel.name, "attempts": 0}
    return addressed | {"sent_at": told_at, "fate": "untried" if told_at is None else BY_HOST}


def waiting_channels(connection: Connection, check: Check) -> set[str]:
    """The ids of those for which an alert about the check's health waits."""
    query = select(deliveries.c.channel_id).join_from(deliveries, alerts)
    return set(connection.scalars(query.where(WAITING, alerts.c.check_id == check.id, _ABOUT_HEALTH)))


def last_words(connection: Connection, check: Check) -> list[LastWord]:
    """What each channel has last heard of the check from the monitor."""
    query = select(deliveries.c.channel_id, alerts.c.kind, alerts.c.at).join_from(deliveries, alerts)
    query = query.where(alerts.c.check_id == check.id, _ABOUT_HEALTH, deliveries.c.fate.in_(("sent", BY_HOST)))
    rows = connection.execute(query.order_by(alerts.c.id.desc()).limit(_WORDS_LOOKBACK)).all()
    return list({id_: LastWord(id_, sort_of(kind) or "", at) for id_, kind, at in reversed(rows)}.values())


def readdress(connection: Connection, channels: Sequence[NamedChannel], only: Collection[int] | None = None) -> None:
    """After a change of the channels, or of the tags of `only` these checks."""
    if channels:
        _adopt_orphans(connection, channels, only)
        _address_untold(connection, channels, only)


def _adopt_orphans(connection: Connection, channels: Sequence[NamedChannel], only: Collection[int] | None) -> None:
    """Alerts that wait for a channel that is gone, or must not hear of their check, go to the check's channels."""
    tags = func.coalesce(checks.c.tags, alerts.c.tags).label("tags")
    columns = deliveries.c.alert_id, deliveries.c.channel_id, alerts.c.check_id, alerts.c.kind, checks.c.channels, tags
    query = select(*columns).select_from(_OF_CHECK).where(WAITING)
    by_id = {named.id: named.channel for named in channels}
    orphans = [
        row
        for row in connection.execute(query if only is None else query.where(checks.c.id.in_(only))).all()
        if row.channel_id not in by_id
        or not (hears(by_id[row.channel_id].tags, row.tags.split()) or (row.kind == "test" and row.check_id is None))
    ]
    if not orphans:
        return
    heirs = defaultdict(set)
    for row in orphans:
        for channel in chosen(channels, row.channels or "", row.tags):
            heirs[channel].add(row.alert_id)
    for channel, alert_ids in heirs.items():
        if lacking := alert_ids & _lacking(connection, channel, only):
            connection.execute(insert(deliveries), [delivery_row(alert_id, channel) for alert_id in lacking])
    one = (deliveries.c.alert_id == bindparam("alert")) & (deliveries.c.channel_id == bindparam("channel"))
    connection.execute(delete(deliveries).where(one), [{"alert": r.alert_id, "channel": r.channel_id} for r in orphans])


def _lacking(connection: Connection, channel: NamedChannel, only: Collection[int] | None) -> set[int]:
    """The waiting alerts that the channel lacks. After a later alert of its check, one would take that back."""
    other, later = deliveries.alias(), alerts.alias()
    has_it = exists().where(other.c.alert_id == alerts.c.id, other.c.channel_id == channel.id)
    has_later = exists().where(
        (later.c.check_id == alerts.c.check_id) & (later.c.id > alerts.c.id) & later.c.kind.not_in(ASIDES),
        (other.c.alert_id == later.c.id) & (other.c.channel_id == channel.id) & other.c.sent_at.is_not(None),
    )
    query = select(alerts.c.id).join_from(deliveries, alerts).where(WAITING, ~has_it, ~has_later)
    return set(connection.scalars(query if only is None else query.where(alerts.c.check_id.in_(only))))


def _address_untold(connection: Connection, channels: Sequence[NamedChannel], only: Collection[int] | None) -> None:
    """Send the latest alert of each check that is still down, if there was no channel for it at the time."""
    latest = select(func.max(alerts.c.id)).where(alerts.c.check_id == checks.c.id, _ABOUT_HEALTH).correlate(checks)
    query = select(latest.scalar_subquery().label("alert_id"), checks.c.channels, checks.c.tags)
    query = query.where(checks.c.status == "down")
    down = (query if only is None else query.where(checks.c.id.in_(only))).subquery()
    is_addressed = exists().where(deliveries.c.alert_id == down.c.alert_id)
    untold = (
        select(down).join(alerts, alerts.c.id == down.c.alert_id).where(alerts.c.kind != "recovered", ~is_addressed)
    )
    if rows := [
        delivery_row(row.alert_id, channel)
        for row in connection.execute(untold).all()
        for channel in chosen(channels, row.channels, row.tags)
    ]:
        connection.execute(insert(deliveries), rows)
