"""Calls to a store that end on time. Drivers' timeouts do not cover DNS, or a reply that trickles in."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from cronward.core.errors import CronwardError
from cronward.core.settings.store_url import StoreUrl
from cronward.core.times import format_duration
from cronward.host.processes import uptime
from cronward.locks.stores.store import Fault, Store, StoreError, load_driver

T = TypeVar("T")

_PAUSES = (0.05, 0.2, 0.5, 1)


def wait_until_gone(thread: threading.Thread) -> None:
    """`join` returns while a thread still runs its destructors. OpenSSL's holds a lock that a fork would inherit."""
    thread.join()
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):
        time.sleep(0.0005)


class Call(Generic[T]):
    """Work in a thread of its own, which the caller may stop waiting for."""

    def __init__(self, url: StoreUrl, work: Callable[[], T]) -> None:
        self._url = url
        self._result: T
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[work], name="cronward-store", daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._result = work()
        except CronwardError as error:
            self._error = error
        except Exception as error:  # Such as a driver's, when what answers on the port is another kind of server.
            self._error = StoreError(self._url, Fault.UNREACHABLE, f"{type(error).__name__}: {error}")

    def result(self, patience: float) -> T:
        self._thread.join(patience)
        if self._thread.is_alive():
            raise StoreError(self._url, Fault.UNREACHABLE, f"no answer within {format_duration(patience)}")
        wait_until_gone(self._thread)
        if self._error:
            raise self._error
        return self._result


def ask(url: StoreUrl, step: Callable[[Store], T], *, within: float) -> T:
    """Run a step that is safe to repeat, on a new connection for each try. Success leaves no thread or socket."""
    started = uptime()
    connect = load_driver(url)

    def once() -> T:
        with contextlib.closing(connect(url)) as store:
            return step(store)

    def persist() -> T:
        for pause in _PAUSES:
            try:
                return once()
            except StoreError as error:
                if not error.may_pass or uptime() + pause > started + within * 0.6:
                    raise
            time.sleep(pause)
        return once()

    # On a machine so loaded that importing the driver used up the time, the store still gets its chance.
    return Call(url, persist).result(max(started + within - uptime(), within / 2))
