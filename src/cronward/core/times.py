"""Durations and times as text. Inside cronward a duration is seconds, and a time is seconds since the epoch."""

import re
import time

from cronward.core.errors import CronwardError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = float("inf")
LONGEST_DURATION = 3650 * DAY

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `0.5s`, `5m`, `1h30m` or `2d`."""
    seconds = _seconds(text.strip().lower()) if len(text) <= 64 else None
    if seconds is None:
        raise CronwardError(f"{text[:64]!r} is not a duration.{_respell(text[:64])} Write 90, 0.5s, 5m, 1h30m or 2d.")
    if seconds > LONGEST_DURATION:
        raise CronwardError(f"{text!r} is too long a duration. The longest is {format_duration(LONGEST_DURATION)}.")
    return seconds


def _seconds(text: str) -> float | None:
    total, rest = 0.0, text
    if _is_number(text):
        return float(text)
    for unit, size in _UNITS.items():
        number, found, after = rest.partition(unit)
        if found:
            if not _is_number(number.strip()):
                return None
            total, rest = total + float(number) * size, after
    return total if text and not rest else None


def _is_number(text: str) -> bool:
    return text.isascii() and text.replace(".", "", 1).isdigit()


def _respell(text: str) -> str:
    """Offer `5m` for `5 mins`, but nothing for `5ms` or `2 months`, whose first letter misleads."""
    guess = re.sub(r"\s*(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?\s*", r"\1\2\3\4", text.lower())
    guess = re.sub(rf"^({_NUMBER}h[0-9]+)$", r"\1m", guess.replace(",", "."))
    return f" Did you mean {guess}?" if _seconds(guess) is not None else ""


def format_duration(seconds: float) -> str:
    """The two largest units, in the form that `parse_duration` reads: `0.25s`, `45s`, `1h30m`."""
    if seconds < 10:
        return f"{round(max(seconds, 0), 2):g}s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def stamp(at: float) -> str:
    """UTC as log lines have it: `2026-09-20 03:00:00`."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def iso(at: float) -> str:
    """UTC as JSON has it: `2026-09-20T03:00:00Z`."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
