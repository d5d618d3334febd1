"""When each job last came near a limit, so that it is told once."""

from sqlite3 import Connection


def last_reached(db: Connection, job: str, name: str, size: float) -> float | None:
    """None if the job never came near this limit at this size."""
    query = "SELECT reached_at FROM near_limits WHERE job = ? AND name = ? AND size = ?"
    row = db.execute(query, (job, name, size)).fetchone()
    return row[0] if row else None


def store(db: Connection, job: str, name: str, size: float, now: float) -> None:
    db.execute("REPLACE INTO near_limits (job, name, size, reached_at) VALUES (?, ?, ?, ?)", (job, name, size, now))
