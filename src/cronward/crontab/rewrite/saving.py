"""Puts a changed crontab in place of the old one: whole or not at all, and after a backup."""

import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer, environment_layer
from cronward.crontab.analysis.wrapped_jobs import wrapped_jobs
from cronward.crontab.machine.config_access import jobs_by_user, needs_copy
from cronward.crontab.machine.environment import account
from cronward.crontab.machine.sources import STDIN, CrontabSource, read, run_crontab
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import Crontab, parse_crontab
from cronward.host.config_files import SYSTEM_CONFIG, Sources
from cronward.host.files import explain_os_error
from cronward.host.users import user_name
from cronward.jobs.sharing import is_shared, share_config
from cronward.records.state_dir import StateDir, provide_state_dir


class CrontabChange(NamedTuple):
    """A crontab as it is, and as it is to become."""

    source: CrontabSource
    dialect: Dialect
    old: bytes
    new: bytes

    @property
    def crontab(self) -> Crontab:
        return parse_crontab(self.new, self.dialect, system=self.source.system)


class Saved(NamedTuple):
    new_state_dirs: list[str]
    backup: str | None


def apply_change(change: CrontabChange, flags: Layer, *, for_other_user: bool = False) -> Saved:
    """The backup goes to the caller's own state directory, also where the jobs are another user's."""
    if problems := environment_layer(os.environ).problems:
        raise CronwardError(problems[0])
    made = _provide_state_dirs(change)  # First, or a job that fires at once would keep its records in /var/tmp.
    _share_tables(change)
    named = Sources(flags, os.environ).resolve("").settings.state_dir
    own = named and (not os.path.exists(named) or os.stat(named).st_uid == os.geteuid()) and not for_other_user
    return Saved(made, save(change.source, change.old, change.new, StateDir(named if own else None)))


def _share_tables(change: CrontabChange) -> None:
    """As root, let the user of each new job read its table of the config, with the lock's URL if it has one."""
    if os.geteuid() != 0 or not is_shared() or not os.path.exists(SYSTEM_CONFIG):
        return
    old = parse_crontab(change.old, change.dialect, system=change.source.system)
    before = {(job.user, job.name) for job in wrapped_jobs(old, change.source.user)}
    after = wrapped_jobs(change.crontab, change.source.user)
    if new := jobs_by_user(job for job in after if (job.user, job.name) not in before and needs_copy(job)):
        share_config(new)


def _provide_state_dirs(change: CrontabChange) -> list[str]:
    """As root, make a lasting state directory for each user who needs one. Returns those that are new."""
    jobs = wrapped_jobs(change.crontab, change.source.user) if os.geteuid() == 0 else []
    users = dict.fromkeys(job.user for job in jobs if not job.resolve().settings.state_dir)
    made = (provide_state_dir(found.pw_uid, found.pw_gid) for found in map(account, users) if found)
    return [path for path in made if path]


def read_or_empty(source: CrontabSource) -> bytes:
    return b"" if source.path not in (None, STDIN) and not os.path.lexists(source.path or "") else read(source)


def save(source: CrontabSource, old: bytes, new: bytes, state: StateDir) -> str | None:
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
            _replace(source, _follow_links(source.path), old, new)
    return backup


def _back_up(source: CrontabSource, data: bytes, folder: str) -> str:
    name = re.sub(r"[^\w-]", "_", os.path.basename(source.path or source.user))[:100]
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    descriptor, path = tempfile.mkstemp(prefix=f"{name}.{stamp}.", dir=folder)
    with open(descriptor, "wb") as file:
        _write(file, data)
    return path


def _write(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def _refuse_if_changed(source: CrontabSource, old: bytes) -> None:
    if read_or_empty(source) != old:
        raise CronwardError(f"{source.name} has changed since it was read, so nothing was written. Run this again.")


def _install(source: CrontabSource, data: bytes) -> None:
    result = run_crontab(source.user, "-", data)
    if result.returncode:
        said = " ".join(os.fsdecode(result.stderr).split())
        raise CronwardError(f"crontab refused the new {source.name}, and the old one stays: {said}")


def _follow_links(path: str) -> str:
    """Another user's link may lead only to what is theirs, or they could choose the file that root writes."""
    real = os.path.realpath(path)
    existing = real if os.path.exists(real) else os.path.dirname(real)
    for link in _links_in(os.path.join(os.getcwd(), path)):
        owner = os.lstat(link).st_uid
        if owner not in (0, os.geteuid(), os.stat(existing).st_uid):
            raise CronwardError(
                f"{link} is a link of {user_name(owner)} that leads to {real}, which is not theirs. Nothing was"
                " written. If you mean that file, name it."
            )
    return real


def _links_in(path: str) -> Iterator[str]:
    """Every link that the system follows on the way to this absolute path."""
    waiting, seen = [path], set()
    while waiting:
        step = waiting.pop()
        while step != (folder := os.path.dirname(step)):
            link = os.path.join(os.path.realpath(folder), os.path.basename(step))
            if link not in seen and os.path.islink(link):
                seen.add(link)
                waiting.append(os.path.join(os.path.dirname(link), os.readlink(link)))
                yield link
            step = folder


def _replace(source: CrontabSource, path: str, old: bytes, new: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise CronwardError(f"{source.name} is not a regular file, so it cannot be replaced.")
    temporary = None
    try:
        # Every daemon ignores a name like this, should it look at the folder just now.
        descriptor, temporary = tempfile.mkstemp(prefix=".cronward.", suffix="~", dir=os.path.dirname(path))
        with open(descriptor, "wb") as file:
            _write(file, new)
            _copy_owner_and_mode(path, descriptor)
        _refuse_if_changed(source, old)
        os.replace(temporary, path)
    except OSError as error:
        raise CronwardError(f"Cannot write {source.name}: {explain_os_error(os.path.dirname(path), error)}.") from None
    finally:
        if temporary and os.path.exists(temporary):
            os.unlink(temporary)


def _copy_owner_and_mode(path: str, descriptor: int) -> None:
    """Works on the descriptor, because the folder's owner could replace the new file's name with a link."""
    if not os.path.exists(path):
        os.chmod(descriptor, 0o644)
        return
    found = os.stat(path)
    os.chown(descriptor, found.st_uid, found.st_gid)
    shutil.copystat(path, f"/proc/self/fd/{descriptor}")  # With its access list and SELinux label.
    # The daemon rereads a file whose time differs, in whole seconds.
    modified = time.time() if int(time.time()) != int(found.st_mtime) else found.st_mtime + 1
    os.utime(descriptor, (modified, modified))
