"""Notices that the crontab or a config file has changed, and has it read again."""

import os
import sys
from collections.abc import Callable

from cronward.core.times import MINUTE, NEVER
from cronward.host.processes import uptime
from cronward.scheduler.children import Children
from cronward.scheduler.roster import Reading, version_of

_TIME_TO_SETTLE = 0.3  # A file that is written in place is empty or cut short for a moment.
_TIME_TO_READ = 5 * MINUTE
_LONGEST_HOLD = 10.0


def own_program() -> str | None:
    return os.path.abspath(sys.argv[0]) if os.path.basename(sys.argv[0]) == "cronward" else None


class Rereader:
    def __init__(self, children: Children, file: str | None, system: bool, done: Callable[[Reading], None]) -> None:
        self.read_at = uptime()
        self._children = children
        self._request = {"file": file, "system": system, "program": own_program()}
        self._done = done
        self._versions: dict[str, str] = {}
        self._is_reading = False
        self._changed_at = NEVER

    @property
    def hold_until(self) -> float:
        """Due jobs wait until this uptime for a change to be read, so that an edit counts for the very next slot."""
        return 0.0 if self._changed_at == NEVER else self._changed_at + _LONGEST_HOLD

    def request(self) -> None:
        self.read_at = min(self.read_at, uptime())

    def look(self) -> None:
        if self._is_reading:
            return
        if self._has_changed():
            self.read_at = uptime() + _TIME_TO_SETTLE
        if uptime() >= self.read_at:
            self.read_at = NEVER
            try:
                self._children.start_errand("read", self._request, _TIME_TO_READ, self._finish)
                self._is_reading = True
            except OSError as error:
                self._fail(f"Cannot start the process that reads the files: {error.strerror}.")

    @property
    def wake_at(self) -> float:
        return NEVER if self._is_reading else self.read_at

    def _has_changed(self) -> bool:
        before, self._versions = self._versions, {path: version_of(path) for path in self._versions}
        if before != self._versions:
            self._changed_at = min(self._changed_at, uptime())
        return before != self._versions

    def _finish(self, answer: bytes | None) -> None:
        self._is_reading = False
        if answer is None:
            self._fail("The process that reads the files failed.")
            return
        reading = Reading.from_json(answer)
        self._versions = reading.versions if reading.roster else self._versions | reading.versions
        if self._has_changed():  # While it was read, so the result may be of half a file.
            self.read_at = uptime() + _TIME_TO_SETTLE
            return
        self._changed_at = NEVER
        self._done(reading)

    def _fail(self, fault: str) -> None:
        self._changed_at = NEVER
        self._done(Reading(None, fault, {}))
