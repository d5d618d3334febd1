"""Puts a changed crontab in place of the old one: whole or not at all, and after a backup."""

import fcntl
import os
import re
import shutil
import tempfile
import time

from cronward.core.errors import CronwardError
from cronward.crontab.sources import STDIN, Source, read, run_crontab
from cronward.host.files import why_not
from cronward.records.state_dir import StateDir


def read_or_empty(source: Source) -> bytes:
    return b"" if source.path not in (None, STDIN) and not os.path.lexists(source.path or "") else read(source)


def save(source: Source, old: bytes, new: bytes, state: StateDir) -> str | None:
    """Returns the path of the backup, if there was anything to keep."""
    if source.path == STDIN:
        raise CronwardError("Standard input cannot be written. Name the file, or leave out --write.")
    state.prepare()
    folder = f"{state.path}/crontab-backups"  # Beside the file, some daemons would run the backup too.
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(f"{folder}/.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # So that of two deploys at once, the second sees what the first wrote.
        backup = _back_up(source, old, folder) if old else None
        if source.path is None:
            _refuse_if_changed(source, old)
            _install(source, new)
        else:
            _replace(source, os.path.realpath(source.path), old, new)
    return backup


def _back_up(source: Source, data: bytes, folder: str) -> str:
    name = re.sub(r"[^\w-]", "_", os.path.basename(source.path or source.user))[:100]
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    descriptor, path = tempfile.mkstemp(prefix=f"{name}.{stamp}.", dir=folder)
    _write(descriptor, data)
    return path


def _write(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)


def _refuse_if_changed(source: Source, old: bytes) -> None:
    if read_or_empty(source) != old:
        raise CronwardError(f"{source.name} has changed since it was read, so nothing was written. Run this again.")


def _install(source: Source, data: bytes) -> None:
    result = run_crontab(source.user, "-", data)
    if result.returncode:
        said = " ".join(os.fsdecode(result.stderr).split())
        raise CronwardError(f"crontab refused the new {source.name}, and the old one stays: {said}")


def _replace(source: Source, path: str, old: bytes, new: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise CronwardError(f"{source.name} is not a regular file, so it cannot be replaced.")
    temporary = None
    try:
        # Every daemon ignores a name like this, should it look at the folder just now.
        descriptor, temporary = tempfile.mkstemp(prefix=".cronward.", suffix="~", dir=os.path.dirname(path))
        _write(descriptor, new)
        _copy_owner_and_mode(path, temporary)
        _refuse_if_changed(source, old)
        os.replace(temporary, path)
    except OSError as error:
        raise CronwardError(f"Cannot write {source.name}: {why_not(os.path.dirname(path), error)}.") from None
    finally:
        if temporary and os.path.exists(temporary):
            os.unlink(temporary)


def _copy_owner_and_mode(path: str, temporary: str) -> None:
    if not os.path.exists(path):
        os.chmod(temporary, 0o644)
        return
    found = os.stat(path)
    os.chown(temporary, found.st_uid, found.st_gid)
    shutil.copystat(path, temporary)  # With its access list and SELinux label.
    # The daemon rereads a file whose time differs, in whole seconds.
    modified = time.time() if int(time.time()) != int(found.st_mtime) else found.st_mtime + 1
    os.utime(temporary, (modified, modified))
