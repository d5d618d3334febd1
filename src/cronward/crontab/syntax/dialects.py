"""How the three common cron daemons differ."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    title: str
    path: str  # The PATH of a job whose crontab sets none.
    spool: str  # The folder of the users' crontabs.
    longest_command: int | None  # In bytes.
    after_bad_line: str  # What a syntax error costs.
    file_names: str  # A pattern for the files in cron.d that it reads.
    assignments: tuple[str, ...] = ()  # The only variables that a crontab can set; empty for no such limit.
    crashes_on_macros: bool = False

    @property
    def is_cronie(self) -> bool:
        return self.name == "cronie"

    @property
    def is_busybox(self) -> bool:
        return self.name == "busybox"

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
    assignments=("MAILTO", "SHELL"),
)
DIALECTS = {dialect.name: dialect for dialect in (DEBIAN, CRONIE, BUSYBOX)}


def as_built(dialect: Dialect, description: str) -> Dialect:
    """The dialect of one build, from what `crond -V` or busybox's `crond --help` printed."""
    found = re.search(r"(?:cronie |BusyBox v)([0-9]{1,4})\.([0-9]{1,4})", description)
    if found:
        version = int(found[1]), int(found[2])
    elif dialect.is_cronie and "permit any crontab" in description:
        version = 1, 4  # Before 1.5.2, as on CentOS 7, cronie has no -V and prints its usage.
    else:
        return dialect
    if dialect.is_cronie:
        return replace(dialect, path="/usr/bin:/bin") if version < (1, 7) else dialect
    return replace(
        dialect,
        assignments=("MAILTO", "SHELL", "PATH") if version >= (1, 36) else dialect.assignments,
        # A macro's command is read from a copy of the line, which only builds with the -d option keep.
        crashes_on_macros="-L FILE" in description and "-d N" not in description,
    )
