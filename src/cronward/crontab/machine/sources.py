"""Finds crontabs and reads them: a user's through crontab(1), others from files."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.crontab.machine.daemon import installed_dialect
from cronward.crontab.syntax.dialects import DIALECTS, Dialect
from cronward.crontab.syntax.parser import Crontab, parse_crontab
from cronward.host.files import explain_os_error
from cronward.host.users import user_name

LARGEST_CRONTAB = 10 * 1024 * 1024
MOST_LINES = 50_000
LONGEST_LINE = 16 * 1024
SYSTEM_CRONTAB = "/etc/crontab"
CRON_D = "/etc/cron.d"
STDIN = "-"

_SPOOLS = {"/etc/crontabs", *(dialect.spool for dialect in DIALECTS.values())}
_SCRIPT_FOLDERS = ("cron.hourly", "cron.daily", "cron.weekly", "cron.monthly", "cron.yearly")
_LEFTOVER = re.compile(r"^[.#]|(~|\.(bak|old|orig|disabled|rpm(save|new|orig)|(dpkg|ucf)-\w+))$")


class CrontabSource(NamedTuple):
    """Where a crontab is."""

    path: str | None  # None for a user's installed crontab.
    user: str  # Whose jobs they are, unless the lines say.
    system: bool = False

    @property
    def name(self) -> str:
        return f"crontab of {self.user}" if self.path is None else self.path

    @property
    def in_cron_d(self) -> bool:
        return self.path is not None and os.path.basename(_folder(self.path)) == "cron.d"

    @property
    def in_spool(self) -> bool:
        return self.path is not None and _folder(self.path) in _SPOOLS

    @property
    def is_installed(self) -> bool:
        """Whether it is where this machine's daemon reads it."""
        path = os.path.abspath(self.path or "")
        return self.path is None or self.in_spool or path == SYSTEM_CRONTAB or os.path.dirname(path) == CRON_D

    def replaces(self, installed: "CrontabSource") -> bool:
        """Whether this is that crontab, or a copy that would take its place."""
        if not (self.system and installed.system):
            return self.system == installed.system and self.user == installed.user
        return os.path.basename(self.path or "") == os.path.basename(installed.path or "")


def find_source(path: str | None = None, *, system: bool = False, user: str | None = None) -> CrontabSource:
    """A file, known for a system crontab or a user's by its place; without one, the user's installed crontab."""
    if path is None and system:
        raise CronwardError(f"--system is for a file. Name one, such as {SYSTEM_CRONTAB}.")
    source = CrontabSource(path, user or user_name(), system)
    if path is None:
        return source
    if source.in_spool:
        return source._replace(user=os.path.basename(path))
    return source._replace(system=system or source.in_cron_d or os.path.abspath(path).endswith(SYSTEM_CRONTAB))


def sources_in(folder: str, dialect: Dialect, *, system: bool = False, user: str | None = None) -> list[CrontabSource]:
    """The files of a folder, but for backups and the like that the daemon is meant to ignore."""
    if os.path.basename(os.path.abspath(folder)) in _SCRIPT_FOLDERS:
        raise CronwardError(f"{folder} holds scripts for run-parts, not crontabs. Check {SYSTEM_CRONTAB}.")
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise CronwardError(f"Cannot list {folder}: {explain_os_error(folder, error)}.") from None
    wanted = (name for name in names if dialect.reads_name(name) or not _LEFTOVER.search(name))
    paths = (os.path.join(folder, name) for name in wanted)
    return [find_source(path, system=system, user=user) for path in paths if os.path.isfile(path)]


def sources_named(paths: Sequence[str], dialect: Dialect, *, system: bool, user: str | None) -> list[CrontabSource]:
    """These files and the files of these folders; without any, the user's crontab or the usual ones."""
    if not paths:
        return [find_source(system=system, user=user)] if system or user else usual_sources(dialect)
    sources = []
    for path in paths:
        if os.path.isdir(path):
            sources += sources_in(path, dialect, system=system, user=user)
        else:
            sources.append(find_source(path, system=system, user=user))
    return list(dict.fromkeys(sources))


def system_sources(dialect: Dialect) -> list[CrontabSource]:
    if dialect.is_busybox:
        return []
    main = [find_source(SYSTEM_CRONTAB)] if os.path.isfile(SYSTEM_CRONTAB) else []
    return main + (sources_in(CRON_D, dialect) if os.path.isdir(CRON_D) and os.access(CRON_D, os.R_OK) else [])


def usual_sources(dialect: Dialect) -> list[CrontabSource]:
    """This user's crontab; for root, all that the daemon reads."""
    if os.geteuid() != 0:
        return [find_source()]
    return system_sources(dialect) + (sources_in(dialect.spool, dialect) if os.path.isdir(dialect.spool) else [])


def readable_crontabs(dialect: Dialect) -> Iterator[tuple[CrontabSource, Crontab]]:
    """Every crontab on this machine that this user can read, their own first."""
    own = find_source()
    others = usual_sources(dialect) if os.geteuid() == 0 else system_sources(dialect)
    for source in (own, *(other for other in others if not own.replaces(other))):
        try:
            yield source, load(source, dialect)
        except CronwardError:
            continue


def load(source: CrontabSource, dialect: Dialect | None = None) -> Crontab:
    return parse_crontab(read(source), dialect or installed_dialect(), system=source.system)


def read(source: CrontabSource) -> bytes:
    data = _list_crontab(source.user) if source.path is None else _read_file(source.path)
    if len(data) > LARGEST_CRONTAB or data.count(b"\n") > MOST_LINES:
        limits = f"{LARGEST_CRONTAB >> 20} MiB and {MOST_LINES:,} lines"
        raise CronwardError(f"{source.name} is too large for a crontab: the limits are {limits}. Is it the right file?")
    if b"\0" in data:
        raise CronwardError(
            f"{source.name} holds NUL bytes: it is binary, or saved as UTF-16, which cron cannot read."
            " If it is a crontab, save it as UTF-8."
        )
    if max(map(len, data.split(b"\n"))) > LONGEST_LINE:
        raise CronwardError(f"{source.name} has a line of over {LONGEST_LINE >> 10} KiB. Is it the right file?")
    return data


def _read_file(path: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            return file.read(LARGEST_CRONTAB + 1)
    except OSError as error:
        raise CronwardError(f"Cannot read {path}: {explain_os_error(path, error)}.") from None


def _list_crontab(user: str) -> bytes:
    result = run_crontab(user, "-l")
    if result.returncode == 0:
        return result.stdout
    # The second is how busybox says it.
    if b"no crontab for" in result.stderr or f"can't open '{user}': No such file".encode() in result.stderr:
        return b""
    raise CronwardError(f"Cannot read the crontab of {user}: {os.fsdecode(result.stderr).strip()}")


def run_crontab(user: str, argument: str, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    other_user = [] if user == user_name() else ["-u", user]
    environment = {**os.environ, "LC_ALL": "C"}  # Its messages are read, so they must not be translated.
    environment.pop("CRONTAB_NOHEADER", None)
    try:
        return subprocess.run(["crontab", *other_user, argument], input=data, capture_output=True, env=environment)
    except FileNotFoundError:
        raise CronwardError("The crontab command is not on PATH. Install cron, or name a crontab file.") from None


def _folder(path: str) -> str:
    return os.path.dirname(os.path.abspath(path))
