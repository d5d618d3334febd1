"""Files on this machine: reading a small one, noticing a new one, and saying why one cannot be used."""

import errno
import fcntl
import os
from collections.abc import Callable

from cronward.host.users import user_name

LARGEST_FILE = 4 * 1024 * 1024


def read_small_file(path: str, opener: Callable[[str, int], int] | None = None) -> bytes:
    with open(path, "rb", opener=opener) as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise OSError(errno.EFBIG, f"It is larger than the limit of {LARGEST_FILE >> 20} MiB")
    return data


def signal_on_new_file(folder: str, number: int) -> int | None:
    """Signal this process for each new file, until it closes the descriptor. None where that is not possible."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        fcntl.fcntl(fd, fcntl.F_SETSIG, number)
        fcntl.fcntl(fd, fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MULTISHOT)
    except OSError:
        os.close(fd)
        return None
    return fd


def working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def explain_os_error(path: str, error: OSError) -> str:
    """The system's reason and, where permission was refused, who owns the path: the usual cause is a run as root."""
    reason = error.strerror or str(error)
    if not isinstance(error, PermissionError):
        return reason
    nearest = os.path.abspath(path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    found = os.stat(nearest)
    return (
        f"{reason} ({nearest} belongs to {user_name(found.st_uid)}, with mode {found.st_mode & 0o7777:04o};"
        f" this is {user_name()})"
    )
