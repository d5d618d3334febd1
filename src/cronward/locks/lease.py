"""Keeps and releases the lock that many hosts share."""

import contextlib
import mmap
import threading
from collections.abc import Callable, Iterator
from functools import partial

from cronward.core.errors import CronwardError
from cronward.core.settings.store_url import StoreUrl
from cronward.core.times import format_duration
from cronward.host.processes import uptime
from cronward.locks.calls import Call, ask
from cronward.locks.protocol import (
    Request,
    StopTimes,
    renewal_interval,
    stop_times,
)
from cronward.locks.session_lock import SessionLock, extension_of
from cronward.locks.stores.store import TIMEOUT, Fault, Store, StoreError, load_driver

RELEASE_WITHIN = 2.9


class Lease:
    """A lease that this run holds. Until `keep` it has no thread and no connection, so it can cross a fork."""

    def __init__(self, url: StoreUrl, key: str, request: Request, *, length: float, fence: int, asked: float) -> None:
        self.fence = fence
        self.length = length
        self.lost: str | None = None  # Why it is known to be ours no longer.
        self.trouble: str | None = None  # Why the latest renewal failed.
        self._url = url
        self._key = key
        self._request = request
        self._connect = load_driver(url)
        self._extension = extension_of(request.owner)
        self._session_lock = SessionLock(partial(self._connect, url), key, self._extension)
        self._idle: list[Store] = []
        self._mutex = threading.Lock()
        self._over = threading.Event()
        # In memory that a fork shares, so that the guard can stop the job of a supervisor that is stuck.
        self._deadline = memoryview(mmap.mmap(-1, 8)).cast("d")
        self._extended_to = memoryview(mmap.mmap(-1, 8)).cast("d")
        self._released = mmap.mmap(-1, 1)
        self._given_up = mmap.mmap(-1, 1)
        self._deadline[0] = asked + length

    @property
    def deadline(self) -> float:
        """By `uptime`. Until then, no other host can have the lease."""
        return max(self._deadline[0], self._extended_to[0])

    @property
    def released(self) -> bool:
        """Whether any process has begun to release it."""
        return bool(self._released[0])

    def stop_times(self, kill_after: float) -> StopTimes:
        """When the job must get TERM and KILL, unless a renewal comes first."""
        if self._given_up[0]:
            return StopTimes(0, 0)
        return max(
            stop_times(self._deadline[0], self.length, kill_after),
            stop_times(self._extended_to[0], self._extension, kill_after),
        )

    def give_up(self) -> None:
        """Call this before the job is killed. Then no late renewal can hide from another process why it died."""
        self._given_up[0] = True

    def keep(self, wake: Callable[[], None]) -> None:
        """Renew in the background until `release`. Another thread calls `wake` if the lease turns out to be lost."""
        threading.Thread(target=self._keep, args=[wake], name="cronward-lease", daemon=True).start()

    def release(self, succeeded: bool) -> str | None:
        """Free the lock, if it is still ours, and keep the slot claimed. Returns what went wrong, if anything did."""
        self._released[0] = True
        with self._mutex:
            self._over.set()
            idle, self._idle = self._idle, []
        for store in idle:
            store.close()
        self._session_lock.let_go()
        in_time, tries = uptime() < self.deadline, 0

        def release(store: Store) -> bool:
            nonlocal tries
            tries += 1
            return store.release(self._key, self._request.owner, succeeded)

        try:
            ours = ask(self._url, release, within=RELEASE_WITHIN)
        except CronwardError as error:
            return f"{error} The lock frees itself within {format_duration(self.length)}."
        # A new owner is no loss if it came after the job: after a try whose reply was lost, or during a slow one.
        came_after = in_time and (tries > 1 or uptime() >= self.deadline)
        if not (ours or came_after):
            self.lost = self.lost or self._loss()
        return self.lost

    def _keep(self, wake: Callable[[], None]) -> None:
        interval = renewal_interval(self.length)
        due = self.deadline - self.length + interval
        while not self._over.wait(due - uptime()):
            started = uptime()
            try:
                # A try that is given up on goes on in its thread, and still counts if it succeeds.
                Call(self._url, lambda: self._renew(wake)).result(min(interval, TIMEOUT))
                due = started + interval
            except (CronwardError, RuntimeError) as error:  # RuntimeError: the machine has no thread to spare.
                self.trouble = self.trouble or str(error)  # What the store has said tells more than a silence.
                due = started + min(interval / 3, 1)

    def _renew(self, wake: Callable[[], None]) -> None:
        try:
            with self._connection() as store:
                asked = uptime()
                ours = store.renew(self._key, self._request.owner, self._request.lease_ms)
        except CronwardError as error:
            self.trouble = str(error)
            if _is_table_lock(error) and self._extension:
                self._extend()
            raise
        self._session_lock.let_go()
        with self._mutex:
            if self._over.is_set():
                return
            if ours:
                self._deadline[0] = max(self._deadline[0], asked + self.length)
                self.trouble = None
            else:
                self.lost = self._loss()
                self._over.set()
                wake()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Store]:
        """One that the store has answered on is kept for the next renewal."""
        with self._mutex:
            idle = self._idle.pop() if self._idle else None
        store, is_sound = idle or self._connect(self._url), False
        try:
            yield store
            is_sound = True
        except CronwardError as error:
            is_sound = _is_table_lock(error)
            raise
        finally:
            with self._mutex:
                if is_kept := is_sound and not (self._idle or self._over.is_set()):
                    self._idle.append(store)
            if not is_kept:
                store.close()

    def _extend(self) -> None:
        """Go on without a renewal, by the rules in `session_lock`."""
        asked = uptime()
        held = self._session_lock.confirm()
        with self._mutex:
            # Past the deadline, another host may have had the session lock and taken the row in the meantime.
            if self._over.is_set() or uptime() >= self.deadline:
                self._session_lock.let_go()
            elif held:
                self._extended_to[0] = max(self._extended_to[0], asked + self._extension)

    def _loss(self) -> str:
        return (
            f"The shared lock {self._key} on {self._url} is no longer this run's: "
            "it expired, another host took it, or the store lost its data."
        )


def _is_table_lock(error: CronwardError) -> bool:
    return isinstance(error, StoreError) and error.fault is Fault.TABLE_LOCKED
