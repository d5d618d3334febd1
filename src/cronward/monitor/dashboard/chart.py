"""The geometry of a check's chart. Across it is in percent and down it in pixels, so it fits any width unscaled."""

import math
from typing import NamedTuple

from cronward.core.times import DAY, HOUR, MINUTE, format_duration
from cronward.monitor.dashboard.queries import HistoryLine
from cronward.monitor.rules.check import OUTCOME_CODES

MOST_BARS = 50
WIDEST_PLACE = 100 / 24  # Keeps a handful of bars from growing wide.
TOP = 20  # Room for the mark above the tallest bar.
PLOT_HEIGHT = 120
FLAT_HEIGHT = 16  # When no run was timed.
SHORTEST_BAR = 3
BAR_SHARE = 0.62
OUTLIER = 3  # A run this many times as long as most successes is cut off, so that it does not flatten the others.

_STEPS = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 4, 8, 12)),
)


class Bar(NamedTuple):
    event: HistoryLine
    centre: float
    height: float
    is_cut: bool


class Chart(NamedTuple):
    bars: list[Bar]  # Oldest first.
    ticks: list[tuple[int, str]]  # Each grid line's height above the base, and its label.
    place: float  # The width that each bar has to itself.
    bar_width: float
    base: float


def draw(history: list[HistoryLine]) -> Chart | None:
    """From a history that has the newest first."""
    runs = [event for event in history if event.kind in OUTCOME_CODES][:MOST_BARS][::-1]
    if not runs:
        return None
    place, longest = 100 / len(runs), _longest_shown(runs)
    if longest:
        step = next((step for step in _STEPS if longest <= 3 * step), DAY * math.ceil(longest / 3 / DAY))
        lines = math.ceil(longest / step)
        scale = PLOT_HEIGHT / (lines * step)
        top = lines * step
        ticks = [(round(line * step * scale), format_duration(line * step)) for line in range(1, lines + 1)]
        heights = [round(min(max((run.duration or 0) * scale, SHORTEST_BAR), PLOT_HEIGHT), 1) for run in runs]
    else:
        top, ticks, heights = 0, [], [FLAT_HEIGHT] * len(runs)
    bars = [Bar(run, (at + 0.5) * place, heights[at], (run.duration or 0) > top) for at, run in enumerate(runs)]
    width = min(place, WIDEST_PLACE) * BAR_SHARE
    return Chart(bars, ticks, place, width, TOP + (PLOT_HEIGHT if longest else FLAT_HEIGHT))


def _longest_shown(runs: list[HistoryLine]) -> float:
    timed = sorted(run.duration for run in runs if run.duration)
    usual = sorted(run.duration for run in runs if run.duration and run.kind == "success") or timed
    return max((seconds for seconds in timed if seconds <= OUTLIER * usual[len(usual) * 3 // 4]), default=0)
