"""Which cron daemon this machine has, and in which version."""

import os
import shutil
import subprocess
from functools import cache

from cronward.crontab.syntax.dialects import BUSYBOX, CRONIE, DEBIAN, DIALECTS, Dialect, as_built

DAEMON_PATH = "/usr/sbin:/sbin:/usr/bin:/bin"


def installed_dialect(name: str | None = None) -> Dialect:
    """The named dialect, or else the daemon's, in the version that is installed. With no daemon: Debian's."""
    crond = shutil.which("crond", path=DAEMON_PATH)
    kind = crond and (BUSYBOX if "busybox" in os.path.basename(os.path.realpath(crond)) else CRONIE)
    dialect = DIALECTS[name] if name else kind if kind and not shutil.which("cron", path=DAEMON_PATH) else DEBIAN
    if crond and dialect is kind:
        return _as_installed(dialect, crond, "--help" if dialect.is_busybox else "-V")
    if dialect.is_busybox and (busybox := shutil.which("busybox", path=DAEMON_PATH)):
        return _as_installed(dialect, busybox, "crond", "--help")
    return dialect


@cache
def _as_installed(dialect: Dialect, *command: str) -> Dialect:
    try:
        result = subprocess.run(command, input=b"", capture_output=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return dialect
    return as_built(dialect, (result.stdout + result.stderr).decode(errors="replace"))
