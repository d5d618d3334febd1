"""Has `watch` started every minute: by systemd where that runs, which outlives a dead cron daemon, or else by cron."""

import os
import shlex
import subprocess
from importlib import resources
from typing import Literal, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.text import one_line
from cronward.crontab.machine.sources import CRON_D, CrontabSource
from cronward.crontab.rewrite.saving import read_or_empty, save
from cronward.crontab.syntax.command import write_script
from cronward.crontab.syntax.dialects import Dialect
from cronward.host.replacing import replace_file
from cronward.records.state_dir import StateDir

TIMER = "cronward-watch.timer"
_SERVICE = "cronward-watch.service"
UNITS = (_SERVICE, TIMER, "cronward-monitor.service")
_OWN_UNITS = "/etc/systemd/system"
_PACKAGED_UNITS = ("/usr/lib/systemd/system", "/lib/systemd/system")
_PROGRAM_IN_UNITS = "/usr/local/bin/cronward"
_CRON_FILE = f"{CRON_D}/cronward-watch"
_MARK = "# Written by cronward setup."


class Watcher(NamedTuple):
    kind: Literal["timer", "cron.d", "crontab"]
    place: str
    files: dict[str, str]  # Those that are missing or outdated, with their text.
    line: str = ""  # One that root's crontab lacks, where cron has no cron.d.
    starts_timer: bool = False

    @property
    def is_needed(self) -> bool:
        return bool(self.files or self.line or self.starts_timer)


def unit_text(name: str, program: str) -> str:
    text = resources.files("cronward").joinpath("units", name).read_text()
    return text.replace(_PROGRAM_IN_UNITS, shlex.quote(program).replace("%", "%%"))


def plan_watcher(dialect: Dialect, program: str) -> Watcher:
    if os.path.isdir("/run/systemd/system"):
        units = {
            f"{_OWN_UNITS}/{name}": f"{_MARK}\n{unit_text(name, program)}"
            for name in (_SERVICE, TIMER)
            if not any(_text_of(f"{folder}/{name}") == unit_text(name, program) for folder in _PACKAGED_UNITS)
        }
        files = _outdated(units)
        is_on = not files and all(
            _systemctl(question, TIMER).returncode == 0 for question in ("is-enabled", "is-active")
        )
        return Watcher("timer", TIMER, files, starts_timer=not is_on)
    command = write_script(f"{shlex.quote(program)} watch --all-users --unattended >/dev/null", dialect)
    if dialect.is_busybox:
        line, path = f"* * * * * {command} {_MARK}\n", f"{dialect.spool}/root"
        return Watcher("crontab", path, {}, "" if line in (_text_of(path) or "") else line)
    return Watcher("cron.d", _CRON_FILE, _outdated({_CRON_FILE: f"{_MARK}\n* * * * * root {command}\n"}))


def timer_is_enabled() -> bool:
    return _systemctl("is-enabled", TIMER).stdout.strip() == "enabled"


def install_watcher(watcher: Watcher) -> None:
    for path, text in watcher.files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, text, 0o644)
    if watcher.line:
        source = CrontabSource(watcher.place, "root")
        old = read_or_empty(source)
        save(source, old, watcher.line.encode() + _without_own_line(old), StateDir())
    if watcher.starts_timer:
        _must("daemon-reload")
        _must("enable", "--now", TIMER)


def installed_parts(dialect: Dialect) -> list[str]:
    """The files that `setup` wrote, or wrote a line into."""
    paths = [f"{_OWN_UNITS}/{_SERVICE}", f"{_OWN_UNITS}/{TIMER}", _CRON_FILE]
    return [path for path in (*paths, f"{dialect.spool}/root") if _MARK in (_text_of(path) or "")]


def remove_watcher(dialect: Dialect, *, stops_timer: bool) -> None:
    has_systemd = os.path.isdir("/run/systemd/system")
    if stops_timer and has_systemd:
        _systemctl("disable", "--now", TIMER)  # It fails if the unit has been removed already.
    for path in installed_parts(dialect):
        if path.startswith(dialect.spool):
            source = CrontabSource(path, "root")
            old = read_or_empty(source)
            save(source, old, _without_own_line(old), StateDir())
        else:
            os.unlink(path)
    if stops_timer and has_systemd:
        _must("daemon-reload")


def _without_own_line(crontab: bytes) -> bytes:
    return b"".join(line for line in crontab.splitlines(keepends=True) if _MARK.encode() not in line)


def _outdated(files: dict[str, str]) -> dict[str, str]:
    """A file that lacks the mark is the administrator's own, and stays."""
    present = {path: _text_of(path) for path in files}
    return {path: files[path] for path, old in present.items() if old is None or (_MARK in old and old != files[path])}


def _text_of(path: str) -> str | None:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(["systemctl", *arguments], input="", capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise CronwardError("systemd is running, but systemctl is not on PATH.") from None


def _must(*arguments: str) -> None:
    if (result := _systemctl(*arguments)).returncode:
        raise CronwardError(f"systemctl {' '.join(arguments)} failed: {one_line(result.stderr)}")
