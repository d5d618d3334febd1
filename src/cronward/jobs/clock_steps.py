"""Steps of the wall clock, as far as they bear on misses.

One look cannot tell a clock that has just gone wrong from one that has just been corrected. So a miss that only a step
explains is still reported, says so, and is taken back if the clock returns.
"""

import time
from collections.abc import Sequence

from cronward.core.errors import CronwardError
from cronward.core.run import Run
from cronward.core.times import NEVER
from cronward.host.processes import SMALLEST_STEP, clock_step_since, uptime
from cronward.records import marks
from cronward.records.state_dir import StateDir

_SETTLES_AFTER = 10.0
_POLL = 0.2


def step_past(at: float, recent: Sequence[Run], now: float) -> float:
    """The step forward without which the time `at` would not have come yet, or 0. `recent` is newest first."""
    step = next((clock_step_since(run) for run in recent if run.started_at <= at), 0.0)
    return step if now - step < at <= now else 0.0


def was_found_by_fast_clock(found_at: float, recent: Sequence[Run], now: float) -> bool:
    """A time in the future shows that, unless the clock is now behind that of the job's last run."""
    return found_at > now and not (recent and clock_step_since(recent[0]) < 0)


def wait_out_step(state: StateDir) -> None:
    """If the clock has stepped forward since the last call, give it a moment to step back. A reboot looks the same."""
    try:
        wall_then, uptime_then = marks.read_clocks(state)
    except (CronwardError, OSError):
        wall_then, uptime_then = NEVER, 0.0

    def step() -> float:
        return time.time() - wall_then - (uptime() - uptime_then)

    give_up_at = uptime() + _SETTLES_AFTER
    while step() >= SMALLEST_STEP and uptime() < give_up_at:
        time.sleep(_POLL)
    if abs(step()) >= SMALLEST_STEP:
        state.prepare()
        marks.write_clocks(state, time.time(), uptime())
