"""The ends of crashed runs that the monitor has yet to hear of. Whoever finds a crash may be unable to send."""

from sqlite3 import Connection

from cronward.core.run import Ending
from cronward.records import runs


def add(db: Connection, ending: Ending) -> None:
    row = (ending.run.id, ending.run.job, ending.reason, ending.output)
    db.execute("REPLACE INTO waiting_pings (run_id, job, reason, output) VALUES (?, ?, ?, ?)", row)


def of_job(db: Connection, job: str) -> list[Ending]:
    rows = db.execute("SELECT run_id, reason, output FROM waiting_pings WHERE job = ? ORDER BY rowid", (job,))
    return [Ending(run, *text) for run_id, *text in rows.fetchall() for run in runs.by_id(db, job, run_id)]


def drop(db: Connection, run_id: str) -> None:
    db.execute("DELETE FROM waiting_pings WHERE run_id = ?", (run_id,))
