"""How the three common cron daemons differ."""

import os
import re
import shutil
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    title: str
    path: str  # The PATH of a job whose crontab sets none.
    spool: str  # The folder of the users' crontabs.
    longest_command: int | None  # In bytes.
    after_bad_line: str  # What a syntax error costs.
    file_names: str  # A pattern for the files in cron.d that it reads.

    def reads_name(self, name: str) -> bool:
        return re.fullmatch(self.file_names, name) is not None


DEBIAN = Dialect(
    name="debian",
    title="Debian's cron",
    path="/usr/bin:/bin",
    spool="/var/spool/cron/crontabs",
    longest_command=998,
    after_bad_line="Debian's cron ignores the whole file.",
    file_names=r"[A-Za-z0-9_-]+",
)
CRONIE = Dialect(
    name="cronie",
    title="cronie",
    path="/usr/bin:/bin:/usr/sbin:/sbin",
    spool="/var/spool/cron",
    longest_command=131_071,
    after_bad_line="cronie skips this line.",
    file_names=r"(?![.#]|.*(~|\.rpm(save|new|orig))$).+",
)
BUSYBOX = Dialect(
    name="busybox",
    title="busybox crond",
    path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",  # Really the daemon's, which is usually this.
    spool="/var/spool/cron/crontabs",
    longest_command=None,
    after_bad_line="busybox crond skips this line, or runs it at the wrong times.",
    file_names=r"(?!)",
)
DIALECTS = {dialect.name: dialect for dialect in (DEBIAN, CRONIE, BUSYBOX)}


def installed_dialect() -> Dialect:
    """The dialect of this machine's daemon; Debian's, the strictest, if there is none."""
    daemons = "/usr/sbin:/sbin:/usr/bin"
    crond = shutil.which("crond", path=daemons)
    if not crond or shutil.which("cron", path=daemons):
        return DEBIAN
    return BUSYBOX if "busybox" in os.path.basename(os.path.realpath(crond)) else CRONIE
