"""The history's tables. Each entry of MIGRATIONS raises the format by one; a released entry never changes.

A table that holds rows of a job has a column `job`, by which `forget` finds them.
"""

import _sqlite3 as sqlite3

MIGRATIONS = (
    """
    CREATE TABLE jobs (
        job TEXT PRIMARY KEY,
        expected_since REAL NOT NULL,
        settings TEXT NOT NULL,
        settings_mark INTEGER NOT NULL,
        alert_state TEXT NOT NULL,
        forgotten INTEGER NOT NULL,
        changed_at REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE runs (
        position INTEGER PRIMARY KEY,
        shelf TEXT NOT NULL,
        number INTEGER NOT NULL,
        id TEXT NOT NULL UNIQUE,
        job TEXT NOT NULL,
        host TEXT NOT NULL,
        started_at REAL NOT NULL,
        slot REAL NOT NULL,
        command TEXT NOT NULL,
        command_mark INTEGER NOT NULL,
        outcome TEXT NOT NULL,
        cause TEXT NOT NULL,
        exit_code INTEGER,
        reason TEXT NOT NULL,
        ended_at REAL,
        duration REAL,
        attempts INTEGER NOT NULL,
        trial INTEGER NOT NULL,
        overdue_after REAL NOT NULL,
        waiting_since REAL NOT NULL,
        realm TEXT NOT NULL,
        guard TEXT NOT NULL,
        supervisor TEXT NOT NULL,
        leader TEXT NOT NULL,
        lock TEXT NOT NULL,
        output TEXT NOT NULL
    );
    CREATE INDEX runs_in_order ON runs (job, position);
    CREATE INDEX runs_by_shelf ON runs (job, shelf, number);
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY,
        alert_id TEXT NOT NULL,
        job TEXT NOT NULL,
        channel TEXT NOT NULL,
        alert TEXT NOT NULL,
        sent INTEGER NOT NULL DEFAULT 0,
        tries INTEGER NOT NULL DEFAULT 0,
        tried_at REAL NOT NULL DEFAULT 0,
        claimed_at REAL NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        UNIQUE (alert_id, channel)
    );
    CREATE INDEX outbox_by_job ON outbox (job);
    CREATE INDEX outbox_by_channel ON outbox (channel, sent, position)
    """,
    """
    CREATE TABLE waiting_pings (
        run_id TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        reason TEXT NOT NULL,
        output TEXT NOT NULL
    );
    CREATE TABLE ping_troubles (
        job TEXT NOT NULL,
        checksum TEXT NOT NULL,
        since REAL NOT NULL,
        problem TEXT NOT NULL,
        PRIMARY KEY (job, checksum)
    );
    CREATE TABLE last_words (
        job TEXT NOT NULL,
        checksum TEXT NOT NULL,
        sort TEXT NOT NULL,
        at REAL NOT NULL,
        PRIMARY KEY (job, checksum)
    );
    CREATE TABLE ping_users (
        checksum TEXT PRIMARY KEY,
        job TEXT NOT NULL
    );
    CREATE TABLE near_limits (
        job TEXT NOT NULL,
        name TEXT NOT NULL,
        size REAL NOT NULL,
        reached_at REAL NOT NULL,
        PRIMARY KEY (job, name)
    ) WITHOUT ROWID;
    CREATE TABLE silence (job TEXT PRIMARY KEY, incident TEXT NOT NULL, spared_until REAL NOT NULL);
    ALTER TABLE runs ADD COLUMN peak_memory INTEGER;
    ALTER TABLE runs ADD COLUMN cpu_time REAL;
    ALTER TABLE runs ADD COLUMN waiting_uptime REAL;
    ALTER TABLE outbox ADD COLUMN kind TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN claimed_by TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN backoff REAL NOT NULL DEFAULT 0;
    ALTER TABLE outbox ADD COLUMN fate TEXT NOT NULL DEFAULT 'untried';
    ALTER TABLE outbox ADD COLUMN in_digest INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outbox ADD COLUMN unanswered INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE borrowed (alert_id TEXT, channel TEXT, job TEXT NOT NULL, PRIMARY KEY (alert_id, channel));
    CREATE TABLE told_of_corruption (channel_checksum INTEGER PRIMARY KEY);
    CREATE TABLE channel_paces (mark INTEGER PRIMARY KEY, quiet_until REAL NOT NULL, spent_until REAL NOT NULL)
    """,
)
FORMAT = len(MIGRATIONS)


class NewerFormatError(sqlite3.OperationalError):
    """A newer cronward has migrated the database."""


def format_of(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise NewerFormatError(f"it has format {version}, from a newer cronward; upgrade this one")
    return version


def is_newer(db: sqlite3.Connection) -> bool:
    """Then only a connection that was open before the migration can still use it."""
    return bool(db.execute("PRAGMA user_version").fetchone()[0] > FORMAT)


def tables(db: sqlite3.Connection, schema: str = "main") -> list[str]:
    return [name for (name,) in db.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'")]


def migrate(db: sqlite3.Connection) -> None:
    if format_of(db) == FORMAT:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[format_of(db) :]:  # Another process may have done it meanwhile.
            for statement in migration.split(";"):
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT}")
