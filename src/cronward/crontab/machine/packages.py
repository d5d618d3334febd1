"""Which installed package a system crontab belongs to."""

import contextlib
import os
import shutil
import subprocess
from functools import cache

from cronward.crontab.machine.daemon import DAEMON_PATH
from cronward.crontab.machine.sources import CRON_D, SYSTEM_CRONTAB

_UCF_REGISTRY = "/var/lib/ucf/registry"  # Debian's list of files that packages write when they are installed.


def package_of(path: str) -> str | None:
    path = os.path.abspath(path)
    if path != SYSTEM_CRONTAB and os.path.dirname(path) != CRON_D:
        return None
    found = _debian_packages().get(path) or _ask("rpm", "--query", "--queryformat=%{NAME} ", "--file", path)
    return (found or _ask("apk", "info", "--quiet", "--who-owns", path)).strip() or None


@cache
def _debian_packages() -> dict[str, str]:
    lines = _ask("dpkg-query", "--search", "/etc/cron*").splitlines()
    found = {path: package for package, _, path in (line.rpartition(": ") for line in lines) if " by " not in package}
    with contextlib.suppress(OSError), open(_UCF_REGISTRY, errors="replace") as registry:
        found |= {words[1]: words[0] for words in map(str.split, registry) if len(words) == 2}
    return found


def _ask(program: str, *arguments: str) -> str:
    """Nothing if the program is not installed, or knows of no package."""
    if not (path := shutil.which(program, path=DAEMON_PATH)):
        return ""
    result = subprocess.run([path, *arguments], input=b"", capture_output=True, env={"LC_ALL": "C"})
    return os.fsdecode(result.stdout) if result.returncode == 0 else ""
