"""MySQL and MariaDB."""

import contextlib
import ssl
from collections.abc import Mapping
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from cronward.core.settings.store_url import StoreUrl, Tls
from cronward.locks.protocol import FORMAT
from cronward.locks.stores.sql import COLUMNS, Reply, SqlStore
from cronward.locks.stores.store import TIMEOUT, Fault, StoreError

# The key is binary because the usual collations ignore letter case, accents and trailing spaces.
DDL = """CREATE TABLE IF NOT EXISTS cronward_locks (
    lock_key      VARBINARY(255) NOT NULL PRIMARY KEY,
    format        INT NOT NULL,
    fence         BIGINT NOT NULL DEFAULT 0,
    owner         VARCHAR(64) NOT NULL DEFAULT '',
    holder        VARCHAR(255) NOT NULL DEFAULT '',
    taken_at      BIGINT NOT NULL DEFAULT 0,
    expires_at    BIGINT NOT NULL DEFAULT 0,
    slot          BIGINT NOT NULL DEFAULT 0,
    slot_holder   VARCHAR(255) NOT NULL DEFAULT '',
    slot_taken_at BIGINT NOT NULL DEFAULT 0,
    succeeded_at  BIGINT NOT NULL DEFAULT 0,
    succeeded_on  VARCHAR(255) NOT NULL DEFAULT ''
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"""

# By the error's number. Those from 2000 are the client's own.
_FAULTS = {
    **dict.fromkeys((1044, 1045, 1049, 1130, 1698, 1862, 3118, 4151), Fault.LOGIN),
    **dict.fromkeys((1036, 1290, 1792, 1836), Fault.READ_ONLY),
    **dict.fromkeys((1142, 1143), Fault.FORBIDDEN),
    **dict.fromkeys((1020, 1040, 1203, 1205, 1213), Fault.BUSY),
    **dict.fromkeys((1047, 1053, 1927, 2003, 2006, 2013), Fault.UNREACHABLE),
    **dict.fromkeys((2026, 3159), Fault.TLS),
    1146: Fault.NO_TABLE,
}


class MySqlStore(SqlStore):
    table = "cronward_locks"
    # UNIX_TIMESTAMP(NOW(3)) would go through the session's zone, and be an hour off as summer time ends.
    now = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000)"

    def __init__(self, url: StoreUrl) -> None:
        self.url = url
        host, port = url.addresses[0]
        place: dict[str, Any] = {"unix_socket": host} if host.startswith("/") else {"host": host, "port": port}
        try:
            self._link = pymysql.connect(
                user=url.user or None,
                password=url.password.encode(),  # PyMySQL would encode text as Latin-1.
                database=url.database,
                autocommit=True,
                client_flag=CLIENT.FOUND_ROWS,  # Count the rows that match, whether or not they change.
                connect_timeout=TIMEOUT,
                read_timeout=TIMEOUT,
                write_timeout=TIMEOUT,
                ssl_disabled=url.tls.mode == "disable",
                ssl=_required_tls(url.tls),
                **place,
            )
        except (pymysql.Error, OSError, ValueError) as error:
            raise _failure(url, error) from None

    def read_row(self, key: str) -> tuple[Any, ...]:
        # An administrator's account can write to a read-only replica, where no other host would see the lock.
        if self.execute("SELECT @@global.read_only", {}).row[0] not in (0, "OFF"):
            raise StoreError(self.url, Fault.READ_ONLY, "read_only is on")
        self.execute(
            f"INSERT INTO {self.table} (lock_key, format) VALUES (%(key)s, {FORMAT}) "
            "ON DUPLICATE KEY UPDATE format = format",
            {"key": key},
        )
        # FOR UPDATE makes a proxy that splits reads from writes ask the primary.
        statement = f"SELECT {COLUMNS}, {self.now} FROM {self.table} WHERE lock_key = %(key)s FOR UPDATE"
        if row := self.execute(statement, {"key": key}).row:
            return row
        raise StoreError(self.url, Fault.BUSY, "the lock's row was deleted as it was written")

    def create_table(self) -> None:
        self.execute(DDL, {})

    def execute(self, statement: str, values: Mapping[str, object]) -> Reply:
        try:
            with self._link.cursor() as cursor:
                return Reply(cursor.execute(statement, values), cursor.fetchone() or ())
        except (pymysql.Error, OSError, ValueError) as error:
            raise _failure(self.url, error) from None

    def close(self) -> None:
        with contextlib.suppress(pymysql.Error):
            self._link.close()


def _required_tls(tls: Tls) -> Any:
    """None leaves it to PyMySQL, which encrypts if the server can."""
    if tls.mode in ("", "disable", "prefer"):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.mode == "verify-full"
    if tls.ca and tls.ca != "system":
        context.load_verify_locations(tls.ca)
    elif tls.mode == "require":
        context.verify_mode = ssl.CERT_NONE
    else:
        context.load_default_certs()
    if tls.cert:
        context.load_cert_chain(tls.cert, tls.key, tls.key_password or "")
    return context


def _failure(url: StoreUrl, error: Exception) -> StoreError:
    if isinstance(error, pymysql.Error) and len(error.args) == 2:
        number, text = error.args
        return StoreError(url, Fault.TLS if "[SSL" in text else _FAULTS.get(number, Fault.OTHER), text)
    return StoreError(url, Fault.TLS if isinstance(error, ssl.SSLError) else Fault.UNREACHABLE, error)
