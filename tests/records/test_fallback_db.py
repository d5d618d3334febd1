import contextlib
import sqlite3

from cronward.core.run import Run
from cronward.records import fallback_db, runs, schema
from cronward.records.fallback_db import merge, seed
from cronward.records.schema import migrate


def test_a_run_that_ended_in_the_history_does_not_stay_running_in_the_fallback(tmp_path):
    path = str(tmp_path / "history.db")
    history, fallback = (sqlite3.connect(name, isolation_level=None) for name in (path, ":memory:"))
    migrate(history)
    migrate(fallback)
    run = Run("a", "job", "host", 1.0, 0.0)
    runs.store(history, run)
    seed(fallback, path)
    runs.store(history, run._replace(outcome="success"))
    seed(fallback, path)
    assert runs.has_ended(fallback, run)


def test_an_older_fallback_is_migrated_for_the_merge_and_keeps_its_own_format(tmp_path, monkeypatch):
    path = str(tmp_path / "fallback.db")
    history, fallback = (sqlite3.connect(name, isolation_level=None) for name in (":memory:", path))
    migrate(fallback)
    runs.store(fallback, Run("a", "job", "host", 1.0, 0.0, outcome="failed"), "its output")
    fallback.execute("INSERT INTO outbox (alert_id, job, channel, alert) VALUES ('x', 'job', 'url:old', '{}')")

    released = schema.FORMAT
    later = "UPDATE outbox SET channel = 'url:new'; ALTER TABLE outbox RENAME COLUMN channel TO address"
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, later))
    monkeypatch.setattr(schema, "FORMAT", released + 1)
    migrate(history)
    merge(path, history)

    assert history.execute("SELECT id, output FROM runs").fetchall() == [("a", "its output")]
    assert history.execute("SELECT alert_id, address FROM outbox").fetchall() == [("x", "url:new")]
    assert fallback.execute("SELECT (SELECT count(*) FROM runs), count(*) FROM outbox").fetchall() == [(0, 0)]
    assert schema.format_of(fallback) == released


def test_nothing_that_is_written_to_the_fallback_during_a_merge_is_lost(tmp_path, monkeypatch):
    path = str(tmp_path / "fallback.db")
    history, fallback = (sqlite3.connect(name, isolation_level=None, timeout=0) for name in (":memory:", path))
    migrate(history)
    migrate(fallback)
    history.execute("BEGIN IMMEDIATE")  # A connection that has written before keeps this statement prepared.
    history.commit()
    runs.store(fallback, Run("early", "job", "host", 1.0, 0.0))
    stored, copy_records = ["early"], fallback_db.copy_records

    def copy_and_race(*arguments):
        copy_records(*arguments)
        with contextlib.suppress(sqlite3.OperationalError):  # A real writer waits for its turn.
            runs.store(fallback, Run("late", "job", "host", 2.0, 0.0))
            stored.append("late")

    monkeypatch.setattr(fallback_db, "copy_records", copy_and_race)
    merge(path, history)
    assert [run_id for db in (history, fallback) for (run_id,) in db.execute("SELECT id FROM runs")] == stored
