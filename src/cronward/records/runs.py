"""The runs in the history. Each query follows an index, so its cost does not grow with what is stored."""

from _sqlite3 import Connection

from cronward.core.run import Run

# Two columns keep the names that they were released with, since older copies of cronward may share the history.
_STORED_AS = {"command_checksum": "command_mark", "pid_scope": "realm"}
COLUMNS = ", ".join(_STORED_AS.get(field, field) for field in Run._fields)
RECENT = 20


def store(db: Connection, run: Run, output: str = "", keep: int | None = None) -> bool:
    """Add a run, or update one that is running. False if it has ended already: the first to record an end wins.

    Each group of outcomes (the column `shelf`) is numbered and pruned apart, so a flood of one pushes out no other.
    """
    stored = db.execute("SELECT position, outcome FROM runs WHERE id = ?", (run.id,)).fetchone()
    if stored and stored[1] != "running":
        return False
    group = run.outcome if run.outcome in ("running", "success", "skipped") else "failure"
    last = db.execute("SELECT max(number) FROM runs WHERE job = ? AND shelf = ?", (run.job, group)).fetchone()[0]
    number = (last or 0) + 1
    row = (stored[0] if stored else None, group, number, *run, output)
    db.execute(
        f"REPLACE INTO runs (position, shelf, number, {COLUMNS}, output) VALUES (?{', ?' * (len(row) - 1)})", row
    )
    if keep and group != "running":
        db.execute("DELETE FROM runs WHERE job = ? AND shelf = ? AND number <= ?", (run.job, group, number - keep))
    return True


def newest(db: Connection, job: str, limit: int) -> list[Run]:
    return _select(db, "job = ? ORDER BY position DESC LIMIT ?", job, limit)


def started_since(db: Connection, job: str, since: float, limit: int) -> list[Run]:
    """Newest first. This reads all of the job's runs, since the clock may have been set back between two."""
    return _select(db, "job = ? AND started_at >= ? ORDER BY position DESC LIMIT ?", job, since, limit)


def ran_from_slot(db: Connection, job: str, slot: float) -> list[Run]:
    """Those that started their command, for this slot or a later one. This reads all of the job's runs."""
    return _select(db, "job = ? AND slot >= ? AND attempts AND NOT trial", job, slot)


def running(db: Connection, job: str) -> list[Run]:
    """Those that are on record as running, newest first."""
    return _in_group(db, job, "running", -1)


def last_success(db: Connection, job: str) -> float | None:
    return next((run.ended_at for run in _in_group(db, job, "success", 1)), None)


def success_durations(db: Connection, job: str) -> list[float]:
    query = "SELECT duration FROM runs WHERE job = ? AND shelf = 'success' ORDER BY number DESC LIMIT ?"
    return [duration or 0.0 for (duration,) in db.execute(query, (job, RECENT))]


def latest_that_ran(db: Connection, job: str) -> Run | None:
    found = _select(db, "job = ? AND outcome != 'skipped' ORDER BY position DESC LIMIT 1", job)
    return found[0] if found else None


def by_id(db: Connection, job: str, prefix: str) -> list[Run]:
    return _select(db, "id >= ? AND id < ? AND +job = ? LIMIT 2", prefix, f"{prefix}~", job)


def has_ended(db: Connection, run: Run) -> bool:
    return bool(db.execute("SELECT 1 FROM runs WHERE id = ? AND outcome != 'running'", (run.id,)).fetchone())


def output_of(db: Connection, run: Run) -> str:
    row = db.execute("SELECT output FROM runs WHERE id = ?", (run.id,)).fetchone()
    return row[0] if row else ""


def _in_group(db: Connection, job: str, group: str, limit: int) -> list[Run]:
    return _select(db, "job = ? AND shelf = ? ORDER BY number DESC LIMIT ?", job, group, limit)


def _select(db: Connection, where: str, *parameters: object) -> list[Run]:
    return [Run(*row) for row in db.execute(f"SELECT {COLUMNS} FROM runs WHERE {where}", parameters)]
