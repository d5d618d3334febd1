"""Root reads a file on behalf of a user, who may have put a pipe there, or a link to one of root's own files."""

import contextlib
import errno
import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path

from cronward.host.files import read_small_file


def read_for(uid: int, path: str) -> bytes:
    """With the user's own rights, if any part of the path is theirs. Only a regular file is read."""
    is_theirs = any(_owner(part) == uid for part in (Path(path), *Path(path).absolute().parents))
    with _rights_of(uid) if is_theirs else contextlib.nullcontext():
        return read_small_file(path, _open_regular)


def _owner(path: Path) -> int | None:
    try:
        return path.lstat().st_uid
    except OSError:
        return None


def _open_regular(path: str, flags: int) -> int:
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)
    if not (stat.S_ISREG(os.fstat(fd).st_mode) or os.path.samestat(os.fstat(fd), os.stat(os.devnull))):
        os.close(fd)
        raise OSError(errno.EINVAL, "It is not a regular file")
    return fd


@contextlib.contextmanager
def _rights_of(uid: int) -> Iterator[None]:
    user, gid, groups = pwd.getpwuid(uid), os.getegid(), os.getgroups()
    try:
        os.setgroups(os.getgrouplist(user.pw_name, user.pw_gid))
        os.setegid(user.pw_gid)
        os.seteuid(uid)
        yield
    except PermissionError:
        raise OSError(f"{user.pw_name} may not read it") from None
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
