"""Who is told of a job: named channels and maintenance windows, and which jobs each one concerns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cronward.core.times import DAY

LONGEST_WINDOW = 31 * DAY


class ChannelTable(NamedTuple):
    """A config file's [channels.NAME]."""

    name: str
    target: str  # an Apprise URL, or a shell command
    is_command: bool = False
    tags: Sequence[str] = ()


class Window(NamedTuple):
    """A config file's [maintenance.NAME]. It opens at each slot of its schedule."""

    name: str
    schedule: str
    duration: float
    cron_tz: str | None = None
    tags: Sequence[str] = ()
    hosts: Sequence[str] = ()

    def covers(self, tags: Iterable[str], host: str) -> bool:
        """Whether it concerns a job: one of its tags or one of its hosts is enough. `db1` is also `db1.example.com`."""
        if not (self.tags or self.hosts):
            return True
        return _share_one(self.tags, tags) or _share_one(self.hosts, (host, host.partition(".")[0]))


class Routing(NamedTuple):
    """A table with a mistake is left out: a channel whose tags were misread would hear of every job."""

    channels: Sequence[ChannelTable] = ()
    windows: Sequence[Window] = ()
    problems: Sequence[str] = ()
    faulty_channels: Sequence[str] = ()  # the names of those that were left out

    def channels_for(self, tags: Sequence[str]) -> list[ChannelTable]:
        return [table for table in self.channels if hears(table.tags, tags)]

    def over(self, lower: "Routing") -> "Routing":
        """A table replaces the one of the same name in the lower file."""
        channels = {table.name: table for table in (*lower.channels, *self.channels)}
        windows = {window.name: window for window in (*lower.windows, *self.windows)}
        return Routing(
            tuple(channels.values()),
            tuple(windows.values()),
            (*lower.problems, *self.problems),
            (*lower.faulty_channels, *self.faulty_channels),
        )


def hears(channel_tags: Sequence[str], job_tags: Iterable[str]) -> bool:
    """Whether a channel may be told anything about a job. What concerns no one job has no tags."""
    return not channel_tags or _share_one(channel_tags, job_tags)


def _share_one(first: Iterable[str], second: Iterable[str]) -> bool:
    return not {word.casefold() for word in first}.isdisjoint(word.casefold() for word in second)
