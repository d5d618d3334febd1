"""Brings a database up to date, and fills in what a first start needs."""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, func, insert, inspect, select, text

from cronward.core.errors import CronwardError
from cronward.monitor import keys
from cronward.monitor.storage import credentials
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import server

NEWEST_REVISION = "0002"

_REVISION = text("SELECT version_num FROM alembic_version")
_SETUP_LOCK = int.from_bytes(b"cronward")


def set_up(connection: Connection, given: Mapping[str, str], rotate: Collection[str], now: float) -> dict[str, str]:
    """`given` holds the credentials that the operator chose. Returns those that were made, to be shown once."""
    _wait_for_others(connection)
    migrate(connection)
    add_server_row(connection, now)
    stored, made = credentials.load_hashes(connection), {}
    for name in keys.TITLES:
        if name in given:
            if name not in stored or not credentials.matches(given[name], stored[name]):
                credentials.store(connection, name, given[name])
        elif name in rotate or name not in stored:
            made[name] = credentials.generate()
            credentials.store(connection, name, made[name])
    return made


def add_server_row(connection: Connection, now: float) -> None:
    if connection.scalar(select(server.c.id)) is None:
        connection.execute(insert(server).values(id=1, badge_secret=secrets.token_hex(32), n_checks=0, alive_at=now))


def prepare_for_command(database: Database) -> None:
    """Create the tables, or migrate them. The keys are left to the monitor's first start, which shows them."""

    def prepare(connection: Connection) -> None:
        _wait_for_others(connection)
        if inspect(connection).has_table("alembic_version") and is_current(connection):
            return
        with sole_use(database, "Restart it with this version of cronward, then try again."):
            migrate(connection)

    database.create_file()
    database.write_now(prepare)


@contextlib.contextmanager
def sole_use(database: Database, remedy: str) -> Iterator[None]:
    """Two monitors on one SQLite file would not see each other's deadlines, and a migration would break one."""
    if database.is_shared:
        yield
        return
    with open(f"{database}.lock", "a", opener=partial(os.open, mode=0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CronwardError(f"Another monitor is using {database}. {remedy}") from None
        yield


def _wait_for_others(connection: Connection) -> None:
    """Instances may start at the same moment."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("lock_timeout", "0", True)))
        connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))


def rotate_credential(database: Database, which: str, given: Mapping[str, str]) -> dict[str, str]:
    """Replace one credential, or "all" that are not given. Returns the new ones."""
    database.create_file()
    names = keys.TITLES if which == "all" else [which]
    return database.write_now(lambda connection: set_up(connection, given, names, time.time()))


def is_current(connection: Connection) -> bool:
    return bool(connection.scalar(_REVISION) == NEWEST_REVISION)


def migrate(connection: Connection) -> None:
    tables = inspect(connection).get_table_names()
    if tables and "alembic_version" not in tables and connection.dialect.name == "sqlite":
        raise CronwardError("The database holds another program's tables. Give the monitor a file of its own.")
    if "alembic_version" in tables and is_current(connection):
        return
    # Imported only when there is work for it, since it is large and would stay in memory.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise CronwardError(
            "The database was set up by a newer cronward, or by another program. Upgrade cronward, or give the "
            "monitor a database of its own."
        ) from None
