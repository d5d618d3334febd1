"""What the history knows of each job, apart from its runs.

Add no column to this table: version 0.1.0, which an application may have a copy of, cannot start a job if there is one.
"""

from _sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.remembered import Remembered
from cronward.records.schema import tables

if TYPE_CHECKING:
    from cronward.core.alerts.policy import AlertState

ALL = "*"  # No job can have this name. Its row keeps the notices that concern them all.
COLUMNS = "job, expected_since, settings, settings_mark, alert_state, forgotten, changed_at"


class JobRow(NamedTuple):
    job: str
    expected_since: float  # slots before this are not missed
    settings: str = ""  # a `Remembered`, as JSON
    settings_checksum: int = 0
    alert_state: str = ""
    forgotten: bool = False  # kept as a row, or a config file would bring the job back
    changed_at: float = 0.0  # of the alert state

    @property
    def remembered(self) -> Remembered:
        return Remembered.from_json(self.settings)

    @property
    def alerts(self) -> "AlertState":
        from cronward.core.alerts.policy import AlertState

        try:
            return AlertState.from_json(self.alert_state)
        except CronwardError:
            return AlertState()  # At worst an alert is repeated, which is better than stopping the job.


def find(db: Connection, job: str) -> JobRow | None:
    row = db.execute(f"SELECT {COLUMNS} FROM jobs WHERE job = ?", (job,)).fetchone()
    return JobRow(*row) if row else None


def every(db: Connection) -> list[JobRow]:
    return [JobRow(*row) for row in db.execute(f"SELECT {COLUMNS} FROM jobs ORDER BY job")]


def tasks_of(db: Connection, dispatcher: str) -> list[JobRow]:
    bounds = (f"{dispatcher}/", f"{dispatcher}0")  # The digit 0 is the next character after the slash.
    return [JobRow(*row) for row in db.execute(f"SELECT {COLUMNS} FROM jobs WHERE job > ? AND job < ?", bounds)]


def store(db: Connection, row: JobRow) -> None:
    db.execute(f"REPLACE INTO jobs ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def remember(db: Connection, job: str, settings: Remembered, now: float) -> None:
    row = find(db, job) or JobRow(job, now)
    if row.forgotten or settings.timing != row.remembered.timing:
        row = row._replace(expected_since=now)
    store(db, row._replace(settings=settings.to_json(), settings_checksum=settings.checksum, forgotten=False))


def has_alert_state(db: Connection, job: str) -> bool:
    """Without one, a success changes nothing for the alert policy."""
    row = find(db, job)
    return bool(row and row.alert_state)


def any_alert_waits(db: Connection) -> bool:
    """This is not in the outbox's module, so that a plain run need not import that."""
    return bool(db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone())


def with_untold_failure(db: Connection) -> list[JobRow]:
    """The jobs that are failing, and of which no alert has told. It matches the JSON as text, to load no parser."""
    query = f"SELECT {COLUMNS} FROM jobs WHERE NOT forgotten AND instr(alert_state, ?) AND NOT instr(alert_state, ?)"
    return [JobRow(*row) for row in db.execute(query, ('"told_at": null', '"failures": 0'))]


def introduce(db: Connection, job: str, now: float) -> None:
    row = find(db, job)
    if not row or row.forgotten:
        store(db, JobRow(job, now))


def expect_from(db: Connection, job: str, now: float) -> None:
    db.execute("UPDATE jobs SET expected_since = ? WHERE job = ?", (now, job))


def retire(db: Connection, job: str, now: float) -> None:
    """It is no longer shown or alerted on, but its runs stay."""
    db.execute("UPDATE jobs SET forgotten = 1, alert_state = '', changed_at = ? WHERE job = ?", (now, job))


def forget(db: Connection, job: str, now: float) -> None:
    erase(db, job)
    store(db, JobRow(job, now, forgotten=True, changed_at=now))


def erase(db: Connection, job: str) -> None:
    db.execute("PRAGMA secure_delete = ON")
    for table in tables(db):
        if db.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'job'", (table,)).fetchone():
            db.execute(f"DELETE FROM {table} WHERE job = ?", (job,))
