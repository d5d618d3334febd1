"""Moves records between the history and the spare that stands in for it."""

import contextlib
import sqlite3

from cronward.core.run import Run
from cronward.records import job_rows, runs

_RUN = ", ".join(Run._fields)
_LETTER = "alert_id, job, channel, alert, sent, tries, tried_at, claimed_at, error"


def seed(spare: sqlite3.Connection, history_path: str) -> None:
    """Give the spare what decisions depend on, if the history can at least be read.

    Each time: on a disk that is nearly full some writes still reach the history, and a run that ended there must
    not pass for a crashed one here. Not the waiting alerts: they could not be marked as sent.
    """
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(history_path, timeout=0.2)) as history:
        running = [run_id for (run_id,) in spare.execute("SELECT id FROM runs WHERE outcome = 'running'")]
        wanted = f"outcome = 'running' OR id IN ({', '.join('?' * len(running))})"
        if _is_empty(spare, "main"):
            wanted += " OR position IN (SELECT max(position) FROM runs GROUP BY job, shelf)"
        known = [job_rows.JobRow(*row) for row in history.execute("SELECT * FROM jobs")]
        rows = history.execute(f"SELECT {_RUN} FROM runs WHERE {wanted} ORDER BY position", running).fetchall()
        with spare:
            spare.execute("BEGIN IMMEDIATE")
            for job in known:
                if not (here := job_rows.find(spare, job.job)) or here.changed_at < job.changed_at:
                    job_rows.store(spare, job)
            for run in map(Run._make, rows):
                if run.outcome != "running" or run.id not in running:
                    runs.store(spare, run)


def move_over(spare_path: str, history: sqlite3.Connection) -> None:
    """One transaction over both. The spare is emptied but not deleted, as another run may have it open."""
    history.execute("ATTACH ? AS spare", (spare_path,))
    if history.execute("PRAGMA spare.user_version").fetchone()[0] and not _is_empty(history, "spare"):
        with history:
            history.execute("BEGIN IMMEDIATE")
            _move_jobs(history)
            for *run, output in history.execute(f"SELECT {_RUN}, output FROM spare.runs ORDER BY position").fetchall():
                runs.store(history, Run(*run), output)
            history.execute(
                f"INSERT OR IGNORE INTO main.outbox ({_LETTER}) SELECT {_LETTER} FROM spare.outbox ORDER BY position"
            )
            for table in ("jobs", "runs", "outbox"):
                history.execute(f"DELETE FROM spare.{table}")
    history.execute("DETACH spare")


def _move_jobs(history: sqlite3.Connection) -> None:
    """Of a job that both know, only the alert state moves, if it is newer. The next run stores the rest again."""
    history.execute(
        "INSERT INTO main.jobs SELECT * FROM spare.jobs WHERE true ON CONFLICT (job) DO UPDATE"
        " SET alert_state = excluded.alert_state, changed_at = excluded.changed_at"
        " WHERE excluded.changed_at > changed_at"
    )


def _is_empty(db: sqlite3.Connection, schema: str) -> bool:
    return not any(
        db.execute(f"SELECT 1 FROM {schema}.{table} LIMIT 1").fetchone() for table in ("jobs", "runs", "outbox")
    )
