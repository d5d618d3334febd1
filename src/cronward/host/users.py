"""Users, from the password database: HOME and XDG_* differ between cron, a login shell and `sudo -u`."""

import os
import pwd

from cronward.core.text import printable


def user_name(uid: int | None = None) -> str:
    uid = os.geteuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # Containers often run as a bare number.
        return str(uid)


def home(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_dir
    except KeyError:
        return None


def host_name() -> str:
    return printable(os.uname().nodename)


def at_terminal() -> bool:
    return os.isatty(2)


def started_by_scheduler() -> bool:
    """By `cronward cron`. Only then need `cron_link` be imported."""
    return "CRONWARD_CRON" in os.environ


def started_by_hand() -> bool:
    """Also with its output piped. Cron gives a job no terminal on any stream."""
    return any(map(os.isatty, (0, 1, 2)))
