"""The monitor's process: its socket, its web server, and an orderly end."""

import asyncio
import contextlib
import gc
import ipaddress
import logging
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping

import uvicorn
import uvloop
from sqlalchemy import Connection

from cronward.core.alerts.urls import ping_url_problem
from cronward.core.errors import CronwardError
from cronward.monitor.app import create_app
from cronward.monitor.channels import flaw_notices, refuse_unusable
from cronward.monitor.connections import Doorkeeper
from cronward.monitor.service import Monitor, Options
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.setup import set_up, sole_use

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


def serve(
    database: Database, options: Options, given: Mapping[str, str], announce: Callable[[dict[str, str], str], None]
) -> None:
    """Run until SIGTERM or SIGINT. First `announce` gets the credentials that this start made, and the public URL."""
    refuse_unusable(options.channels)
    for problem in filter(None, map(ping_url_problem, options.heartbeats)):
        raise CronwardError(f"The --heartbeat URL cannot be used: {problem}.")
    database.create_file()
    remedy = "Stop it first; several instances need a PostgreSQL database."
    with _listen(*options.listen) as listener, sole_use(database, remedy):
        monitor = Monitor(database, options, _url_of(listener))

        def prepare(connection: Connection) -> dict[str, str]:
            made = set_up(connection, given, (), time.time())
            monitor.outbox.open(connection, alone=not database.is_shared)
            if notices := flaw_notices(monitor.channels, time.time()):
                monitor.outbox.add(connection, [(None, notice) for notice in notices])
            return made

        announce(database.write_now(prepare), monitor.public_url)
        _serve(monitor, listener)


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise CronwardError(f"Cannot listen on {host}:{port}: {cause}. Choose another with --listen.") from None


def _serve(monitor: Monitor, listener: socket.socket) -> None:
    _log_to_stderr()
    keeper = Doorkeeper(monitor.writer.note_room)
    config = uvicorn.Config(
        create_app(monitor),
        http=keeper.protocol(),
        ws="none",
        lifespan="off",
        access_log=False,  # A ping's address is its credential.
        log_config=None,
        server_header=False,
        forwarded_allow_ips=list(monitor.options.trusted_proxies),
        backlog=BACKLOG,
        timeout_graceful_shutdown=SHUTDOWN_PATIENCE,
    )
    log.info("Listening on %s, with the database %s.", _url_of(listener), monitor.database)
    if monitor.channels:
        log.info("Alerts go to: %s.", ", ".join(channel.name for channel in monitor.channels))
        if all(named.channel.tags for named in monitor.channels):
            log.warning("Every channel has tags, so nobody is told of other checks, nor of the monitor's own trouble.")
    else:
        log.warning("There is no channel, so nobody would be told of any trouble. Give one with --alert URL.")
    gc.collect()
    gc.freeze()  # Imported modules are never freed, so the collector need not scan them again.
    uvloop.run(_run(monitor, _WebServer(config), keeper, listener))
    log.info("Stopped.")


async def _run(monitor: Monitor, web: _WebServer, keeper: Doorkeeper, listener: socket.socket) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(monitor.run())
        await monitor.writer.started.wait()
        sweeping = group.create_task(keeper.run())
        await web.serve([listener])
        sweeping.cancel()
        monitor.stop()


def _log_to_stderr() -> None:
    formatter = logging.Formatter("[%(asctime)s] [%(levelname)s] %(message)s", "%Y-%m-%d %H:%M:%S")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("cronward").setLevel(logging.INFO)
