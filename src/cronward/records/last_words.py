"""For each job and channel, the latest alert about the job's health that the channel has taken."""

from sqlite3 import Connection

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.heard import LastWord, sort_of
from cronward.core.alerts.urls import url_checksum


def note(db: Connection, channel: str, alert: Alert, at: float) -> None:
    """A channel's URL is a secret, which must not outlast the alerts that wait for it."""
    if sort := sort_of(alert.kind):
        row = (alert.job, url_checksum(channel), sort, at)
        db.execute("REPLACE INTO last_words (job, checksum, sort, at) VALUES (?, ?, ?, ?)", row)


def of_job(db: Connection, job: str, channels: list[str]) -> list[LastWord]:
    by_checksum = {url_checksum(channel): channel for channel in channels}
    rows = db.execute("SELECT checksum, sort, at FROM last_words WHERE job = ?", (job,))
    return [LastWord(by_checksum[checksum], *rest) for checksum, *rest in rows if checksum in by_checksum]
