"""What the history knows of monitor and heartbeat URLs. A URL is a secret, so it is named by a checksum."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.urls import url_checksum
from cronward.core.settings.options import Settings
from cronward.records.job_rows import JobRow


class PingTrouble(NamedTuple):
    """A job's pings to one URL have failed since its last one that passed."""

    job: str
    checksum: str
    since: float
    problem: str = ""  # empty until it needs attention


def troubles(db: Connection, job: str) -> dict[str, PingTrouble]:
    rows = db.execute("SELECT job, checksum, since, problem FROM ping_troubles WHERE job = ?", (job,))
    return {trouble.checksum: trouble for trouble in map(PingTrouble._make, rows)}


def problem(db: Connection, row: JobRow, settings: Settings) -> str | None:
    """Why the job's pings need attention. A URL that has been corrected or removed since does not count."""
    urls = [*filter(None, [settings.monitor]), *settings.heartbeat]
    found = [trouble for trouble in troubles(db, row.job).values() if trouble.problem]
    return next((trouble.problem for trouble in found if may_still_use(row, urls, trouble.checksum)), None)


def may_still_use(row: JobRow, known_urls: Iterable[str], checksum: str) -> bool:
    """A heartbeat URL from the command line is not remembered, so only the job's next run shows that it has gone."""
    return row.remembered.own.get(Settings.heartbeat.name, False) is None or checksum in map(url_checksum, known_urls)


def checksums(db: Connection, job: str) -> set[str]:
    query = "SELECT checksum FROM ping_troubles WHERE job = ? UNION SELECT checksum FROM ping_users WHERE job = ?"
    return {checksum for (checksum,) in db.execute(query, (job, job))}


def drop_url(db: Connection, job: str, checksum: str) -> None:
    drop_trouble(db, job, checksum)
    db.execute("DELETE FROM ping_users WHERE job = ? AND checksum = ?", (job, checksum))


def store_trouble(db: Connection, trouble: PingTrouble) -> None:
    db.execute("REPLACE INTO ping_troubles (job, checksum, since, problem) VALUES (?, ?, ?, ?)", trouble)


def drop_trouble(db: Connection, job: str, checksum: str) -> None:
    db.execute("DELETE FROM ping_troubles WHERE job = ? AND checksum = ?", (job, checksum))


def last_user(db: Connection, checksum: str) -> str | None:
    """The job that last ran with this heartbeat URL or check."""
    row = db.execute("SELECT job FROM ping_users WHERE checksum = ?", (checksum,)).fetchone()
    return row[0] if row else None


def set_last_user(db: Connection, checksum: str, job: str) -> None:
    db.execute("REPLACE INTO ping_users (checksum, job) VALUES (?, ?)", (checksum, job))
