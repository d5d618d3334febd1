"""Whether a maintenance window is open. A window with no zone of its own is read in this machine's."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.routing import Window
from cronward.core.schedule.arithmetic import parse_any, parse_schedule
from cronward.core.schedule.slots import Timetable
from cronward.host.zones import cached_machine_zone, load_zone


class Opening(NamedTuple):
    until: float  # The window may open again before this, and then lasts longer.
    window: Window


def open_window(windows: Iterable[Window], tags: Sequence[str], host: str, now: float) -> Opening | None:
    """Of the open windows that cover a job, the one that ends last."""
    covering = (window for window in windows if window.covers(tags, host))
    return max(open_windows(covering, now), key=lambda opening: opening.until, default=None)


def open_windows(windows: Iterable[Window], now: float) -> list[Opening]:
    return [Opening(until, window) for window in windows if (until := _open_until(window, now))]


def zone_problems(windows: Iterable[Window]) -> list[str]:
    problems = []
    for window in windows:
        try:
            load_zone(window.cron_tz or "UTC")
        except CronwardError as error:
            problems.append(f"In [maintenance.{window.name}]: cron-tz: {error} Until then, that window does not open.")
    return problems


def _open_until(window: Window, now: float) -> float | None:
    try:
        zone = load_zone(window.cron_tz) if window.cron_tz else cached_machine_zone().zone
    except CronwardError:
        return None  # `zone_problems` reports it.
    return Timetable(_parse(window.schedule), zone, "").open_until(now, window.duration)


_parse = lru_cache(1024)(partial(parse_any, parse_cron=parse_schedule))
