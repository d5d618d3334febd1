"""`cronward serve`: the monitor."""

import argparse
import ipaddress
import os
import re
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit

from cronward.cli.arguments import Parser, checked
from cronward.core.alerts.urls import ping_url_problem
from cronward.core.errors import CronwardError
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.times import MINUTE, parse_duration
from cronward.host.config_files import Sources
from cronward.host.zones import machine_zone
from cronward.jobs.reporting.addressing import every_channel, routing_problems
from cronward.monitor import keys
from cronward.monitor.opening import open_database

DEFAULT_ADDRESS = "127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "::1")
# Under one of these, a request with the path could not be told from one without it.
OWN_PATHS = (
    "alerts",
    "api",
    "b",
    "badge",
    "changes",
    "checks",
    "health",
    "login",
    "logout",
    "metrics",
    "ping",
    "projects",
    "reports",
    "static",
)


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
        + ", ".join(keys.VARIABLES.values())
        + ".\nChannels also come from CRONWARD_ALERT, and from [channels.NAME] and [defaults] in the config file.",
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
    add("--base-url", metavar="URL", type=checked(_base_url), help="where a proxy serves it; may have a path")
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
        choices=[*keys.TITLES, "all"],
        help="replace a credential, show the new one and exit; no restart is needed. One of: %(choices)s",
    )
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    settings, given = _settings(arguments), keys.given_in(os.environ)
    if arguments.rotate in given:
        variable = keys.VARIABLES[arguments.rotate]
        raise CronwardError(f"{variable} gives this one. Change that variable, and restart the monitor.")
    for short in (keys.VARIABLES[name] for name, secret in given.items() if len(secret) < keys.GUESSABLE_BELOW):
        print(f"cronward: {short} is short. Use {keys.GUESSABLE_BELOW} characters or more.", file=sys.stderr)
    with open_database(arguments.database, settings.state_dir, must_exist=arguments.rotate in keys.TITLES) as database:
        # These need the monitor's extra, and --help has to work without it.
        from cronward.monitor.server import serve
        from cronward.monitor.service import Options
        from cronward.monitor.storage.setup import rotate_credential

        if arguments.rotate:
            _show(rotate_credential(database, arguments.rotate, given))
            return 0
        options = Options(
            channels=[channel for channel in every_channel(settings) if not channel.is_stand_in],
            zone=machine_zone().zone,
            listen=arguments.listen,
            base_url=arguments.base_url,
            trusted_proxies=arguments.trusted_proxy or LOOPBACK,
            heartbeats=arguments.heartbeat or [],
            heartbeat_every=arguments.heartbeat_every,
            windows=settings.routing.windows if settings.routing else (),
        )
        serve(database, options, given, _announce)
    return 0


def _announce(made: Mapping[str, str], url: str) -> None:
    _show(made)
    if keys.PING_KEY in made:
        print(f"To report a job: cronward run NAME --monitor {url}/ping/{made[keys.PING_KEY]}/ -- COMMAND")
    sys.stdout.flush()


def _show(made: Mapping[str, str]) -> None:
    if made:
        print("Keep these safe. They are stored only as hashes, so they are shown only now.\n")
        print(*(f"  {keys.TITLES[name] + ':':<16}{secret}" for name, secret in made.items()), sep="\n", end="\n\n")


def _settings(arguments: argparse.Namespace) -> Settings:
    flags = {name: getattr(arguments, name) for name in ("alert", "alert_command", "config", "state_dir")}
    settings, problems = Sources(table_layer(flags, "on the command line"), os.environ).resolve("")
    problems += routing_problems(settings.routing) if settings.routing else []
    if (channels := every_channel(settings)) and all(channel.is_stand_in for channel in channels):
        problems.append("Only root may read the system config's channels. Give the monitor its own, in CRONWARD_ALERT.")
    if problems:
        raise CronwardError(" ".join(problems))
    return settings


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536) or "/" in host:
        raise CronwardError(
            f"{text[:80]!r} is not an address. Write HOST:PORT, such as {DEFAULT_ADDRESS} or [::]:8000."
        )
    return host.strip("[]") or LOOPBACK[0], int(port)


def _base_url(text: str) -> str:
    if problem := ping_url_problem(text):
        raise CronwardError(f"{problem}.")
    parts = urlsplit(text)
    path = parts.path.rstrip("/")
    if parts.query or parts.fragment or parts.username or not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
        raise CronwardError("write https://HOST or https://HOST/PATH, with only letters, digits, - and _ in the path.")
    if path.removeprefix("/") in OWN_PATHS:
        raise CronwardError(f"the monitor has a page of its own at {path}. Choose another path, such as /cron.")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise CronwardError(f"{text[:80]!r} is not an IP address or network, such as 10.0.0.0/24.") from None


def _interval(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise CronwardError("it must be at least 1s.")
    return seconds
