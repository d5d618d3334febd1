"""The fallback database where /dev/shm is missing, read-only or full: its rows, in System V shared memory.

A lock on the state directory lets one transaction at a time load them, change them and put them back.
"""

import contextlib
import marshal
import sqlite3
from collections.abc import Iterator

from cronward.host.waiting_lock import folder_locked
from cronward.records.fallback_db import copy_records
from cronward.records.schema import migrate, tables
from cronward.records.segment import Segment

_SIZE = 8 * 2**20
_MOST_WITH_OUTPUT = 2**20  # Alerts matter more than output, and each transaction copies it all.


@contextlib.contextmanager
def opened(folder: str, name: str, patience: float) -> Iterator[sqlite3.Connection]:
    """Changes are kept unless the block raises. Raises OSError if there is no such memory, or it is full."""
    segment = Segment(name, _SIZE)
    with folder_locked(folder, patience), contextlib.closing(_load(segment)) as db:
        yield db
        if not segment.write(_dump(db), at_most=_MOST_WITH_OUTPUT):
            db.execute("UPDATE runs SET output = ''")
            segment.write(_dump(db))


def merge_segment(folder: str, name: str, history: sqlite3.Connection, patience: float) -> None:
    segment = Segment(name, _SIZE)
    with folder_locked(folder, patience):
        if not segment.exists():
            return
        with contextlib.closing(_load(segment)) as db, history:
            history.execute("BEGIN IMMEDIATE")
            copy_records(db, history)
        segment.remove()


def _load(segment: Segment) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    migrate(db)
    stored = marshal.loads(content) if (content := segment.read()) else {}
    for table, rows in stored.items():
        for row in rows:
            db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return db


def _dump(db: sqlite3.Connection) -> bytes:
    return marshal.dumps({table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables(db)})
