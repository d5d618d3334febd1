"""Alerts that wait to be sent: one delivery for each alert and channel, marked after it was sent."""

import os
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.alert import ASIDES, Alert, merge
from cronward.core.alerts.policy import retry_is_due
from cronward.core.errors import CronwardError
from cronward.records import job_rows, runs

DELIVERIES_KEPT = 20  # for one job and channel; beyond that the oldest are merged
CLAIM_LASTS = 20.0  # longer than any send, so a delivery is sent again only if its sender died


class Delivery(NamedTuple):
    position: int
    alert_id: str
    job: str
    channel: str
    alert: str
    tries: int
    tried_at: float
    claimed_at: float
    error: str

    def read(self) -> Alert:
        """A damaged delivery still says that there was one, and does not block those behind it."""
        try:
            return Alert.from_json(self.alert)
        except CronwardError as error:
            return Alert("notice", self.job, "", str(error), self.tried_at)

    def is_claimed(self, now: float) -> bool:
        return abs(now - self.claimed_at) < CLAIM_LASTS


def post(db: Connection, alert: Alert, channels: Sequence[str]) -> None:
    alert_id = os.urandom(8).hex()
    readdress(db, alert.job, channels)
    earlier = waiting(db, alert.job)
    addressed = {channel for (channel,) in db.execute("SELECT channel FROM outbox WHERE job = ?", (alert.job,))}
    for channel in channels:
        # A new channel gets what waits first. Readdressed later, an old failure would come after its recovery.
        for delivery in earlier if channel not in addressed else ():
            _add(db, delivery.alert_id, alert.job, channel, delivery.alert)
        _add(db, alert_id, alert.job, channel, alert.to_json())
        # News is worth a try at once, whatever the channel's backoff.
        db.execute("UPDATE outbox SET tried_at = 0 WHERE channel = ? AND sent = 0", (channel,))
        _merge_oldest(db, alert.job, channel, alert.raised_at)


def waiting(db: Connection, job: str) -> list[Delivery]:
    return _select(db, "job = ? AND sent = 0 ORDER BY position", job)


def waiting_jobs(db: Connection) -> list[str]:
    return [job for (job,) in db.execute("SELECT DISTINCT job FROM outbox WHERE sent = 0")]


def waiting_channels(db: Connection) -> list[str]:
    return [channel for (channel,) in db.execute("SELECT DISTINCT channel FROM outbox WHERE sent = 0")]


def next_due(db: Connection, channel: str, now: float) -> Delivery | None:
    """A channel's oldest delivery, unless it must wait or is being sent. No later one overtakes it."""
    for delivery in _select(db, "channel = ? AND sent = 0 ORDER BY position LIMIT 1", channel):
        if not delivery.is_claimed(now) and retry_is_due(delivery.tries, delivery.tried_at, now):
            return delivery
    return None


def claim(db: Connection, channel: str, now: float) -> Delivery | None:
    if delivery := next_due(db, channel, now):
        if _is_overtaken(db, delivery, now):
            mark_sent(db, delivery)
            return claim(db, channel, now)
        _update(db, delivery, "claimed_at = ?", now)
    return delivery


def mark_sent(db: Connection, delivery: Delivery) -> None:
    """The row stays while the alert waits for another channel, so that `readdress` knows who has had it."""
    _update(db, delivery, "sent = 1, alert = ''")
    _drop_finished(db, delivery.job)


def mark_failed(db: Connection, delivery: Delivery, error: str, now: float) -> None:
    _update(db, delivery, "tries = tries + 1, tried_at = ?, claimed_at = 0, error = ?", now, error)


def misaddressed(db: Connection, job: str, channels: Sequence[str]) -> list[Delivery]:
    """Deliveries for channels that the job no longer has. With none at all, the old ones are the only hope."""
    return [delivery for delivery in waiting(db, job) if channels and delivery.channel not in channels]


def readdress(db: Connection, job: str, channels: Sequence[str]) -> None:
    for delivery in misaddressed(db, job, channels):
        for channel in channels:
            _add(db, delivery.alert_id, job, channel, delivery.alert)
        db.execute("DELETE FROM outbox WHERE position = ?", (delivery.position,))
    _drop_finished(db, job)


def _is_overtaken(db: Connection, delivery: Delivery, now: float) -> bool:
    """Newer alerts may have gone out from the fallback meanwhile, and a channel's last word must be true.

    So a recovery is dropped if the job is in trouble again, and a trouble that is over gets a recovery behind it.
    """
    alert, row = delivery.read(), job_rows.find(db, delivery.job)
    later = (
        other.read()
        for other in waiting(db, delivery.job)
        if other.channel == delivery.channel and other.position > delivery.position
    )
    if not row or alert.kind in ASIDES or any(other.kind not in ASIDES for other in later):
        return False
    if alert.kind == "recovered":
        return row.alerts.told_at is not None
    if row.alerts.told_at is None and not row.alerts.trouble:
        recovery = Alert("recovered", alert.job, alert.host, "", now, alert.user, since=alert.raised_at)
        recovery = recovery._replace(last_success=runs.last_success(db, alert.job))
        _add(db, os.urandom(8).hex(), delivery.job, delivery.channel, recovery.to_json())
    return False


def _add(db: Connection, alert_id: str, job: str, channel: str, alert: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO outbox (alert_id, job, channel, alert) VALUES (?, ?, ?, ?)",
        (alert_id, job, channel, alert),
    )


def _merge_oldest(db: Connection, job: str, channel: str, now: float) -> None:
    deliveries = [
        delivery for delivery in waiting(db, job) if delivery.channel == channel and not delivery.is_claimed(now)
    ]
    if len(deliveries) > DELIVERIES_KEPT:
        first, second = deliveries[:2]
        _update(db, first, "alert = ?", merge([first.read(), second.read()]).to_json())
        db.execute("DELETE FROM outbox WHERE position = ?", (second.position,))
        _drop_finished(db, job)


def _drop_finished(db: Connection, job: str) -> None:
    db.execute(
        "DELETE FROM outbox WHERE job = :job"
        " AND alert_id NOT IN (SELECT alert_id FROM outbox WHERE job = :job AND sent = 0)",
        {"job": job},
    )


def _update(db: Connection, delivery: Delivery, changes: str, *parameters: object) -> None:
    where = "alert_id = ? AND channel = ?"
    db.execute(f"UPDATE outbox SET {changes} WHERE {where}", (*parameters, delivery.alert_id, delivery.channel))


def _select(db: Connection, where: str, *parameters: object) -> list[Delivery]:
    rows = db.execute(f"SELECT {', '.join(Delivery._fields)} FROM outbox WHERE {where}", parameters)
    return [Delivery(*row) for row in rows]
