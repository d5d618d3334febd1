"""Alerts that wait to be sent: one delivery for each alert and channel, marked after it was sent."""

import os
from collections.abc import Collection, Mapping, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.alert import ASIDES, Alert, merge
from cronward.core.delivery.pending import MOST_UNANSWERED
from cronward.core.errors import CronwardError
from cronward.host.processes import Process, identity_of, pid_scope, uptime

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
    claimed_by: str

    def is_claimed(self, now: float) -> bool:
        return is_claimed(self.claimed_at, self.claimed_by, now)

    def read(self) -> Alert:
        """A damaged delivery still says that there was one, and does not block those behind it."""
        try:
            return Alert.from_json(self.alert)
        except CronwardError as error:
            return Alert("notice", self.job, "", str(error), self.tried_at)


def claimant() -> str:
    """This process, and this moment by a clock that never steps."""
    return f"{identity_of(os.getpid())} {uptime()} {pid_scope()}"


def is_claimed(claimed_at: float, claimed_by: str, now: float) -> bool:
    """A step of the clock must not end the claim of a sender that lives: its alert would come again, out of order."""
    if abs(now - claimed_at) < CLAIM_LASTS:
        return True
    if not (claimed_at and claimed_by):
        return False
    identity, since, scope = claimed_by.split(" ", 2)
    return scope == pid_scope() and uptime() - float(since) < CLAIM_LASTS and bool(Process.named(identity))


def post(db: Connection, alert: Alert, channels: Sequence[str]) -> None:
    alert_id = os.urandom(8).hex()
    readdress(db, alert.job, channels)
    earlier = waiting(db, alert.job)
    addressed = {channel for (channel,) in db.execute("SELECT channel FROM outbox WHERE job = ?", (alert.job,))}
    for channel in channels:
        # A new channel gets what waits first. Readdressed later, an old failure would come after its recovery.
        for delivery in earlier if channel not in addressed else ():
            _copy(db, delivery, channel)
        add(db, alert, channel, alert_id)
        _merge_oldest(db, alert.job, channel, alert.raised_at)
    # News is worth a try at once, and so are the job's alerts that must go before it.
    db.execute("UPDATE outbox SET tried_at = 0 WHERE job = ? AND unanswered < ?", (alert.job, MOST_UNANSWERED))


def waiting(db: Connection, job: str) -> list[Delivery]:
    return _select(db, "job = ? AND sent = 0 ORDER BY position", job)


def waiting_for(db: Connection, channel: str) -> list[Delivery]:
    return _select(db, "channel = ? AND sent = 0 ORDER BY position", channel)


def waiting_at(db: Connection, position: int) -> Delivery | None:
    return next(iter(_select(db, "position = ? AND sent = 0", position)), None)


def still_waiting(db: Connection, delivery: Delivery) -> Delivery | None:
    """Its position may have changed."""
    found = _select(db, "alert_id = ? AND channel = ? AND sent = 0", delivery.alert_id, delivery.channel)
    return next(iter(found), None)


def drop_at_merge(fallback: Connection, alert_id: str, channel: str, job: str) -> bool:
    """For a delivery that the fallback has taken over, or seen arrive. False if that was noted already."""
    return bool(fallback.execute("INSERT OR IGNORE INTO borrowed VALUES (?, ?, ?)", (alert_id, channel, job)).rowcount)


def waiting_jobs(db: Connection) -> list[str]:
    return [job for (job,) in db.execute("SELECT DISTINCT job FROM outbox WHERE sent = 0")]


def waiting_channels(db: Connection) -> list[str]:
    return [channel for (channel,) in db.execute("SELECT DISTINCT channel FROM outbox WHERE sent = 0")]


def misaddressed(db: Connection, job: str, channels: Sequence[str]) -> list[Delivery]:
    """Deliveries for channels that the job no longer has. With none at all, the old ones are the only hope."""
    return [delivery for delivery in waiting(db, job) if channels and delivery.channel not in channels]


def readdress(db: Connection, job: str, channels: Sequence[str]) -> None:
    for delivery in misaddressed(db, job, channels):
        for channel in channels:
            _copy(db, delivery, channel)
        db.execute("DELETE FROM outbox WHERE position = ?", (delivery.position,))
    drop_finished(db, job)


def spread_untried(db: Connection, job: str, channels: Sequence[str]) -> None:
    """Address the job's alerts that have not been tried yet to these channels too. A test is for its own channel."""
    for delivery in waiting(db, job):
        for channel in channels if not delivery.tries and delivery.read().kind != "test" else ():
            _copy(db, delivery, channel)


def withdraw(db: Connection, job: str, channels: Collection[str]) -> None:
    """Drop what waits for channels that must not hear of the job, even if it has no other."""
    db.executemany("DELETE FROM outbox WHERE job = ? AND channel = ?", [(job, channel) for channel in channels])
    drop_finished(db, job)


def readdress_all(db: Connection, channels: Mapping[str, Sequence[str]]) -> None:
    for job, current in channels.items():
        readdress(db, job, current)


def add(db: Connection, alert: Alert, channel: str, alert_id: str = "") -> None:
    db.execute(
        "INSERT OR IGNORE INTO outbox (alert_id, job, channel, alert, kind) VALUES (?, ?, ?, ?, ?)",
        (alert_id or os.urandom(8).hex(), alert.job, channel, alert.to_json(), alert.kind),
    )


def drop_finished(db: Connection, job: str) -> None:
    """A sent row stays while its alert waits for another channel, so that `readdress` knows who has had it."""
    db.execute(
        "DELETE FROM outbox WHERE job = :job"
        " AND alert_id NOT IN (SELECT alert_id FROM outbox WHERE job = :job AND sent = 0)",
        {"job": job},
    )


def _copy(db: Connection, delivery: Delivery, channel: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO outbox (alert_id, job, channel, alert, kind)"
        " SELECT alert_id, job, ?, alert, kind FROM outbox WHERE position = ?",
        (channel, delivery.position),
    )


def _merge_oldest(db: Connection, job: str, channel: str, now: float) -> None:
    idle = [each for each in waiting(db, job) if each.channel == channel and not each.is_claimed(now)]
    if len(idle) > DELIVERIES_KEPT:
        first, second = idle[:2]
        merged = merge([first.read(), second.read()])
        # Filed as a recovery it could be dropped as outdated, and with it the trouble that it lists.
        kind = next((each.kind for each in merged.merged if each.kind not in (*ASIDES, "recovered")), merged.kind)
        db.execute("UPDATE outbox SET alert = ?, kind = ? WHERE position = ?", (merged.to_json(), kind, first.position))
        db.execute("DELETE FROM outbox WHERE position = ?", (second.position,))
        drop_finished(db, job)


def _select(db: Connection, where: str, *parameters: object) -> list[Delivery]:
    rows = db.execute(f"SELECT {', '.join(Delivery._fields)} FROM outbox WHERE {where}", parameters)
    return [Delivery(*row) for row in rows]


def newest_alert(db: Connection) -> str:
    """Its id, or nothing if no alert waits."""
    row = db.execute("SELECT alert_id FROM outbox ORDER BY position DESC LIMIT 1").fetchone()
    return row[0] if row else ""
