"""Saves from a corrupt history what must still be sent or watched, and keeps word of the loss until it is told."""

import contextlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from cronward.core.times import DAY
from cronward.records.fallback_db import copy_records
from cronward.records.schema import migrate
from cronward.records.state_dir import StateDir

_FORMAT = "1"
_TOLD_FOR = 35 * DAY  # so that the channel of a monthly job hears too
# Each table's key, and what is read of it. Slots before now are not missed, since the runs are left behind.
_WANTED = {
    "outbox": ("position", "alert_id, job, channel, alert, sent"),
    "jobs": (
        "job",
        "job, :now AS expected_since, settings, settings_mark, alert_state, forgotten,"
        " CAST(changed_at AS REAL) AS changed_at",
    ),
    "waiting_pings": ("rowid", "*"),
}
_ALERTS_KEPT = "No waiting alert was lost."
ALERTS_LOST = "Alerts that waited in it may be lost, so look in {log} for failures that you have not heard of."
_JOBS_LOST = " A job that stops before its next run may not be reported as missed."


def rescue(state: StateDir, aside: str, what_happened: str, connect: Callable[[], sqlite3.Connection]) -> str:
    """Copy into the new history, which `connect` opens. Returns what people must be told, and leaves that as a mark."""
    lost = ALERTS_LOST.format(log=state.log)
    was_lost_before = lost in read_notice(state)
    _leave_notice(state, f"{what_happened} {lost}{_JOBS_LOST}")  # in case this process gets no further
    whole: set[str] = set()
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(":memory:")) as saved:
        migrate(saved)
        found = {table for table in _WANTED if _copy_table(aside, table, saved)}
        with contextlib.closing(connect()) as history, history:
            history.execute("BEGIN IMMEDIATE")
            copy_records(saved, history)
        whole = found
    alerts = _ALERTS_KEPT if "outbox" in whole and not was_lost_before else lost
    _leave_notice(state, notice := f"{what_happened} {alerts}{'' if 'jobs' in whole else _JOBS_LOST}")
    return notice


def read_notice(state: StateDir) -> str:
    with contextlib.suppress(OSError), open(state.corruption_mark, errors="replace") as file:
        version, _, notice = file.read().partition(" ")
        if time.time() - os.fstat(file.fileno()).st_mtime > _TOLD_FOR:
            os.unlink(state.corruption_mark)
        elif version == _FORMAT:
            return notice
    return ""


def note_told(db: sqlite3.Connection, channel: str) -> bool:
    """False if that channel has had the notice."""
    checksum = zlib.crc32(channel.encode(errors="replace"))
    return bool(db.execute("INSERT OR IGNORE INTO told_of_corruption VALUES (?)", (checksum,)).rowcount)


def _leave_notice(state: StateDir, notice: str) -> None:
    draft = f"{state.corruption_mark}.new"
    with contextlib.suppress(OSError):
        with open(draft, "w", errors="replace", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{_FORMAT} {notice}")
        os.replace(draft, state.corruption_mark)


def _copy_table(path: str, table: str, saved: sqlite3.Connection) -> bool:
    """True if it is certain that no row is missing."""
    uri = f"file:{quote(os.fsencode(path))}?immutable=1"
    with contextlib.suppress(sqlite3.Error, UnicodeError), contextlib.closing(sqlite3.connect(uri, uri=True)) as source:
        source.execute("PRAGMA writable_schema = ON")  # Or SQLite reads nothing of a file that is cut short.
        source.row_factory = sqlite3.Row
        rows: dict[Any, dict[str, Any]] = {}
        # A damaged page ends a scan, so the rows behind it are reached from the other end.
        if not (is_whole := _scan(source, table, "ASC", rows)):
            _scan(source, table, "DESC", rows)
        for key in sorted(rows, key=lambda key: (type(key).__name__, key)):
            row = rows[key]
            insert = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
            is_whole &= bool(saved.execute(insert, row).rowcount)
        return is_whole and source.execute(f"PRAGMA quick_check({table})").fetchone()[0] == "ok"
    return False


def _scan(source: sqlite3.Connection, table: str, order: str, rows: dict[Any, dict[str, Any]]) -> bool:
    """Add to `rows`. False if it met damage. A query for each row: a cursor would lose the last before the damage."""
    key, columns = _WANTED[table]
    beyond, values = "1", {"now": time.time()}
    with contextlib.suppress(sqlite3.Error):
        query = f"SELECT {key} AS key, {columns} FROM {table} WHERE {{}} ORDER BY {key} {order} LIMIT 1"
        while found := source.execute(query.format(beyond), values).fetchone():
            row = dict(found)
            if (last := row.pop("key")) in rows:
                return False
            rows[last], values["last"] = row, last
            beyond = f"{key} {'>' if order == 'ASC' else '<'} :last"
        return True
    return False
