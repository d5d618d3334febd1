"""Moves records between the history and the fallback database that stands in for it."""

import contextlib
import os
import sqlite3

from cronward.core.alerts.policy import Policy, as_told_before, decide
from cronward.core.run import Event, Run
from cronward.records import job_rows, outbox, runs
from cronward.records.schema import migrate, tables
from cronward.records.state_dir import is_nearly_full


def seed(fallback: sqlite3.Connection, history_path: str) -> None:
    """Give the fallback what decisions depend on, if the history can at least be read.

    This is done before each use: on a disk that is nearly full some writes still reach the history, and a run that
    ended there must not pass for a crashed one here.
    """
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(history_path, timeout=0.2)) as history:
        running = [run_id for (run_id,) in fallback.execute("SELECT id FROM runs WHERE outcome = 'running'")]
        wanted = f"outcome = 'running' OR id IN ({', '.join('?' * len(running))})"
        if _is_empty(fallback, "main"):
            wanted += " OR position IN (SELECT max(position) FROM runs GROUP BY job, shelf)"
        jobs = job_rows.every(history)
        rows = history.execute(f"SELECT {runs.COLUMNS} FROM runs WHERE {wanted} ORDER BY position", running).fetchall()
        with fallback:
            fallback.execute("BEGIN IMMEDIATE")
            for job in jobs:
                if not (here := job_rows.find(fallback, job.job)) or here.changed_at < job.changed_at:
                    job_rows.store(fallback, job)
            for run in map(Run._make, rows):
                if run.outcome != "running" or run.id not in running:
                    runs.store(fallback, run)


def borrow_alerts(fallback: sqlite3.Connection, path: str) -> None:
    """Take over the alerts that wait in a database that can be read, but in which they could not be marked as sent.

    The table `borrowed` names them, so that each is taken once, and so that the merge deletes the originals.
    """
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path, timeout=0.2)) as lender:
        lender.row_factory = sqlite3.Row
        deliveries = list(map(dict, lender.execute("SELECT * FROM outbox ORDER BY position")))
        earlier = lender.execute("SELECT * FROM borrowed").fetchall() if "borrowed" in tables(lender) else []
        with fallback:
            fallback.execute("BEGIN IMMEDIATE")
            for row in deliveries:
                if outbox.drop_at_merge(fallback, row["alert_id"], row["channel"], row["job"]):
                    # It keeps its position if it can: a sender that has claimed it will look for it there.
                    if fallback.execute("SELECT 1 FROM outbox WHERE position >= :position", row).fetchone():
                        del row["position"]
                    fallback.execute(
                        f"INSERT OR IGNORE INTO outbox ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
                    )
            for borrowed in earlier:
                outbox.drop_at_merge(fallback, *borrowed)


def merge(fallback_path: str, history: sqlite3.Connection) -> None:
    """Move all of a fallback into the history, in one transaction over both.

    The fallback is emptied but not deleted, since another run may have it open. It keeps its format, since an older
    cronward may be using it, so it is a copy that is migrated.
    """
    if is_nearly_full(os.path.dirname(fallback_path)):
        _merge_and_truncate(fallback_path, history)
        return
    history.execute("ATTACH ? AS fallback", (fallback_path,))
    if not _is_empty(history, "fallback"):
        with history:
            history.execute("BEGIN IMMEDIATE")
            # That locks only the databases that were attached when Python first prepared it. Without a lock on the
            # fallback, what is written there between the copy and the deletion would be lost.
            history.execute("DELETE FROM fallback.jobs WHERE 0")
            with contextlib.closing(sqlite3.connect(fallback_path)) as fallback:
                _copy_migrated(fallback, history)
            for table in tables(history, "fallback"):
                history.execute(f"DELETE FROM fallback.{table}")
    history.execute("DETACH fallback")


def _merge_and_truncate(fallback_path: str, history: sqlite3.Connection) -> None:
    """Deleting rows needs a journal, for which a full /dev/shm has no room. An empty file is a valid database."""
    with contextlib.closing(sqlite3.connect(fallback_path, isolation_level=None)) as fallback:
        if _is_empty(fallback, "main"):
            return
        with history:
            history.execute("BEGIN IMMEDIATE")
            if _is_empty(fallback, "main"):  # Another run has just done it.
                return
            # This keeps the lock until the connection closes: a backup cannot be made inside a transaction.
            fallback.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            _copy_migrated(fallback, history)
        os.truncate(fallback_path, 0)


def _copy_migrated(fallback: sqlite3.Connection, history: sqlite3.Connection) -> None:
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        fallback.backup(copy)
        migrate(copy)
        copy_records(copy, history)


def copy_records(source: sqlite3.Connection, history: sqlite3.Connection) -> None:
    for job in job_rows.every(source):
        # Of a job that both know, only a newer alert state moves. Its next run stores the rest again.
        if not (here := job_rows.find(history, job.job)):
            job_rows.store(history, job)
        elif here.changed_at < job.changed_at:
            job_rows.store(history, here._replace(alert_state=_newer_state(here, job), changed_at=job.changed_at))
    for *fields, output in source.execute(f"SELECT {runs.COLUMNS}, output FROM runs ORDER BY position"):
        if runs.store(history, run := Run(*fields), output) and run.outcome == "success" and not run.trial:
            _end_older_trouble(history, run)
    borrowed = source.execute("SELECT job, alert_id, channel FROM borrowed").fetchall()
    for _, *delivery in borrowed:
        history.execute("DELETE FROM main.outbox WHERE alert_id = ? AND channel = ?", delivery)
    for table in set(tables(source)) - {"jobs", "runs", "borrowed"}:
        # A row gets a new position, behind those that the history has.
        columns = [name for _, name, *_ in source.execute(f"PRAGMA table_info({table})") if name != "position"]
        names, places = ", ".join(columns), ", ".join("?" * len(columns))
        rows = source.execute(f"SELECT {names} FROM {table} NOT INDEXED")
        history.executemany(f"REPLACE INTO main.{table} ({names}) VALUES ({places})", rows)
    for name in {name for name, *_ in borrowed}:
        outbox.drop_finished(history, name)


def _newer_state(older: job_rows.JobRow, newer: job_rows.JobRow) -> str:
    """A row that was begun while the history could not be read must not wipe out trouble that people were told of."""
    was_begun_anew = newer.expected_since != older.expected_since
    if was_begun_anew and older.alerts.told_at and not (newer.alerts.told_at or newer.alerts.recoveries):
        return older.alerts._replace(notices=newer.alerts.notices).to_json()
    return newer.alert_state


def _end_older_trouble(history: sqlite3.Connection, success: Run) -> None:
    """A run that could not read the history knew of no trouble to recover from. The next tick tells of it."""
    row = job_rows.find(history, success.job)
    if not (row and row.alert_state and success.ended_at) or runs.running(history, success.job):
        return
    if (state := row.alerts).trouble and (state.troubled_at or 0.0) < success.ended_at:
        after, _ = decide(state, Event("success", ""), success.ended_at, Policy())
        # The recovery is still owed, but a failure that comes first is news.
        after = as_told_before(after, state)._replace(told=after.told)
        job_rows.store(history, row._replace(alert_state=after.to_json()))


def _is_empty(db: sqlite3.Connection, schema: str) -> bool:
    return not any(db.execute(f"SELECT 1 FROM {schema}.{table} LIMIT 1").fetchone() for table in tables(db, schema))
