"""PostgreSQL, directly or through a transaction pooler."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import psycopg
from psycopg import sql

from cronward.core.settings.store_url import StoreUrl
from cronward.locks.calls import wait_until_gone
from cronward.locks.protocol import FORMAT
from cronward.locks.stores.libpq import connection_options
from cronward.locks.stores.sql import COLUMNS, LOCK_WAIT, Reply, SqlStore
from cronward.locks.stores.store import TIMEOUT, Fault, StoreError

DDL = """CREATE TABLE IF NOT EXISTS {table} (
    lock_key      text COLLATE "C" PRIMARY KEY,
    format        integer NOT NULL,
    fence         bigint NOT NULL DEFAULT 0,
    owner         text NOT NULL DEFAULT '',
    holder        text NOT NULL DEFAULT '',
    taken_at      bigint NOT NULL DEFAULT 0,
    expires_at    bigint NOT NULL DEFAULT 0,
    slot          bigint NOT NULL DEFAULT 0,
    slot_holder   text NOT NULL DEFAULT '',
    slot_taken_at bigint NOT NULL DEFAULT 0,
    succeeded_at  bigint NOT NULL DEFAULT 0,
    succeeded_on  text NOT NULL DEFAULT ''
)"""

# By SQLSTATE, or by its class.
_FAULTS = {
    "08": Fault.UNREACHABLE,
    "25006": Fault.READ_ONLY,
    "40": Fault.BUSY,
    "42501": Fault.FORBIDDEN,
    "42P01": Fault.NO_TABLE,
    "55P03": Fault.TABLE_LOCKED,
    "57": Fault.UNREACHABLE,
}
# A failed connection has no SQLSTATE, only words.
_CONNECTION_FAULTS = {
    Fault.READ_ONLY: ("read-only", "hot standby"),
    Fault.LOGIN: ("password", "authentication", "pg_hba.conf", 'FATAL:  database "', 'FATAL:  role "', "no such"),
    Fault.TLS: ("certificate", "does not support SSL"),
    Fault.BUSY: ("too many", "connection slots"),
}


class PostgresStore(SqlStore):
    now = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"

    def __init__(self, url: StoreUrl) -> None:
        self.url = url
        self.table = "cronward_locks"
        if url.schema:
            self.table = sql.Identifier(url.schema, self.table).as_string().replace("%", "%%")
        timeout = TIMEOUT // 2 if len(url.addresses) > 1 else TIMEOUT  # It counts for each host.
        try:
            with connection_options(url) as options:
                # A client-side cursor prepares nothing on the server, which a pooler may swap between statements.
                self._link = psycopg.connect(
                    autocommit=True, cursor_factory=psycopg.ClientCursor, connect_timeout=timeout, **options
                )
        except (psycopg.Error, OSError, ValueError) as error:
            raise _failure(url, error) from None

    def read_row(self, key: str) -> tuple[Any, ...]:
        statement = (
            f"INSERT INTO {self.table} AS entry (lock_key, format) VALUES (%(key)s, {FORMAT}) "
            f"ON CONFLICT (lock_key) DO UPDATE SET format = entry.format RETURNING {COLUMNS}, {self.now}"
        )
        return self.execute(statement, {"key": key}).row

    def create_table(self) -> None:
        self.execute(DDL.format(table=self.table), {})

    def execute(self, statement: str, values: Mapping[str, object]) -> Reply:
        try:
            with self._time_limit():
                # Sent together they are one transaction, so the setting does not stay behind in a pooler's session.
                cursor = self._link.execute(f"SET LOCAL lock_timeout = '{LOCK_WAIT}s'; {statement}", values)
            cursor.nextset()
            return Reply(cursor.rowcount, cursor.fetchall()[0] if cursor.description else ())
        except (psycopg.Error, OSError, ValueError) as error:
            raise _failure(self.url, error) from None

    def close(self) -> None:
        self._link.close()

    @contextlib.contextmanager
    def _time_limit(self) -> Iterator[None]:
        """psycopg would wait for a frozen server for ever, so shut the socket under it."""
        late = threading.Event()

        def hang_up() -> None:
            late.set()
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        with socket.socket(fileno=os.dup(self._link.fileno())) as line:
            watchdog = threading.Timer(TIMEOUT, hang_up)
            watchdog.daemon = True
            watchdog.start()
            try:
                yield
            except psycopg.OperationalError:
                if late.is_set():
                    raise TimeoutError(f"no reply within {TIMEOUT}s") from None
                raise
            finally:
                watchdog.cancel()
                wait_until_gone(watchdog)


def _failure(url: StoreUrl, error: Exception) -> StoreError:
    if isinstance(error, psycopg.Error) and error.sqlstate:
        fault = _FAULTS.get(error.sqlstate) or _FAULTS.get(error.sqlstate[:2], Fault.OTHER)
        return StoreError(url, fault, error.diag.message_primary or error)
    text = str(error)
    faults = (fault for fault, signs in _CONNECTION_FAULTS.items() if any(sign in text for sign in signs))
    # The first line has the cause, after a preamble that repeats the address.
    return StoreError(url, next(faults, Fault.UNREACHABLE), text.partition("\n")[0].rpartition(" failed: ")[2])
