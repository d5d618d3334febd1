"""How a lease on MySQL outlasts a lock on its table, such as that of `mysqldump`, during which no row can be renewed.

A session lock needs no table, but vanishes with its connection, before its holder can know. So two rules go together:

- A holder whose renewal meets a table lock takes the key's session lock. Each time it finds that it has that, it may
  go on for one more *extension*.
- A host that finds a row expired but not released must itself have the session lock for a whole extension before it
  takes the row. By then the last extension that the holder can have counted on is over.

The owner's token carries the extension's length. A token without one is of a holder that never extends.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from cronward.core.settings.store_url import StoreUrl
from cronward.locks.stores.store import TIMEOUT, Fault, Store, StoreError

LONGEST_EXTENSION = 20  # It is also how late the first run starts after a holder has died.


@runtime_checkable
class Sessions(Protocol):
    """A store with session locks."""

    def has_one_writer(self) -> bool:
        """Whether every host's writes come to this server. A session lock means nothing to the other servers."""

    def lock_session(self, key: str, idle: int) -> int | None:
        """Take or keep the key's session lock, until `idle` seconds of silence. Returns the session's id, or None."""

    def is_session_locked(self, key: str) -> bool:
        """Whether any session has it. If none has, and the last `read` met a table lock, it raises that fault."""


def with_extension(owner: str, lease: float) -> str:
    return f"{owner}+{math.ceil(min(lease, LONGEST_EXTENSION) * 1000)}"


def extension_of(owner: str) -> float:
    milliseconds = owner.partition("+")[2]
    return int(milliseconds) / 1000 if milliseconds.isdecimal() else 0


def wait_out(url: StoreUrl, store: Store, key: str, extension: float) -> bool:
    """Have the session lock for a whole extension, and keep it. False if another session has it."""
    assert isinstance(store, Sessions)
    idle = math.ceil(extension) + TIMEOUT
    if (session := store.lock_session(key, idle)) is None:
        return False
    time.sleep(extension)
    if store.lock_session(key, idle) != session:
        raise StoreError(url, Fault.UNREACHABLE, "a proxy moved the connection to another session")
    return True


class SessionLock:
    """The holder's side. It has a connection of its own, since those of the renewals come and go."""

    def __init__(self, connect: Callable[[], Store], key: str, extension: float) -> None:
        self._connect = connect
        self._key = key
        self._idle = math.ceil(extension)
        self._store: Store | None = None
        self._in_use = threading.Lock()
        self._wanted = False

    def confirm(self) -> bool:
        """Whether this run had the session lock at some moment of the call."""
        self._wanted = True
        if not self._in_use.acquire(blocking=False):
            return False
        held = False
        try:
            # The second try is for a connection that was dropped since the last call.
            held = self._try() or self._try()
        finally:
            if not self._wanted:
                self._disconnect()
            self._in_use.release()
        return held

    def let_go(self) -> None:
        """It never waits: a `confirm` that is under way lets go when it ends."""
        self._wanted = False
        if self._in_use.acquire(blocking=False):
            self._disconnect()
            self._in_use.release()

    def _try(self) -> bool:
        with contextlib.suppress(StoreError):
            store = self._store = self._store or self._connect()
            if isinstance(store, Sessions) and store.has_one_writer() and store.lock_session(self._key, self._idle):
                return True
        self._disconnect()
        return False

    def _disconnect(self) -> None:
        store, self._store = self._store, None
        if store:
            store.close()
