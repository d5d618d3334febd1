"""What the pages say about a check."""

import re
from collections import Counter
from functools import lru_cache

from cronward.core.schedule.arithmetic import parse_any
from cronward.core.schedule.english import explain
from cronward.core.text import plural
from cronward.core.times import DAY, HOUR, LONGEST_DURATION, MINUTE, NEVER, format_duration, parse_duration
from cronward.monitor.rules.check import OUTCOME_CODES, Check

_OUTCOMES = {code: outcome for outcome, code in OUTCOME_CODES.items()}
_UNITS = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1, "second"))
_PRECISION = ((10 * DAY, DAY), (10 * HOUR, HOUR), (MINUTE, MINUTE), (1, 1))  # From this far off, to this unit.

LABELS = {
    "down": "Down",
    "late": "Late",
    "new": "New",
    "up": "Up",
    "running": "Running",
    "paused": "Paused",
    "success": "Succeeded",
    "failed": "Failed",
    "hung": "Hung",
    "missed": "Missed",
    "unknown": "Unknown",
    "skipped": "Skipped",
    "log": "Log",
    "ign": "Ignored",
    "start": "Started",
    "resumed": "Resumed",
}


def state(check: Check, now: float) -> str:
    """A key of LABELS."""
    if check.is_late(now):
        return "late"
    return "running" if check.open_runs and check.status in ("new", "up") else check.status


def pause_effect(check: Check) -> str:
    if check.is_retired:
        return "No run is expected. Its next ping brings it back."
    if check.paused_by == "job":
        return "Silence from this job alerts nobody."
    if check.muted or check.manual_resume:
        return "Nothing that this job does alerts anybody."
    return "Its next run ends the pause, and alerts if it fails or hangs."


def verdict(counts: dict[str, int]) -> tuple[str, str]:
    """The state of the whole monitor, and one line that says it."""
    down, late, up, total = counts["down"], counts["late"], counts["up"], sum(counts.values())
    if down:
        return "down", f"{_checks_are(down)} down" + (f", {late:,} late" if late else "")
    if late:
        return "late", f"{_checks_are(late)} late"
    if up == total:
        return "up", f"All {_checks_are(up)} up" if up > 1 else "The check is up"
    if up:
        return "up", "Nothing is down"
    return ("new", "Waiting for the first run") if counts["new"] else ("paused", "Every check is paused")


def _checks_are(count: int) -> str:
    return f"{plural(count, 'check')} {'is' if count == 1 else 'are'}"


def expectation(check: Check) -> str:
    """When the job should run, in English."""
    if check.schedule is not None:
        return _explained(check.schedule)
    if check.period is None:
        return "Set by its dispatcher" if check.is_task else "No known period"
    count, unit = next(((check.period / size, unit) for size, unit in _UNITS if check.period % size == 0), (0, ""))
    if count == 1:
        return f"Every {unit}"
    return f"Every {count:g} {unit}s" if 1 < count <= 120 else f"Every {format_duration(check.period)}"


def zone_matters(check: Check) -> bool:
    """Not to a job that runs in every hour of every day."""
    fields = (check.schedule or "@hourly").split()
    return fields[0] not in ("@hourly", "@reboot") and fields[1:] != ["*"] * 4


@lru_cache(maxsize=1024)
def _explained(schedule: str) -> str:
    return explain(parse_any(schedule))


def no_last_run(check: Check) -> str:
    """Resuming a check makes it forget when it last ran."""
    has_run = OUTCOME_CODES["success"] in check.recent or OUTCOME_CODES["failed"] in check.recent
    return "Before pause" if has_run else "Never"


def recent(check: Check, most: int) -> list[str]:
    """The latest outcomes, oldest first."""
    return [_OUTCOMES[code] for code in check.recent[-most:]]


def tally(outcomes: list[str]) -> str:
    """`14 succeeded, 2 failed`"""
    counts = Counter(outcomes)
    return ", ".join(f"{counts[name]} {LABELS[name].lower()}" for name in OUTCOME_CODES if counts[name])


def exact_duration(seconds: float | None) -> str:
    """Text that reads back as the same number, so that saving a form changes only what was edited."""
    if seconds is None:
        return ""
    if seconds == NEVER:
        return "never"
    short = format_duration(seconds)
    reads_back = seconds < LONGEST_DURATION and parse_duration(short) == seconds
    return short if reads_back else f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def distance(seconds: float) -> str:
    """`in 5m`, or for a negative number `5m ago`."""
    size = abs(seconds)
    if size < 1:
        return "just now"
    step = next(step for least, step in _PRECISION if size >= least)
    span = re.sub(r"(?<=[a-z])(?=[0-9])", " ", format_duration(size // step * step))
    return f"in {span}" if seconds > 0 else f"{span} ago"
