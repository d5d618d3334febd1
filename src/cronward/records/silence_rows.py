"""What `watch` remembers of a dead cron daemon: the incident, and the jobs that it stands for."""

from collections.abc import Collection, Mapping
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.silence import Silence

WHOLE_HOST = ""  # In place of a job's name, here and in the outbox.


class StoredSilence(NamedTuple):
    incident: Silence | None
    spared: Mapping[str, float]  # Until when each job's miss gets no alert of its own.


def load(db: Connection) -> StoredSilence:
    rows = db.execute("SELECT job, incident, spared_until FROM silence").fetchall()
    incident = next((Silence.from_json(text) for job, text, _ in rows if job == WHOLE_HOST), None)
    return StoredSilence(incident, {job: until for job, _, until in rows if job != WHOLE_HOST})


def store(db: Connection, stored: StoredSilence) -> None:
    db.execute("DELETE FROM silence")
    db.executemany("INSERT INTO silence VALUES (?, '', ?)", stored.spared.items())
    if stored.incident:
        db.execute("INSERT INTO silence VALUES (?, ?, 0)", (WHOLE_HOST, stored.incident.to_json()))


def drop_alerts_except(db: Connection, channels: Collection[str]) -> None:
    """An alert that lists jobs is never readdressed: another channel may not hear of the same ones."""
    waiting = {channel for (channel,) in db.execute("SELECT channel FROM outbox WHERE job = ?", (WHOLE_HOST,))}
    gone = [(WHOLE_HOST, channel) for channel in waiting if channel not in channels]
    db.executemany("DELETE FROM outbox WHERE job = ? AND channel = ?", gone)
