"""A host's files cannot be used."""

import errno
import sqlite3
import threading
from functools import partial
from pathlib import Path

from campaign.faults.strike import Strike, in_use
from campaign.processes import PATIENCE

_MEBIBYTE = bytes(1 << 20)


def delete_lock_files(strike: Strike) -> bool:
    with strike.held_run() as call:
        if not call:
            return False
        with strike.lasting():
            for path in strike.host.lock_files(strike.job):
                path.unlink(missing_ok=True)
            strike.contend(0.5)
    return True


def fill_disk(strike: Strike, *, memory_too: bool = False) -> bool:
    host, over = strike.host, threading.Event()
    fillers = [place / "filler" for place in [host.memory] * memory_too + [host.disk]]
    with in_use[host.disk], strike.between_ups_and_downs(), strike.lasting(host=host.name):
        fillings = [strike.world.begin(partial(_fill, filler, over)) for filler in fillers]
        strike.contend(strike.dice.uniform(2, 8), ("fail", "quick"))
        over.set()
        for filling in fillings:
            filling.result()
    return True


def _fill(filler: Path, over: threading.Event) -> None:
    with filler.open("ab", buffering=0) as file:
        while not over.is_set():
            try:
                file.write(_MEBIBYTE)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                over.wait(0.02)  # and then take whatever has been freed
    filler.unlink()


def lock_history(strike: Strike) -> bool:
    """As a forgotten sqlite3 shell does, or a cronward that was stopped in the middle of a transaction."""
    path = strike.host.state / "history.db"
    if not path.exists():
        return False
    with in_use[path], strike.between_ups_and_downs(), strike.lasting(host=strike.host.name):
        shell = sqlite3.connect(path, timeout=PATIENCE)
        shell.execute("BEGIN EXCLUSIVE")
        strike.contend(strike.dice.uniform(1, 8), ("fail", "quick"))
        shell.close()
    return True
