"""`cronward test-alert`."""

import time
from concurrent.futures import ThreadPoolExecutor

from cronward.cli.arguments import Parser
from cronward.cli.terminal import open_catalog
from cronward.core.alerts.alert import Alert
from cronward.core.alerts.urls import channel_url_flaw, url_label
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.core.text import one_line
from cronward.host.processes import uptime
from cronward.host.users import host_name, user_name
from cronward.host.zones import machine_zone
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import channels_of, every_channel
from cronward.jobs.reporting.delivery import deliver_after_test, leave_test
from cronward.jobs.reporting.monitor_probe import has_run, one_for_each_monitor, probe_monitor
from cronward.jobs.sharing import absent_watch
from cronward.notify.channels import Channel, send
from cronward.records.state_dir import StateDir

_PATIENCE = 10.0  # What a run allows, so that a channel that passes here is quick enough there.


def parser() -> Parser:
    result = Parser(
        "test-alert",
        ["sudo -u www-data cronward test-alert sync-orders", "cronward test-alert --alert json://localhost:8080/hook"],
        "Also tries the monitor, without reporting a run. Exits 1 if anything fails.\n"
        "Run it as the job's user. If only root may read a channel, the test is left for root's watch to send.",
    )
    result.add_argument("job", nargs="?", metavar="NAME", help="use this job's channels (default: those of all jobs)")
    result.add_argument("--alert", action="append", default=[], metavar="URL", help="test this channel instead")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    catalog = open_catalog(arguments)
    jobs = [catalog.existing(arguments.job)] if arguments.job and not arguments.alert else []
    every = [job.settings for job in jobs]
    if not (arguments.job or arguments.alert):
        jobs = [catalog.job(name) for name in catalog.names]
        every = [catalog.defaults, *(job.settings for job in jobs)]
    channels = [Channel(url.strip()) for url in arguments.alert]
    find = channels_of if arguments.job else every_channel  # A test with no job names none.
    channels += {channel.stored: channel for settings in every for channel in find(settings)}.values()
    runs_here = {job.name for job in jobs if arguments.job or has_run(job)}
    monitored = one_for_each_monitor(sorted(every, key=lambda settings: settings.job not in runs_here))
    if not (channels or monitored) and any(map(every_channel, every)):
        raise CronwardError(f"No channel hears of {arguments.job}: each has tags, and the job has none of them.")
    if not (channels or monitored):
        raise CronwardError(
            'There is no channel to test. Put  alert = ["URL"]  under [defaults] in /etc/cronward/config.toml, or try'
            " one with --alert URL."
        )
    alert = Alert("test", one_line(arguments.job or "cronward"), host_name(), "", time.time(), user_name())
    zone = machine_zone().zone
    stand_ins = [channel for channel in channels if channel.is_stand_in]
    channels = [channel for channel in channels if not channel.is_stand_in]

    def try_channel(channel: Channel) -> tuple[str, str, str]:
        flaw = None if channel.is_command else channel_url_flaw(channel.target)
        return channel.label, flaw or send(channel, [alert], _PATIENCE, zone)[0].cause, "sent"

    def try_monitor(settings: Settings) -> tuple[str, str, str]:
        state = next((job.state for job in jobs if job.name == settings.job), StateDir(settings.state_dir))
        receipt = probe_monitor(settings, state, _PATIENCE, may_create=settings.job in runs_here)
        return f"monitor {url_label(settings.monitor or '')}", receipt.cause, "takes pings"

    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(try_channel, channels), *pool.map(try_monitor, monitored)]
    for label, error, success in results:
        print(f"{label}: {f'FAILED: {one_line(error)}' if error else success}.")
    answered = [channel for channel, (_, error, _) in zip(channels, results, strict=False) if not error]
    deliver_after_test(jobs, answered, uptime() + _PATIENCE)
    is_left = not stand_ins or _leave_for_root(stand_ins, [*jobs, catalog.job(alert.job)], alert)
    return int(not is_left or any(error for _, error, _ in results))


def _leave_for_root(channels: list[Channel], jobs: list[Job], alert: Alert) -> bool:
    """False if there is reason to think that it will not arrive."""
    absent, is_well = absent_watch(), True
    for channel in channels:
        job = next((job for job in jobs if channel.stored in [each.stored for each in channels_of(job.settings)]), None)
        if not job:
            print(f"{channel.label}: not tested, since it hears of none of this user's jobs.")
        elif problem := absent or leave_test(job, channel, alert):
            print(f"{channel.label}: FAILED: {one_line(problem)}")
            is_well = False
        else:
            print(f"{channel.label}: not sent yet. Only root may read it, so root's watch sends the test in a minute.")
    return is_well
