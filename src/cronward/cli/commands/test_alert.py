"""`cronward test-alert`."""

import time
from concurrent.futures import ThreadPoolExecutor

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog
from cronward.core.alerts.alert import Alert
from cronward.core.errors import CronwardError
from cronward.core.text import one_line
from cronward.host.users import host_name, user_name
from cronward.host.zones import machine_zone
from cronward.jobs.reporting.alerts import channels_of
from cronward.notify.channels import Channel, send

_PATIENCE = 10.0  # What a run allows, so that a channel that passes here is quick enough there.


def parser() -> Parser:
    result = Parser(
        "test-alert",
        ["sudo -u www-data cronward test-alert sync-orders", "cronward test-alert --alert json://localhost:8080/hook"],
        "Exits 1 if a channel fails. Run it as the job's user, who must be able to read the config file.",
    )
    result.add_argument("job", nargs="?", metavar="NAME", help="use this job's channels (default: those of all jobs)")
    result.add_argument("--alert", action="append", default=[], metavar="URL", help="test this channel instead")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    catalog = open_catalog(arguments)
    if arguments.alert:
        channels = [Channel(url.strip()) for url in arguments.alert]
    elif arguments.job:
        channels = channels_of(catalog.existing(arguments.job).settings)
    else:
        every = [catalog.defaults, *(catalog.job(name).settings for name in catalog.names)]
        channels = list(dict.fromkeys(channel for settings in every for channel in channels_of(settings)))
    if not channels:
        raise CronwardError(
            'There is no channel to test. Put  alert = ["URL"]  under [defaults] in /etc/cronward/config.toml, or try'
            " one with --alert URL."
        )
    alert = Alert("test", one_line(arguments.job or "cronward"), host_name(), "", time.time(), user_name())
    zone = machine_zone().zone
    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(lambda channel: send(channel, [alert], _PATIENCE, zone)[0].cause, channels))
    for channel, error in zip(channels, errors, strict=True):
        print(f"{channel.label}: {f'FAILED: {one_line(error)}.' if error else 'sent.'}")
    return int(any(errors))
