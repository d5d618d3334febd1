"""`cronward serve`: the monitor."""

import argparse
import contextlib
import importlib.util
import ipaddress
import os
import re
import socket
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from cronward.cli.arguments import Parser, checked
from cronward.core.alerts.ping import UUID
from cronward.core.alerts.urls import ping_url_problem
from cronward.core.errors import CronwardError, install_extra
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.times import MINUTE, parse_duration
from cronward.host.config_files import Sources
from cronward.host.zones import machine_zone
from cronward.monitor.channels import refuse_unusable
from cronward.notify.channels import Channel
from cronward.records.state_dir import StateDir

if TYPE_CHECKING:  # These belong to an extra, and --help has to work without it.
    from sqlalchemy import Connection

    from cronward.monitor.storage.database import Database

DEFAULT_ADDRESS = "127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "::1")
EXTRA_MODULES = ("alembic", "httptools", "jinja2", "python_multipart", "sqlalchemy", "starlette", "uvicorn", "uvloop")
GUESSABLE_BELOW = 16

# Each credential's variable and title.
CREDENTIALS = {
    "ping-key": ("CRONWARD_PING_KEY", "Ping key"),
    "api-key": ("CRONWARD_API_KEY", "API key"),
    "read-key": ("CRONWARD_READ_KEY", "Read-only key"),
    "admin-password": ("CRONWARD_ADMIN_PASSWORD", "Admin password"),
}


def parser() -> Parser:
    parser = Parser(
        "serve",
        [
            "cronward serve --alert 'mailtos://user:password@smtp.example.com?to=ops@example.com'",
            "cronward serve --listen 127.0.0.1:8000 --base-url https://cron.example.com",
            "cronward serve --rotate api-key",
        ],
        "It alerts when a job's pings stop, or report a failure. The first start makes the keys and the password,\n"
        "and shows them once, unless these variables give them:\n"
        + ", ".join(variable for variable, _ in CREDENTIALS.values())
        + ".\nChannels also come from CRONWARD_ALERT, and from [defaults] in the config file.",
    )
    add = parser.add_argument
    add(
        "--listen",
        metavar="HOST:PORT",
        type=checked(_address),
        default=DEFAULT_ADDRESS,
        help="the address to listen on (default: %(default)s)",
    )
    add(
        "--database",
        metavar="PATH_OR_URL",
        help="an SQLite file or a postgresql:// URL (default: CRONWARD_DATABASE, or monitor.db in the state directory)",
    )
    add("--alert", metavar="URL", action="append", help="send alerts to this Apprise URL; may repeat")
    add("--alert-command", metavar="TEXT", action="append", help="send alerts to this shell command; may repeat")
    add("--base-url", metavar="URL", type=checked(_base_url), help="where people and jobs reach it, behind a proxy")
    add(
        "--trusted-proxy",
        metavar="ADDRESS",
        action="append",
        type=checked(_network),
        help="believe X-Forwarded-For and -Proto from this address or network; may repeat (default: loopback)",
    )
    add("--heartbeat", metavar="URL", action="append", help="GET this URL regularly while it works; may repeat")
    add("--heartbeat-every", metavar="D", type=checked(_interval), default=MINUTE, help="how often (default: 1m)")
    add(
        "--rotate",
        metavar="NAME",
        choices=[*CREDENTIALS, "all"],
        help="replace a credential, show the new one and exit; no restart is needed. One of: %(choices)s",
    )
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    if missing := [name for name in EXTRA_MODULES if importlib.util.find_spec(name) is None]:
        raise CronwardError(f"The monitor needs {missing[0]}, which is not installed. {install_extra('monitor')}")
    from cronward.monitor.storage.database import Database

    settings, given = _settings(arguments), _given_credentials(os.environ)
    location = arguments.database or os.environ.get("CRONWARD_DATABASE", "").strip() or _usual_database(settings)
    with contextlib.closing(Database(location)) as database:
        if arguments.rotate:
            _rotate(database, arguments.rotate, given)
        else:
            _serve(database, arguments, settings, given)
    return 0


def _serve(database: "Database", arguments: argparse.Namespace, settings: Settings, given: dict[str, str]) -> None:
    from cronward.monitor import server
    from cronward.monitor.service import Monitor, Options
    from cronward.monitor.storage.setup import set_up

    channels, heartbeats = _channels(settings), _heartbeats(arguments.heartbeat or [])
    database.create_file()
    with server.listen(*arguments.listen) as listener, server.sole_use(database):
        own_url, zone = _url_of(listener), machine_zone().zone
        options = Options(channels, zone, own_url, arguments.base_url, heartbeats, arguments.heartbeat_every)
        monitor = Monitor(database, options)

        def prepare(connection: "Connection") -> dict[str, str]:
            made = set_up(connection, given, (), time.time())
            monitor.outbox.open(connection, alone=not database.is_shared)
            return made

        made = database.write_now(prepare)
        _show(made)
        if "ping-key" in made:
            base = options.base_url or own_url
            print(f"To report a job: cronward run NAME --monitor {base}/ping/{made['ping-key']}/ -- COMMAND")
        sys.stdout.flush()
        server.serve(monitor, listener, arguments.trusted_proxy or LOOPBACK)


def _rotate(database: "Database", which: str, given: dict[str, str]) -> None:
    from cronward.monitor.storage.setup import set_up

    if which in given:
        raise CronwardError(f"{CREDENTIALS[which][0]} gives this one. Change that variable, and restart the monitor.")
    if which != "all" and not database.exists:
        raise CronwardError(f"There is no monitor at {database}. Give the --database that the monitor is started with.")
    database.create_file()
    names = list(CREDENTIALS) if which == "all" else [which]
    _show(database.write_now(lambda connection: set_up(connection, given, names, time.time())))


def _show(made: Mapping[str, str]) -> None:
    if made:
        print("Keep these safe. They are stored only as hashes, so they are shown only now.\n")
        print(*(f"  {CREDENTIALS[name][1] + ':':<16}{secret}" for name, secret in made.items()), sep="\n", end="\n\n")


def _settings(arguments: argparse.Namespace) -> Settings:
    flags = {name: getattr(arguments, name) for name in ("alert", "alert_command", "config", "state_dir")}
    settings, problems = Sources(table_layer(flags, "on the command line"), os.environ).resolve("")
    if problems:
        raise CronwardError(" ".join(problems))
    return settings


def _usual_database(settings: Settings) -> str:
    state = StateDir(settings.state_dir)
    state.prepare()
    return f"{state.path}/monitor.db"


def _channels(settings: Settings) -> list[Channel]:
    refuse_unusable(settings.alert)
    return [*map(Channel, settings.alert), *(Channel(text, is_command=True) for text in settings.alert_command)]


def _heartbeats(urls: list[str]) -> list[str]:
    for url in urls:
        if problem := ping_url_problem(url):
            raise CronwardError(f"The --heartbeat URL cannot be used: {problem}.")
    return urls


def _given_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, (variable, _) in CREDENTIALS.items():
        if not (secret := environment.get(variable, "").strip()):
            continue
        if name != "admin-password" and not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", secret):
            raise CronwardError(f"{variable} may hold only letters, digits, - and _, and at most 200 of them.")
        if name == "ping-key" and UUID.fullmatch(secret):
            raise CronwardError(f"{variable} is a UUID, which in a ping URL names a check. Leave out its hyphens.")
        if secret in given.values():
            raise CronwardError(f"{variable} is the same as another key, which would open both. Give each its own.")
        if len(secret) < GUESSABLE_BELOW:
            print(f"cronward: {variable} is short. Use {GUESSABLE_BELOW} characters or more.", file=sys.stderr)
        given[name] = secret
    return given


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536) or "/" in host:
        raise CronwardError(
            f"{text[:80]!r} is not an address. Write HOST:PORT, such as {DEFAULT_ADDRESS} or [::]:8000."
        )
    return host.strip("[]") or LOOPBACK[0], int(port)


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _base_url(text: str) -> str:
    if problem := ping_url_problem(text):
        raise CronwardError(f"{problem}.")
    parts = urlsplit(text)
    if parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise CronwardError("the monitor needs a host name of its own. Write https://HOST, with no path.")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise CronwardError(f"{text[:80]!r} is not an IP address or network, such as 10.0.0.0/24.") from None


def _interval(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise CronwardError("it must be at least 1s.")
    return seconds
