"""The fallback database where /dev/shm is missing, read-only or full: its rows, in System V shared memory.

A lock on the state directory lets one transaction at a time load them, change them and put them back.
"""

import contextlib
import fcntl
import marshal
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator

from cronward.host.libc import attach_segment, find_segment, remove_segment
from cronward.records.fallback_db import copy_records
from cronward.records.schema import migrate, tables

_SIZE = 8 * 2**20  # Only the pages that are written take memory.
_HEADER = 4  # the length of what follows
_PATIENCE = 5.0
_LAST_PATIENCE = 25.0  # A holder may itself be waiting for the history, and what is not written here is lost.


@contextlib.contextmanager
def opened(folder: str, key: int) -> Iterator[sqlite3.Connection]:
    """Changes are kept unless the block raises. Raises OSError if there is no such memory, or it is full."""
    with _locked(folder, _LAST_PATIENCE):
        if (segment := find_segment(key, _SIZE)) is None:
            raise OSError("no shared memory")
        with attach_segment(segment, _SIZE) as memory, contextlib.closing(_load(memory)) as db:
            yield db
            _save(db, memory)


def merge_segment(folder: str, key: int, history: sqlite3.Connection) -> None:
    with _locked(folder, _PATIENCE):
        if (segment := find_segment(key, _SIZE)) is None:
            return
        with attach_segment(segment, _SIZE) as memory, contextlib.closing(_load(memory)) as db, history:
            history.execute("BEGIN IMMEDIATE")
            copy_records(db, history)
        remove_segment(segment)


def _load(memory: memoryview) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    migrate(db)
    with contextlib.suppress(zlib.error):  # It is new, or its writer was killed.
        packed = memory[_HEADER : _HEADER + int.from_bytes(memory[:_HEADER])].tobytes()
        for table, rows in marshal.loads(zlib.decompress(packed)).items():
            for row in rows:
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return db


def _save(db: sqlite3.Connection, memory: memoryview) -> None:
    if len(packed := _pack(db)) > _SIZE // 8:  # Alerts matter more than output, and each transaction copies it all.
        db.execute("UPDATE runs SET output = ''")
        packed = _pack(db)
    if len(packed) > _SIZE:
        raise OSError("the shared memory is full")
    memory[: len(packed)] = packed


def _pack(db: sqlite3.Connection) -> bytes:
    rows = {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables(db)}
    packed = zlib.compress(marshal.dumps(rows), 1)
    return len(packed).to_bytes(_HEADER) + packed


@contextlib.contextmanager
def _locked(folder: str, patience: float) -> Iterator[None]:
    fd, give_up_at = os.open(folder, os.O_RDONLY), time.monotonic() + patience
    try:
        while True:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.01)
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # A child that was forked meanwhile must not keep it.
        os.close(fd)
