"""What the history knows of each job, apart from its runs."""

from sqlite3 import Connection
from typing import NamedTuple

from cronward.core.alerts.policy import AlertState
from cronward.core.errors import CronwardError
from cronward.core.settings.remembered import Remembered

ALL = "*"  # No job can have this name. Its row keeps the notices that concern them all.


class JobRow(NamedTuple):
    job: str
    expected_since: float  # slots before this are not missed
    settings: str = ""  # see core.remembered
    settings_mark: int = 0
    alert_state: str = ""
    forgotten: bool = False  # kept as a row, or a config file would bring the job back
    changed_at: float = 0.0  # of the alert state

    @property
    def alerts(self) -> AlertState:
        try:
            return AlertState.from_json(self.alert_state)
        except CronwardError:
            return AlertState()  # At worst an alert is repeated, which is better than stopping the job.


def find(db: Connection, job: str) -> JobRow | None:
    row = db.execute("SELECT * FROM jobs WHERE job = ?", (job,)).fetchone()
    return JobRow(*row) if row else None


def every(db: Connection) -> list[JobRow]:
    return [JobRow(*row) for row in db.execute("SELECT * FROM jobs ORDER BY job")]


def store(db: Connection, known: JobRow) -> None:
    db.execute("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", known)


def remember(db: Connection, job: str, settings: Remembered, now: float) -> None:
    known = find(db, job) or JobRow(job, now)
    if known.forgotten or settings.timing != Remembered.from_json(known.settings).timing:
        known = known._replace(expected_since=now)
    store(db, known._replace(settings=settings.to_json(), settings_mark=settings.checksum, forgotten=False))


def any_alert_waits(db: Connection) -> bool:
    """Here rather than in the outbox, which a plain run need not import."""
    return bool(db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone())


def introduce(db: Connection, job: str, now: float) -> None:
    known = find(db, job)
    if not known or known.forgotten:
        store(db, JobRow(job, now))


def expect_from(db: Connection, job: str, now: float) -> None:
    db.execute("UPDATE jobs SET expected_since = ? WHERE job = ?", (now, job))


def forget(db: Connection, job: str, now: float) -> None:
    db.execute("PRAGMA secure_delete = ON")
    db.execute("DELETE FROM runs WHERE job = ?", (job,))
    db.execute("DELETE FROM outbox WHERE job = ?", (job,))
    store(db, JobRow(job, now, forgotten=True, changed_at=now))
