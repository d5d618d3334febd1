"""The outbox as the delivery engine sees it: take a channel's next turn, and record what came of it.

Runs may send through one channel side by side. Each claims the alerts of its turn, and they share the channel's pace.
"""

import os
import zlib
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.alert import ASIDES, Alert, merge
from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.outcomes import Overtaken, reached_as_digest, settle, worth_a_try
from cronward.core.delivery.pace import Pace
from cronward.core.delivery.pending import Pending, Progress
from cronward.core.delivery.turns import Caller, Turn, next_turn
from cronward.records import job_rows, last_words, outbox, runs
from cronward.records.history import HistoryConnection
from cronward.records.outbox import Delivery

_PROGRESS = ", ".join(Progress._fields)
_SET_PROGRESS = ", ".join(f"{field} = ?" for field in Progress._fields)


class Outlook(NamedTuple):
    waiting: list[Pending]
    turn: Turn


class Claim(NamedTuple):
    """The alerts that this process may now send, oldest first."""

    channel: str
    deliveries: dict[Pending, Delivery]
    pace: Pace


def look(db: Connection, channel: str, caller: Caller, now: float) -> Outlook:
    waiting = _pending(db, channel, now)
    return Outlook(waiting, next_turn(waiting, _pace(db, channel), caller, now))


def claim(db: Connection, channel: str, caller: Caller, now: float) -> Claim | Outlook:
    """The outlook, if nothing may go now."""
    while True:
        outlook = look(db, channel, caller, now)
        if not outlook.turn.alerts or outlook.turn.wait:
            return outlook
        deliveries = {alert: found for alert in outlook.turn.alerts if (found := outbox.waiting_at(db, alert.id))}
        last_words = {alert.lane: alert for alert in outlook.waiting if alert.kind not in ASIDES}.values()
        if not sum(_correct_last_word(db, deliveries[alert], now) for alert in last_words if alert in deliveries):
            break
    by = outbox.claimant()
    claims = [(now, by, alert.id) for alert in deliveries]
    db.executemany("UPDATE outbox SET claimed_at = ?, claimed_by = ? WHERE position = ?", claims)
    pace = _pace(db, channel).begin(now, caller.tempo, len(deliveries))
    db.execute("DELETE FROM channel_paces WHERE spent_until < ?", (now,))
    _store_pace(db, channel, pace)
    return Claim(channel, deliveries, pace)


def record(db: Connection, claimed: Claim, receipts: Sequence[Receipt], now: float) -> None:
    ours: dict[Pending, Receipt] = {}
    for (alert, delivery), receipt in zip(claimed.deliveries.items(), receipts, strict=True):
        # Meanwhile it may have been readdressed or forgotten, or have moved here from a fallback.
        if found := outbox.still_waiting(db, delivery):
            ours[alert._replace(id=found.position)] = receipt
        elif receipt.arrived and not isinstance(db, HistoryConnection):
            outbox.drop_at_merge(db, delivery.alert_id, delivery.channel, delivery.job)
            last_words.note(db, claimed.channel, delivery.read(), now)
    settled = settle(_pending(db, claimed.channel, now), list(ours), list(ours.values()), now)
    _hurry(db, settled.hurried)
    for overtaken in settled.overtaken:
        _fold(db, overtaken)
    db.executemany("UPDATE outbox SET claimed_at = 0, kind = ? WHERE position = ?", [(a.kind, a.id) for a in ours])
    for position, receipt, progress in settled.tried:
        if receipt.fate == "sent":
            last_words.note(db, claimed.channel, _read(db, position), now)
        if receipt.arrived:
            _mark_sent(db, position)
        else:
            query = f"UPDATE outbox SET {_SET_PROGRESS}, error = ? WHERE position = ?"
            db.execute(query, (*progress, receipt.cause, position))
    for job in {alert.job for alert in ours}:
        outbox.drop_finished(db, job)
    pace = _pace(db, claimed.channel).end(claimed.pace, was_digest=reached_as_digest(receipts))
    _store_pace(db, claimed.channel, pace)


def note_sent(db: Connection, deliveries: Sequence[Delivery], at: float) -> None:
    """These alerts have reached their channel by another way."""
    for delivery in deliveries:
        last_words.note(db, delivery.channel, delivery.read(), at)
        _mark_sent(db, delivery.position)
        outbox.drop_finished(db, delivery.job)


def note_answers(db: Connection, channels: Iterable[str], now: float) -> None:
    """These channels have taken something that was not in the outbox, such as a test."""
    for channel in channels:
        _hurry(db, worth_a_try(_pending(db, channel, now), now))


def _pending(db: Connection, channel: str, now: float) -> list[Pending]:
    rows = db.execute(
        f"SELECT position, job, kind, claimed_at, claimed_by, {_PROGRESS} FROM outbox"
        " WHERE channel = ? AND sent = 0 ORDER BY position",
        (channel,),
    ).fetchall()
    return [
        Pending(position, job, kind or _read(db, position).kind, Progress(*progress), outbox.is_claimed(at, by, now))
        for position, job, kind, at, by, *progress in rows  # A row from the first format has no kind.
    ]


def _correct_last_word(db: Connection, delivery: Delivery, now: float) -> bool:
    """Newer alerts may have gone out from the fallback meanwhile, and a channel's last word on a job must be true.

    So a recovery is dropped if the job is in trouble again, and a trouble that is over gets a recovery behind it.
    True if the outbox was changed.
    """
    alert, row = delivery.read(), job_rows.find(db, delivery.job)
    if alert.closes:
        return _spare_relapses(db, delivery.position, alert)
    if not row or alert.kind in ASIDES:
        return False
    state = row.alerts
    if alert.kind == "recovered" and state.told_at is not None:
        _mark_sent(db, delivery.position)
        outbox.drop_finished(db, delivery.job)
        return True
    if alert.kind != "recovered" and state.told_at is None and not state.trouble:
        recovery = Alert("recovered", delivery.job, alert.host, "", now, alert.user, since=alert.raised_at)
        outbox.add(db, recovery._replace(last_success=runs.last_success(db, delivery.job)), delivery.channel)
        return True
    return False


def _spare_relapses(db: Connection, position: int, recovery: Alert) -> bool:
    """A host's recovery that has waited must not end the incident of a job that is in trouble again."""
    troubled = (job for job in recovery.jobs if (row := job_rows.find(db, job)) and row.alerts.told_at is not None)
    reopened = {recovery._replace(job=job, scope="").incident for job in troubled}
    closes = tuple(incident for incident in recovery.closes if incident not in reopened)
    db.execute("UPDATE outbox SET alert = ? WHERE position = ?", (recovery._replace(closes=closes).to_json(), position))
    return closes != recovery.closes


def _fold(db: Connection, overtaken: Overtaken) -> None:
    merged = merge([_read(db, position) for position in (*overtaken.ids, overtaken.by)])
    for position in overtaken.ids:
        if position == overtaken.kept:
            query = f"UPDATE outbox SET {_SET_PROGRESS}, alert = ? WHERE position = ?"
            db.execute(query, (*Progress(), merged.to_json(), position))
        else:
            _mark_sent(db, position)


def _read(db: Connection, position: int) -> Alert:
    delivery = outbox.waiting_at(db, position)
    assert delivery
    return delivery.read()


def _mark_sent(db: Connection, position: int) -> None:
    db.execute("UPDATE outbox SET sent = 1, alert = '' WHERE position = ?", (position,))


def _hurry(db: Connection, positions: Sequence[int]) -> None:
    db.executemany("UPDATE outbox SET tried_at = 0 WHERE position = ?", [(position,) for position in positions])


def _pace(db: Connection, channel: str) -> Pace:
    row = db.execute("SELECT quiet_until, spent_until FROM channel_paces WHERE mark = ?", (_mark(channel),)).fetchone()
    return Pace(*row or ())


def _store_pace(db: Connection, channel: str, pace: Pace) -> None:
    db.execute("REPLACE INTO channel_paces VALUES (?, ?, ?)", (_mark(channel), *pace))


def _mark(channel: str) -> int:
    """A channel's URL is a secret, which must not outlast the alerts that wait for it."""
    return zlib.crc32(os.fsencode(channel))
