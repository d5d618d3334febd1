"""Which channels hear of a job on this machine, and whether a maintenance window keeps them from it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cronward.core.alerts.urls import channel_url_flaw
from cronward.core.routing import ChannelTable, Routing
from cronward.core.settings.options import Settings
from cronward.host.users import host_name
from cronward.jobs.job import Job

if TYPE_CHECKING:
    from cronward.host.maintenance import Opening
    from cronward.notify.channels import Channel


def channels_of(settings: Settings) -> list["Channel"]:
    """Those that hear of the job."""
    return _channels(settings, settings.named_channels)


def every_channel(settings: Settings) -> list["Channel"]:
    """Also those that hear only of jobs with other tags."""
    return _channels(settings, settings.routing.channels if settings.routing else ())


def label_of(stored: str, settings: Settings) -> str:
    """How to show a channel of the outbox, which keeps no names."""
    from cronward.notify.channels import Channel

    known = (channel for channel in (*channels_of(settings), *every_channel(settings)) if channel.stored == stored)
    return next(known, Channel.from_stored(stored)).label


def maintenance_of(settings: Settings, now: float) -> "Opening | None":
    if not (settings.routing and settings.routing.windows):
        return None
    from cronward.host.maintenance import open_window

    return open_window(settings.routing.windows, settings.tag, host_name(), now)


def routing_problems(routing: Routing) -> list[str]:
    """Mistakes in the tables of channels and windows. They stop no job."""
    if not any(window.cron_tz for window in routing.windows):
        return list(routing.problems)
    from cronward.host.maintenance import zone_problems

    return [*routing.problems, *zone_problems(routing.windows)]


def log_routing_problems(job: Job, routing: Routing) -> None:
    """They are also kept for a notice, in which a tagged channel must not learn the names of other channels."""
    problems, tables = routing_problems(routing), job.settings.named_channels
    if problems and any(table.tags for table in tables):
        for problem in problems:
            job.log.error("bad_config", problem)
        problems = ["A channel or a maintenance window has a mistake in the config file. See: cronward status"]
    for problem in problems:
        job.log.trouble("bad_config", problem)
    for table in tables:
        if not table.is_command and (flaw := channel_url_flaw(table.target)):
            job.log.trouble("bad_url", f"The channel {table.name} will stop working: {flaw}.")


def _channels(settings: Settings, tables: Iterable[ChannelTable]) -> list["Channel"]:
    """What is given twice is one channel. It has the name that it was given first, and hears what either would."""
    from cronward.notify.channels import Channel

    unnamed = [*map(Channel, settings.alert), *(Channel(text, is_command=True) for text in settings.alert_command)]
    named = (Channel(table.target, table.is_command, table.name, tuple(table.tags)) for table in tables)
    found: dict[str, Channel] = {}
    for channel in (*unnamed, *named):
        first = found.setdefault(channel.stored, channel)
        tags = tuple(dict.fromkeys(first.tags + channel.tags)) if first.tags and channel.tags else ()
        found[channel.stored] = first._replace(name=first.name or channel.name, tags=tags)
    return list(found.values())
