"""Limits on connections, so that idle, slow or oversized requests cannot keep pings out."""

import asyncio
import contextlib
import os
import resource
import time
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cronward.monitor.limits import LARGEST_HEADERS

HEADERS_PATIENCE = 10.0
REQUEST_PATIENCE = 28.0  # For a whole request, and for a client that takes no more of its answer.
LINGER = 2.0  # Closing at once on unread data would reset the connection, and lose the answer.
FAIR_CHANCE = 2.0  # A connection that is closed sooner to make room may have been a job's.
SWEEP_EVERY = 0.5
MOST_CONNECTIONS = 10_000
FILES_KEPT_FREE = 256  # For the database, the channels, and connections that are accepted before they are counted.

_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class Doorkeeper:
    """Closes the connections that wait too long. `on_full` hears of each sweep whether clients were shut out."""

    def __init__(self, on_full: Callable[[bool], None]) -> None:
        files = _raise_file_limit(MOST_CONNECTIONS + FILES_KEPT_FREE)
        self._room = min(max(files - FILES_KEPT_FREE, files // 2), MOST_CONNECTIONS)
        self._on_full = on_full
        self._was_full = False
        self.open: set[LimitedConnection] = set()
        self.waiting: dict[LimitedConnection, float] = {}  # Since when each waits for its client, oldest first.

    def protocol(self) -> type[HttpToolsProtocol]:
        return type("Connection", (LimitedConnection,), {"keeper": self})

    def admit(self, connection: "LimitedConnection") -> None:
        """When there is no room, the connection that has waited longest makes way."""
        self.open.add(connection)
        self.wait_for(connection)
        if len(self.open) > self._room:
            oldest, since = next(iter(self.waiting.items()))
            if time.monotonic() - since < FAIR_CHANCE:
                self._was_full = True
                self._on_full(True)
            oldest.drop()

    def wait_for(self, connection: "LimitedConnection") -> None:
        self.waiting.pop(connection, None)
        self.waiting[connection] = time.monotonic()

    def forget(self, connection: "LimitedConnection") -> None:
        self.open.discard(connection)
        self.waiting.pop(connection, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_EVERY)
            now = time.monotonic()
            for connection in [each for each in self.open if each.is_overdue(self.waiting.get(each), now)]:
                connection.drop()
            self._on_full(self._was_full or not _can_open_file())
            self._was_full = False


class LimitedConnection(HttpToolsProtocol):
    keeper: Doorkeeper

    _patience = HEADERS_PATIENCE
    _header_bytes = 0  # Received since the parser last finished headers or gave a part of a body.
    _is_refused = False
    _unsent = 0
    _sent_at = 0.0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._patience = HEADERS_PATIENCE
        self.keeper.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.keeper.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """The parser gets no more at a time than headers may have, since it would keep any amount."""
        while data and not (self._is_refused or self.transport.is_closing()):
            if not (room := LARGEST_HEADERS - self._header_bytes):
                self._refuse()
                return
            piece, data = data[:room], data[room:]
            self._header_bytes += len(piece)
            super().data_received(piece)

    def on_headers_complete(self) -> None:
        self._header_bytes, self._patience = 0, REQUEST_PATIENCE
        if self in self.keeper.open and self not in self.keeper.waiting:  # It follows one that has no answer yet.
            self.keeper.wait_for(self)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if self.cycle and not self.cycle.response_complete:
            self.keeper.waiting.pop(self, None)
        elif self in self.keeper.open:
            self._await_next_request()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        # An answer that comes before the whole request gives that request no more time.
        if self in self.keeper.open and self not in self.keeper.waiting and not self.pipeline:
            self._await_next_request()
        super().on_response_complete()

    def is_overdue(self, waiting_since: float | None, now: float) -> bool:
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent:
            self._unsent, self._sent_at = unsent, now
        if unsent:
            return now - self._sent_at >= REQUEST_PATIENCE
        return waiting_since is not None and now - waiting_since >= self._patience

    def drop(self) -> None:
        self.keeper.forget(self)
        self.transport.abort()

    def _await_next_request(self) -> None:
        self._patience = HEADERS_PATIENCE
        self.keeper.wait_for(self)

    def _refuse(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            self.drop()
            return
        self._is_refused, self._patience = True, LINGER
        self.keeper.wait_for(self)
        self.transport.write(_TOO_LARGE)
        self.transport.write_eof()


def _raise_file_limit(wanted: int) -> int:
    """Returns the limit that holds afterwards."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _can_open_file() -> bool:
    try:
        os.close(os.open("/", os.O_PATH))
    except OSError:
        return False
    return True
