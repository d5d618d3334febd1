"""What a job's user may do with this machine's files. Where the permissions cannot be read, access is assumed."""

import os
import pwd
import stat
from functools import cache

from cronward.crontab.machine.environment import account

_LONGEST_SCRIPT = 256 * 1024


@cache
def is_missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


@cache
def denied(user: str, path: str, mode: int) -> str | None:
    """The file, or the folder above it, that refuses this user `os.R_OK`, `os.W_OK` or `os.X_OK`."""
    found = account(user)
    if found is None:
        return None
    for spelling in (path, os.path.realpath(path)):
        folder = spelling
        while folder != (folder := os.path.dirname(folder)):
            if not _allows(found, folder, os.X_OK):
                return folder
    return None if _allows(found, path, mode) else path


def _allows(user: pwd.struct_passwd, path: str, mode: int) -> bool:
    try:
        found = os.stat(path)
    except OSError:
        return True
    if user.pw_uid == os.getuid():
        return os.access(path, mode)
    if user.pw_uid == 0:
        return mode != os.X_OK or stat.S_ISDIR(found.st_mode) or bool(found.st_mode & 0o111)
    return bits_allow(user, found.st_uid, found.st_gid, found.st_mode, mode) or _has_access_list(path)


def bits_allow(user: pwd.struct_passwd, owner: int, group: int, bits: int, mode: int) -> bool:
    """Whether a file with this owner, group and permission bits lets a user other than root use it in this `mode`."""
    shift = 6 if owner == user.pw_uid else 3 if group in _groups(user) else 0
    return bool(bits >> shift & mode)


@cache
def _groups(user: pwd.struct_passwd) -> list[int]:
    return os.getgrouplist(user.pw_name, user.pw_gid)


def _has_access_list(path: str) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False


@cache
def find_program(name: str, search_path: str, user: str) -> str | None:
    """As the shell searches: the first that the user can run, or else the first that exists."""
    paths = [os.path.join(folder, name) for folder in search_path.split(":") if folder.startswith("/")]
    present = [path for path in paths if not is_missing(path) and not os.path.isdir(path)]
    return next((path for path in present if not denied(user, path, os.X_OK)), present[0] if present else None)


def read_start(path: str, size: int = _LONGEST_SCRIPT) -> str:
    """The start of a regular file; nothing if it cannot be read."""
    try:
        if not os.path.isfile(path):  # Opening a pipe would block.
            return ""
        with open(path, "rb") as file:
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""
