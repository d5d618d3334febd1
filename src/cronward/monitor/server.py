"""The monitor's process: its socket, its web server, and an orderly end."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from functools import partial

import uvicorn
import uvloop

from cronward.core.errors import CronwardError
from cronward.monitor.app import create_app
from cronward.monitor.service import Monitor
from cronward.monitor.storage.database import Database

BACKLOG = 2048
SHUTDOWN_PATIENCE = 5

log = logging.getLogger(__name__)


class _WebServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own handlers end the process as soon as it has stopped, while an alert may still be on its way."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise CronwardError(f"Cannot listen on {host}:{port}: {cause}. Choose another with --listen.") from None


@contextlib.contextmanager
def sole_use(database: Database) -> Iterator[None]:
    """Two monitors on one SQLite file would not see each other's deadlines."""
    if database.is_shared:
        yield
        return
    with open(f"{database}.lock", "a", opener=partial(os.open, mode=0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CronwardError(
                f"Another monitor is using {database}. Stop it first; several instances need a PostgreSQL database."
            ) from None
        yield


def serve(monitor: Monitor, listener: socket.socket, trusted_proxies: Sequence[str]) -> None:
    """Until SIGTERM or SIGINT."""
    _log_to_stderr()
    config = uvicorn.Config(
        create_app(monitor),
        http="httptools",
        ws="none",
        lifespan="off",
        access_log=False,  # A ping's address is its credential.
        log_config=None,
        server_header=False,
        forwarded_allow_ips=list(trusted_proxies),
        backlog=BACKLOG,
        timeout_graceful_shutdown=SHUTDOWN_PATIENCE,
    )
    log.info("Listening on %s, with the database %s.", monitor.options.own_url, monitor.database)
    if monitor.channels:
        log.info("Alerts go to: %s.", ", ".join(channel.name for channel in monitor.channels))
    else:
        log.warning("There is no channel, so nobody would be told of any trouble. Give one with --alert URL.")
    gc.collect()
    gc.freeze()  # What has been imported stays for good, and need not be looked through again.
    uvloop.run(_run(monitor, _WebServer(config), listener))
    log.info("Stopped.")


async def _run(monitor: Monitor, web: _WebServer, listener: socket.socket) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(monitor.run())
        await monitor.writer.started.wait()
        await web.serve([listener])
        monitor.stop()


def _log_to_stderr() -> None:
    formatter = logging.Formatter("[%(asctime)s] [%(levelname)s] %(message)s", "%Y-%m-%d %H:%M:%S")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("cronward").setLevel(logging.INFO)
