"""Time zones by name, and the one that this machine's cron reads its schedules in."""

import io
import os
import struct
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import TZPATH, ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.schedule.arithmetic import parse_any, parse_schedule
from cronward.core.schedule.clock_changes import clock_changes, offset_at
from cronward.core.schedule.slots import Timetable
from cronward.core.times import DAY

LOCALTIME = "/etc/localtime"
_FOLDERS = ("/usr/share/zoneinfo", *TZPATH)  # A portable Python knows only its own copy, which cron does not use.
_DAEMON_PID_FILE = "/run/crond.pid"
_DAEMON_SETTINGS = ("/etc/default/cron", "/etc/sysconfig/crond")
DAEMON_TZ_NOTE = "/var/lib/cronward-shared/daemon-tz"  # Root's `watch` keeps it: see `jobs/sharing.py`.
_UTC_NAMES = ("UTC", "Etc/UTC")
# Files in the zone database that do not mean the same time on every machine.
_NOT_ZONES = ("localtime", "posixrules", "Factory")
_ABBREVIATIONS = {
    "America/New_York": ("EDT", "ET"),
    "America/Chicago": ("CST", "CDT", "CT"),
    "America/Denver": ("MDT", "MT"),
    "America/Los_Angeles": ("PST", "PDT", "PT"),
    "Europe/London": ("BST",),
    "Europe/Berlin": ("CEST",),
    "Asia/Kolkata": ("IST",),
    "Asia/Tokyo": ("JST",),
    "Australia/Sydney": ("AEST", "AEDT"),
}


class MachineZone(NamedTuple):
    name: str  # One that `load_zone` takes, unless no zone in the database keeps the same time.
    zone: ZoneInfo
    source: str  # Completes "from ...".


@cache
def load_zone(name: str) -> ZoneInfo:
    if name in _UTC_NAMES:
        # Not from its file: mounting a host's /etc/localtime into a container writes over that, through the link.
        return _from_rule("UTC0", name)
    if len(name) <= 64 and name not in _NOT_ZONES and not name.startswith("right/"):
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError, ImportError, TypeError):
            pass  # A name that is not in the system's database is tried as a module of the tzdata package.
    raise CronwardError(
        f"Unknown time zone {name[:64]!r}.{_suggest(name[:64].strip())} "
        "Write a name from the time zone database, such as Europe/Berlin or UTC; letter case matters."
    )


def machine_zone() -> MachineZone:
    """The cron daemon's zone: `TZ` in its own environment, or else /etc/localtime. Never the caller's `TZ`."""
    if setting := _daemon_tz():
        return _from_tz(*setting)
    return _from_file(LOCALTIME, LOCALTIME)


# For a command that asks once for each job. One that stays running must call `cache_clear` now and then.
cached_machine_zone = cache(machine_zone)


def callers_zone() -> ZoneInfo:
    """The zone in which a command shows times: that of its own `TZ`, or else /etc/localtime."""
    return (_from_tz(os.environ["TZ"], "TZ") if "TZ" in os.environ else _from_file(LOCALTIME, LOCALTIME)).zone


def load_timetable(schedule: str, zone_name: str | None) -> Timetable:
    """With no zone named, the schedule is read in the machine's."""
    name, zone = (zone_name, load_zone(zone_name)) if zone_name else cached_machine_zone()[:2]
    return Timetable(parse_any(schedule, parse_schedule), zone, name)


def inspect_daemon() -> list[bytes] | None:
    """The `TZ=` entries of the daemon's environment. None if it is stopped, or this user may not look."""
    pid = _read(_DAEMON_PID_FILE).decode(errors="replace").strip()
    is_daemon = pid.isdigit() and _read(f"/proc/{pid}/comm") in (b"cron\n", b"crond\n")
    environment = _read(f"/proc/{pid}/environ") if is_daemon else b""
    return [entry for entry in environment.split(b"\0") if entry.startswith(b"TZ=")] if environment else None


def _daemon_tz() -> tuple[str, str] | None:
    """The daemon's `TZ`, and where that was found."""
    if (entries := inspect_daemon()) is not None:
        return (os.fsdecode(entries[0][3:]), "TZ in the cron daemon's environment") if entries else None
    # Only root may look at the daemon. Others go by what root saw, or by the file that its service reads.
    if (noted := _read(DAEMON_TZ_NOTE)).startswith(b"TZ="):
        return os.fsdecode(noted[3:]), "TZ in the cron daemon's environment, as root's watch last saw it"
    for path in _DAEMON_SETTINGS:
        for line in reversed(os.fsdecode(_read(path)).splitlines()):
            if line.strip().startswith("TZ="):
                return line.strip()[3:].strip("\"'"), f"TZ in {path}"
    return None


def _from_tz(value: str, source: str) -> MachineZone:
    """Read `TZ` as the C library does: a file, or else a rule, or else UTC."""
    value = value.removeprefix(":")
    for folder in _FOLDERS:
        if os.path.isfile(path := os.path.join(folder, value)):
            return _from_file(path, source)
    try:
        zone = _from_rule(value or "UTC0", value)
    except ValueError:
        return MachineZone("UTC", load_zone("UTC"), f"the default, as {source} names no zone that is installed")
    return _named_by_clock(zone, value, source)


def _from_file(path: str, source: str) -> MachineZone:
    data = _read(path)
    # Version 2 and later end with a newline; zoneinfo would wait for it forever in a file that was cut short.
    whole = data.endswith(b"\n") or data.startswith(b"TZif\0")
    try:
        zone = ZoneInfo.from_file(io.BytesIO(data if whole else b""))
    except (ValueError, struct.error):
        return MachineZone("UTC", load_zone("UTC"), f"the default, as {path} is missing or is not a zone file")
    if zone.utcoffset(None) == timedelta(0):
        return MachineZone("UTC", load_zone("UTC"), source)
    # The content decides: a link or /etc/timezone can name one zone while the file holds another.
    for name in _likely_names(path):
        if name not in (*_UTC_NAMES, *_NOT_ZONES) and any(_read(f"{folder}/{name}") == data for folder in _FOLDERS):
            return MachineZone(name, load_zone(name), source)
    return _named_by_clock(zone, path, source)


def _likely_names(path: str) -> Iterator[str]:
    for target in (os.readlink(path) if os.path.islink(path) else path, os.path.realpath(path)):
        if "zoneinfo/" in target:
            yield target.rpartition("zoneinfo/")[2].removeprefix("posix/").removeprefix("right/")
    if claimed := _read("/etc/timezone").decode(errors="replace").strip():
        yield claimed
    yield from _canonical_names()


def _named_by_clock(zone: ZoneInfo, fallback: str, source: str) -> MachineZone:
    """A monitor is told the zone by name, so find one that keeps the same time for the next two years."""
    now = int(time.time())
    offset, changes = offset_at(now, zone), clock_changes(zone, now, now + 731 * DAY)
    for name in _likely_names(fallback):
        try:
            other = load_zone(name)
        except CronwardError:
            continue
        if offset_at(now, other) == offset and clock_changes(other, now, now + 731 * DAY) == changes:
            return MachineZone(name, zone, f"{source}, which keeps the same time as this zone")
    return MachineZone(fallback, zone, source)


def _canonical_names() -> list[str]:
    """One name for each zone, without the aliases."""
    from importlib.resources import files

    table = files("tzdata").joinpath("zoneinfo/zone1970.tab").read_text(encoding="utf-8")
    places = [line.split("\t")[2] for line in table.splitlines() if not line.startswith("#")]
    return ["UTC", *(f"Etc/GMT{hours:+}" for hours in range(-14, 13) if hours), *places]


def _from_rule(rule: str, name: str) -> ZoneInfo:
    """The zone of a POSIX rule such as `CET-1CEST,M3.5.0,M10.5.0/3`, which zoneinfo reads only as a file's footer."""
    block = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 4) + bytes(6) + b"UTC\0"
    return ZoneInfo.from_file(io.BytesIO(block + block + f"\n{rule}\n".encode()), key=name)


def _read(path: str) -> bytes:
    """Empty if it cannot be read, which is also how the C library takes a zone file."""
    try:
        with open(path, "rb") as file:
            return file.read(1 << 20)
    except OSError:
        return b""


@cache
def _all_names() -> list[str]:
    return sorted(available_timezones().difference(_NOT_ZONES))


def _suggest(name: str) -> str:
    wanted = name.replace(" ", "_").lower()
    for known in _all_names():
        if known.lower() == wanted:
            return f" Did you mean {known}?"
    for known, abbreviations in _ABBREVIATIONS.items():
        if name.upper() in abbreviations:
            return f" Did you mean {known}?"
    if wanted.removeprefix("utc").removeprefix("gmt").startswith(("+", "-")):
        return " An offset does not say when the clocks change."
    same_city = [known for known in _all_names() if known.lower().rpartition("/")[2] == wanted.rpartition("/")[2]]
    return f" Did you mean {same_city[0]}?" if same_city else did_you_mean(wanted, _all_names())
