"""A time zone with the name to show for it."""

from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronward.core.schedule.clock_changes import offset_at
from cronward.core.times import DAY
from cronward.host.zones import load_zone, machine_zone


class Zone(NamedTuple):
    name: str
    zone: ZoneInfo

    @classmethod
    def named(cls, name: str) -> "Zone":
        return cls(name, load_zone(name))

    @classmethod
    def of_machine(cls) -> "Zone":
        return cls(*machine_zone()[:2])

    def keeps_time_with(self, other: "Zone", now: float) -> bool:
        """Whether the two clocks agree through the coming year."""
        days = range(int(now), int(now) + 366 * DAY, DAY)
        return self.name == other.name or all(offset_at(at, self.zone) == offset_at(at, other.zone) for at in days)
