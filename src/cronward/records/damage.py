"""Takes a corrupt database out of use: the history, or a fallback whose damage has shown while it was merged."""

import contextlib
import os
import sqlite3
import time

from cronward.host.waiting_lock import folder_locked
from cronward.records.history import connect, create, is_damage
from cronward.records.rescue import ALERTS_LOST, rescue
from cronward.records.state_dir import StateDir


def clear_damage(
    state: StateDir, fallbacks: list[str], opened: os.stat_result, error: sqlite3.Error, patience: float
) -> list[str]:
    """Returns what people must be told. `opened` is the history's file, on which a transaction has met `error`."""
    if not (damaged := [path for path in fallbacks if _is_damaged(path, patience)]):
        return _set_aside(state, opened, error, patience)
    for path in damaged:
        os.truncate(path, 0)  # An empty file is a valid database, also to a run that has it open.
    lost = ALERTS_LOST.format(log=state.log)
    return [f"The history's fallback {path} was corrupt, and has been emptied. {lost}" for path in damaged]


def _is_damaged(path: str, patience: float) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=patience)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.Error as error:
        return is_damage(error)


def _set_aside(state: StateDir, opened: os.stat_result, error: sqlite3.Error, patience: float) -> list[str]:
    path = state.history
    aside = f"{path}.corrupt-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}"
    with folder_locked(state.path, patience):
        if not os.path.samestat(opened, os.stat(path)):
            return []  # Another run has just done it.
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}-journal", f"{aside}-journal")
        os.rename(path, aside)
        create(path)
        what = f"The history was corrupt ({error}). It is set aside as {aside}, and a new one is begun."
        return [rescue(state, aside, what, lambda: connect(path, patience))]
