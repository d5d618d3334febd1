"""Connections to SQLite or PostgreSQL. Work runs in threads, so the event loop never waits for the database."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from cronward.core.errors import CronwardError, install_extra
from cronward.core.settings.store_url import StoreUrl, parse_store_url, store_kind
from cronward.core.text import one_line
from cronward.locks.stores.libpq import connection_options

T = TypeVar("T")

READERS = 3
PATIENCE = 3  # Seconds to wait for a lock or a connection. Clients give up on a ping after five.
DEADLOCK = "40P01"
OLDEST_SQLITE = (3, 35)  # It brought RETURNING and DROP COLUMN.

_WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # An answered ping survives a power cut too.
    "cache_size = -8000",
    "wal_autocheckpoint = 10000",  # With many checks each ping touches its own pages, so copy them back less often.
    "journal_size_limit = 67108864",
)


class Unavailable(CronwardError):
    """The database could not be read or written."""


class Database:
    """One thread writes, which is what SQLite's write-ahead log needs; a few others read."""

    def __init__(self, location: str) -> None:
        self.is_shared = "://" in location
        if self.is_shared:
            server = _postgres_url(location)
            self.url = URL.create("postgresql+psycopg", database=server.database)
            self._writing, self._reading = _postgres(self.url, server), _postgres(self.url, server)
        else:
            self.url = URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
            self._writing, self._reading = _sqlite(self.url, writes=True), _sqlite(self.url, writes=False)
        self._writer = ThreadPoolExecutor(1, "writer")
        self._readers = ThreadPoolExecutor(READERS, "reader")

    def __str__(self) -> str:
        return f"{self.url.database} on PostgreSQL" if self.is_shared else str(self.url.database)

    @property
    def exists(self) -> bool:
        return self.is_shared or Path(str(self)).exists()

    def create_file(self) -> None:
        """SQLite would make it readable by all, and it holds ping URLs and job output."""
        try:
            if not self.exists:
                Path(str(self)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(str(self)).touch(mode=0o600)
        except OSError as error:
            raise CronwardError(f"Cannot create {self}: {error.strerror}. Choose another with --database.") from None

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, _transact, self._reading, work)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Do the work in one transaction, and return once it is committed. After a deadlock it is done again."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, self.write_now, work)

    def read_now(self, work: Callable[[Connection], T]) -> T:
        """As `read`, where there is no event loop."""
        return _transact(self._reading, work)

    def write_now(self, work: Callable[[Connection], T]) -> T:
        """As `write`, for use before the event loop starts."""
        return _transact(self._writing, work)

    def close(self) -> None:
        self._readers.shutdown()
        self._writer.shutdown()
        self._reading.dispose()
        self._writing.dispose()


def _transact(engine: Engine, work: Callable[[Connection], T], tries: int = 3) -> T:
    try:
        with engine.begin() as connection:
            return work(connection)
    except DBAPIError as error:
        if tries > 1 and getattr(error.orig, "sqlstate", None) == DEADLOCK:
            return _transact(engine, work, tries - 1)
        # Only the driver's first line: the rest, and SQLAlchemy's own message, quote the values.
        cause = one_line(str(error.orig).partition("\n")[0])
        raise Unavailable(f"The database cannot be used: {cause}") from None


def _postgres_url(location: str) -> StoreUrl:
    scheme = location.partition("://")[0]
    if store_kind(scheme) != "PostgreSQL":
        raise CronwardError(f"The database is a file's path or a postgresql:// URL, not {one_line(scheme, 20)}://.")
    return parse_store_url(location, "--database")


def _sqlite(url: URL, *, writes: bool) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise CronwardError(
            f"The monitor needs SQLite {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or newer, and this Python has "
            f"{sqlite3.sqlite_version}. Use a Python with a newer one, or a postgresql:// URL in --database."
        )
    engine = create_engine(
        url, pool_size=1 if writes else READERS, hide_parameters=True, connect_args={"timeout": PATIENCE}
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        connection.isolation_level = None
        for pragma in _WRITER_PRAGMAS if writes else ("query_only = ON",):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgres(url: URL, server: StoreUrl) -> Engine:
    options = {
        "connect_timeout": PATIENCE,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 10,
        "keepalives_interval": 2,
        "prepare_threshold": None,  # Behind a pooler, the next transaction's session would lack a prepared statement.
    }
    try:
        engine = create_engine(url, pool_size=READERS, pool_pre_ping=True, hide_parameters=True, connect_args=options)
    except ImportError:
        raise CronwardError(f"A PostgreSQL database needs psycopg. {install_extra('postgres')}") from None

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Any, _record: object, _arguments: object, keywords: dict[str, Any]) -> Any:
        with connection_options(server) as place:
            if not server.names_port:
                del place["port"]  # PGPORT or a service file may give it.
            return dialect.connect(**keywords | place)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # An instance that freezes in a transaction must not keep its rows from the others.
        connection.exec_driver_sql(
            f"SELECT set_config('lock_timeout', '{PATIENCE}s', true),"
            " set_config('idle_in_transaction_session_timeout', '10s', true)"
        )
        if server.schema:
            connection.exec_driver_sql("SELECT set_config('search_path', quote_ident(%s), true)", (server.schema,))

    return engine
