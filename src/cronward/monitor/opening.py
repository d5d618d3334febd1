"""Opens the monitor's database for a command. This module can be imported without the monitor's extra."""

import contextlib
import importlib.util
import os
from typing import TYPE_CHECKING

from cronward.core.errors import CronwardError, install_extra
from cronward.records.state_dir import StateDir

if TYPE_CHECKING:
    from cronward.monitor.storage.database import Database

EXTRA_MODULES = (
    "alembic",
    "argon2",
    "httptools",
    "jinja2",
    "python_multipart",
    "sqlalchemy",
    "starlette",
    "uvicorn",
    "uvloop",
)


def open_database(location: str | None, state_dir: str | None, *, must_exist: bool) -> "contextlib.closing[Database]":
    """`location` is the value of --database. Without it: CRONWARD_DATABASE, or monitor.db in the state directory."""
    if missing := [name for name in EXTRA_MODULES if importlib.util.find_spec(name) is None]:
        raise CronwardError(f"The monitor needs {missing[0]}, which is not installed. {install_extra('monitor')}")
    from cronward.monitor.storage.database import Database

    if not (location := location or os.environ.get("CRONWARD_DATABASE", "").strip()):
        state = StateDir(state_dir)
        state.prepare()
        location = f"{state.path}/monitor.db"
    database = Database(location)
    if must_exist and not database.exists:
        raise CronwardError(f"There is no monitor at {database}. Give the --database that the monitor is started with.")
    return contextlib.closing(database)
