"""A job on this machine: its settings, with the records and the log that go with them."""

import os
from typing import TYPE_CHECKING, NamedTuple, Self

from cronward.core.output.excerpt import Output, last_lines
from cronward.core.output.masking import Masker
from cronward.core.settings.options import Settings
from cronward.core.text import printable
from cronward.records.history import History
from cronward.records.log import Log
from cronward.records.state_dir import StateDir

if TYPE_CHECKING:
    from cronward.core.schedule.slots import Timetable


class Job(NamedTuple):
    settings: Settings
    state: StateDir
    log: Log
    history: History

    @classmethod
    def open(cls, settings: Settings, state: StateDir, masker: Masker, run_id: str | None = None) -> Self:
        """With a history of its own, whose troubles go to the job's log."""
        log = Log(settings, state, masker, run_id)
        return cls(settings, state, log, History(state, lambda trouble: log.error("history_trouble", trouble)))

    @property
    def name(self) -> str:
        return self.settings.job

    @property
    def is_task(self) -> bool:
        return "/" in self.name

    @property
    def has_tasks(self) -> bool:
        """Whether it has ever reported one."""
        return any(map(os.path.exists, (self.state.task_file(self.name, "board"), *self.state.task_streams(self.name))))

    def mask(self, text: str) -> str:
        return self.log.masker.mask(text)

    def public_output(self, output: Output) -> str:
        """The part that alerts and pings may carry."""
        return "" if self.settings.no_alert_output else printable(last_lines(output.public, 100, 8000))

    def timetable(self) -> "Timetable | None":
        """Raises CronwardError if the zone is unknown."""
        if not self.settings.schedule:
            return None
        from cronward.host.zones import load_timetable

        return load_timetable(self.settings.schedule, self.settings.cron_tz)
