"""A job on this machine: its settings, with the records and the log that go with them."""

from functools import cache, cached_property
from typing import TYPE_CHECKING

from cronward.core.output.masking import Masker
from cronward.core.run import Ending
from cronward.core.settings.options import Settings
from cronward.records.history import History
from cronward.records.log import Log
from cronward.records.state_dir import StateDir

if TYPE_CHECKING:
    from cronward.core.schedule.slots import Timetable
    from cronward.host.zones import MachineZone


@cache
def cached_machine_zone() -> "MachineZone":
    from cronward.host.zones import machine_zone

    return machine_zone()


class Job:
    def __init__(self, settings: Settings, state: StateDir, masker: Masker, history: History | None = None) -> None:
        self.name = settings.job
        self.state = state
        self.log = Log(settings, state, masker)
        self.history = history or History(state, lambda trouble: self.log.error("history_trouble", trouble))
        self.settings = settings
        self.crashes: list[Ending] = []  # that this process has recorded, and the monitor has yet to hear of

    def mask(self, text: str) -> str:
        return self.log.masker.mask(text)

    @cached_property
    def timetable(self) -> "Timetable | None":
        """Raises CronwardError if the zone is unknown."""
        if not self.settings.schedule:
            return None
        from cronward.core.schedule.arithmetic import parse_schedule
        from cronward.core.schedule.slots import Timetable
        from cronward.host.zones import load_zone

        schedule = parse_schedule(self.settings.schedule)
        if name := self.settings.cron_tz:
            return Timetable(schedule, load_zone(name), name)
        machine = cached_machine_zone()
        return Timetable(schedule, machine.zone, machine.name)
