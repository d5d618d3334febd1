import sqlite3

from cronward.core.run import Run
from cronward.records import runs
from cronward.records.fallback_db import seed
from cronward.records.schema import migrate


def test_a_run_that_ended_in_the_history_does_not_stay_running_in_the_spare(tmp_path):
    path = str(tmp_path / "history.db")
    history, spare = (sqlite3.connect(name, isolation_level=None) for name in (path, ":memory:"))
    migrate(history)
    migrate(spare)
    run = Run("a", "job", "host", 1.0, 0.0)
    runs.store(history, run)
    seed(spare, path)
    runs.store(history, run._replace(outcome="success"))
    seed(spare, path)
    assert runs.has_ended(spare, run)
