"""The time by which the monitor judges. It follows a step of the system's clock only once the step has lasted."""

import time

SMALL_STEP = 2.0
SETTLES_AFTER = 10.0


class SteadyClock:
    def __init__(self) -> None:
        self._offset = time.time() - _uptime()
        self._doubted_since: float | None = None
        self.leap = 0.0  # How far it has moved to follow the latest step.
        self.steps = 0  # Those that are over. Until then, other parts of the monitor may have stored wrong times.

    def now(self) -> float:
        wall, uptime = time.time(), _uptime()
        if abs(wall - uptime - self._offset) > SMALL_STEP:
            self._doubted_since = self._doubted_since or uptime
            if uptime - self._doubted_since < SETTLES_AFTER:
                return uptime + self._offset
        if self._doubted_since:
            self._doubted_since, self.steps = None, self.steps + 1
            self.leap = wall - uptime - self._offset
        self._offset = wall - uptime
        return wall


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
