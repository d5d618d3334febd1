"""MySQL and MariaDB."""

import contextlib
import hashlib
import os
import ssl
from collections.abc import Mapping
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from cronward.core.errors import CronwardError, install_extra
from cronward.core.settings.store_url import StoreUrl, Tls
from cronward.locks.protocol import FORMAT
from cronward.locks.stores.sql import COLUMNS, LOCK_WAIT, Reply, SqlStore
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

# Where the distributions' packages put it. /tmp/mysql.sock is left out: any user could make that one.
SOCKETS = ("/run/mysqld/mysqld.sock", "/var/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock")

# By the error's number. Those from 2000 are the client's own.
_FAULTS = {
    **dict.fromkeys((1044, 1045, 1049, 1130, 1698, 1862, 3118, 4151), Fault.LOGIN),
    **dict.fromkeys((1036, 1290, 1792, 1836), Fault.READ_ONLY),
    **dict.fromkeys((1142, 1143), Fault.FORBIDDEN),
    **dict.fromkeys((1020, 1040, 1203, 1213), Fault.BUSY),
    **dict.fromkeys((1047, 1053, 1927, 2003, 2006, 2013), Fault.UNREACHABLE),
    **dict.fromkeys((2026, 3159), Fault.TLS),
    1205: Fault.TABLE_LOCKED,
    1146: Fault.NO_TABLE,
}


class _Link(pymysql.Connection):
    def _create_ssl_ctx(self, given: object) -> Any:
        """PyMySQL would load the machine's authorities, at 25 ms for each connection, and then verify nothing."""
        return given or _required_tls(Tls("require", None, None, None, None))


class MySqlStore(SqlStore):
    table = "cronward_locks"
    # UNIX_TIMESTAMP(NOW(3)) would go through the session's zone, and be an hour off as summer time ends.
    now = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000)"

    def __init__(self, url: StoreUrl) -> None:
        self.url = url
        self._table_lock: StoreError | None = None
        host, port = url.addresses[0]
        try:
            self._connect({"unix_socket": host} if host.startswith("/") else {"host": host, "port": port})
        except StoreError as error:
            if host.lower() != "localhost" or error.fault not in (Fault.UNREACHABLE, Fault.LOGIN):
                raise
            self._connect_as_php_does(port, error)

    def _connect_as_php_does(self, port: int, tcp_failure: StoreError) -> None:
        """PHP reads `localhost` as the socket, so the account or the server may allow nothing else."""
        named = os.environ.get("MYSQL_UNIX_PORT")
        socket = next(filter(os.path.exists, [named] if named else SOCKETS), None)
        if not socket:
            detail = f"{tcp_failure.detail}, and no socket was found (name one with ?unix_socket=PATH)"
            raise StoreError(self.url, tcp_failure.fault, detail)
        try:
            self._connect({"unix_socket": socket})
        except StoreError as error:
            raise (tcp_failure if error.may_pass else error) from None
        # Another port may be a tunnel that is down. A lock on the local server would then exclude nobody.
        if port != 3306 and self.execute("SELECT @@port", {}).row[0] != port:
            self.close()
            raise tcp_failure

    def _connect(self, place: dict[str, Any]) -> None:
        url = self.url
        try:
            self._link = _Link(
                user=url.user or None,
                password=url.password.encode(),  # PyMySQL would encode text as Latin-1.
                database=url.database,
                autocommit=True,
                client_flag=CLIENT.FOUND_ROWS,  # Count the rows that match, whether or not they change.
                init_command=f"SET lock_wait_timeout = {LOCK_WAIT}, innodb_lock_wait_timeout = {LOCK_WAIT}",
                connect_timeout=TIMEOUT,
                read_timeout=TIMEOUT,
                write_timeout=TIMEOUT,
                ssl_disabled=url.tls.mode == "disable",
                ssl=_required_tls(url.tls),
                **place,
            )
        except (pymysql.Error, OSError, ValueError) as error:
            raise _failure(url, error) from None
        except RuntimeError as error:  # The account's way of logging in needs a package that is missing.
            raise CronwardError(f"Cannot log in to {url}: {error}. {install_extra('mysql')}") from None

    @property
    def renewable(self) -> str:
        """A row that expired under a table lock is still its owner's, until it is released or taken."""
        return "expires_at > 0"

    def read_row(self, key: str) -> tuple[Any, ...]:
        # An administrator's account can write to a read-only replica, where no other host would see the lock.
        if self.execute("SELECT @@global.read_only", {}).row[0] not in (0, "OFF"):
            raise StoreError(self.url, Fault.READ_ONLY, "read_only is on")
        select = f"SELECT {COLUMNS}, {self.now} FROM {self.table} WHERE lock_key = %(key)s"
        self._table_lock = None
        try:
            self.execute(
                f"INSERT INTO {self.table} (lock_key, format) VALUES (%(key)s, {FORMAT}) "
                "ON DUPLICATE KEY UPDATE format = format",
                {"key": key},
            )
            # FOR UPDATE makes a proxy that splits reads from writes ask the primary.
            row = self.execute(f"{select} FOR UPDATE", {"key": key}).row
        except StoreError as error:
            if error.fault is not Fault.TABLE_LOCKED:
                raise
            # A dump allows reads. So the hosts that come second for the backup job itself can skip, and not fail.
            self._table_lock = error
            row = self.execute(select, {"key": key}).row
        if row:
            return row
        raise self._table_lock or StoreError(self.url, Fault.BUSY, "the lock's row was deleted as it was written")

    def has_one_writer(self) -> bool:
        # Asked in this way because each kind of server lacks some of these variables.
        statement = (
            "SHOW GLOBAL VARIABLES WHERE (Variable_name IN ('read_only', 'wsrep_on') AND Value <> 'OFF') "
            "OR (Variable_name = 'group_replication_single_primary_mode' AND Value = 'OFF')"
        )
        return not self.execute(statement, {}).row

    def lock_session(self, key: str, idle: int) -> int | None:
        self.execute("SET SESSION wait_timeout = %(idle)s", {"idle": idle})
        statement = "SELECT IF(IS_USED_LOCK(%(name)s) = CONNECTION_ID(), 1, GET_LOCK(%(name)s, 0)), CONNECTION_ID()"
        held, session = self.execute(statement, {"name": self._session_lock(key)}).row
        return session if held else None

    def is_session_locked(self, key: str) -> bool:
        locked = self.execute("SELECT IS_USED_LOCK(%(name)s)", {"name": self._session_lock(key)}).row[0] is not None
        if self._table_lock and not locked:
            raise self._table_lock
        return locked

    def _session_lock(self, key: str) -> str:
        """Its name is server-wide, and at most 64 characters. Some servers ignore the case of a database's name."""
        return "cronward:" + hashlib.sha256(f"{self.url.database.lower()}\0{key}".encode()).hexdigest()[:48]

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
        text = text.removesuffix("; try restarting transaction")  # No advice for an operator.
        return StoreError(url, Fault.TLS if "[SSL" in text else _FAULTS.get(number, Fault.OTHER), text)
    return StoreError(url, Fault.TLS if isinstance(error, ssl.SSLError) else Fault.UNREACHABLE, error)
