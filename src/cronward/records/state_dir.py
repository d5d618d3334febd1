"""Where a user's records are. The answer must be the same from cron, a login shell and `sudo -u`.

history.db        runs, jobs and waiting alerts
cronward.log      log lines, unless --log-file is given
corruption        the notice that the history was corrupt
pause             the mark of `pause --all`
jobs/NAME/        the job's lock, its marks, and the output of a run in progress
jobs/NAME/task*   of a dispatcher: the stream that it writes, its board, and a folder for each task
forwarding/NAME   a link to the state directory that a config file has chosen instead

What a full disk cannot take goes to a folder in /dev/shm.
"""

import contextlib
import os
import stat
import zlib

from cronward.core.errors import CronwardError
from cronward.host.files import explain_os_error
from cronward.host.users import home, user_name

_LITTLE_SPACE = 2 * 1024 * 1024


class StateDir:
    def __init__(self, named: str | None = None, uid: int | None = None) -> None:
        self.path = os.path.abspath(named) if named else usual_state_dir(os.geteuid() if uid is None else uid)
        self._in_shared_place = not named and self.path.startswith("/var/tmp/")
        self.is_named = bool(named)
        self.problem = ""
        self.history = f"{self.path}/history.db"
        self.log = f"{self.path}/cronward.log"
        self.corruption_mark = f"{self.path}/corruption"
        self.memory = f"/dev/shm/cronward-{os.geteuid()}-{zlib.crc32(os.fsencode(self.path)):08x}"

    def has_memory(self) -> bool:
        """Anyone can write in /dev/shm, so only a private folder of this user's counts."""
        try:
            found = os.lstat(self.memory)
        except OSError:
            return False
        return found.st_uid == os.geteuid() and found.st_mode == 0o40700

    def prepare_memory(self, job: str | None = None) -> None:
        """Raises OSError."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.memory, 0o700)
            os.chmod(self.memory, 0o700)
        if not self.has_memory():
            raise PermissionError(self.memory)
        if job:
            _make_private(f"{self.memory}/jobs/{job}")

    def job_dir(self, job: str) -> str:
        if "/" in job:  # A task's name is any text, so it is never part of a path.
            import hashlib

            dispatcher, _, task = job.partition("/")
            return self.task_file(dispatcher, hashlib.sha256(task.encode(errors="replace")).hexdigest()[:16])
        return f"{os.devnull if self.problem else self.path}/jobs/{job}"

    def task_stream(self, job: str) -> str:
        return f"{self.job_dir(job)}/tasks"

    def task_folders(self, job: str) -> list[str]:
        """Where a dispatcher's streams can be: on the disk, and in /dev/shm if that is in use."""
        return [self.job_dir(job), *([f"{self.memory}/jobs/{job}"] if self.has_memory() else [])]

    def task_streams(self, job: str) -> list[str]:
        """The usual one, and then any spare. They need not exist."""
        return [f"{folder}/tasks" for folder in self.task_folders(job)]

    def has_board_in_memory(self, job: str) -> bool:
        """The board's file then has the time 0, a mark that needs no space on the disk."""
        try:
            return not os.stat(self.task_file(job, "board")).st_mtime
        except OSError:
            return False

    def task_file(self, job: str, kind: str) -> str:
        return f"{self.job_dir(job)}/task-{kind}"

    def lock(self, job: str) -> str:
        return f"{self.job_dir(job)}/lock"

    def run_file(self, job: str, run_id: str, suffix: str) -> str:
        return f"{self.job_dir(job)}/{run_id}.{suffix}"

    def jobs(self) -> list[str]:
        try:
            return os.listdir(f"{self.path}/jobs")
        except FileNotFoundError:
            return []

    def prepare(self, job: str | None = None) -> None:
        """Make what is missing, private to this user."""
        try:
            _make_private(self.path)
            self.verify()
            _make_private(self.job_dir(job) if job else f"{self.path}/jobs")
        except OSError as error:
            raise CronwardError(
                f"Cannot use the state directory {self.path}: {explain_os_error(error.filename, error)}."
                f" Make it writable for {user_name()}, or choose another with --state-dir."
            ) from None

    def prepare_or_disown(self, job: str) -> None:
        """If the directory cannot be used, say why in `problem`. A job's paths then lead nowhere."""
        try:
            self.prepare(job)
        except CronwardError as error:
            self.problem = str(error)

    def verify(self) -> None:
        """Refuse a directory that another user may have planted, or that root would spoil for its owner."""
        if not os.path.lexists(self.path):
            return
        found = os.lstat(self.path) if self._in_shared_place else os.stat(self.path)
        owner = user_name(found.st_uid)
        if self._in_shared_place and (found.st_uid != os.geteuid() or found.st_mode != stat.S_IFDIR | 0o700):
            raise CronwardError(
                f"Refusing the state directory {self.path}: it must be a real directory of {user_name()} with mode"
                f" 0700, but is {stat.filemode(found.st_mode)} and belongs to {owner}. Have root correct or remove it."
            )
        if os.geteuid() == 0 and found.st_uid != 0:
            raise CronwardError(
                f"The state directory {self.path} belongs to {owner}, and files made by root would lock them out."
                f" Use: sudo -u {owner} cronward …"
            )


def is_nearly_full(folder: str) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    # One with no limit counts no blocks or no files at all.
    is_out_of_files = bool(disk.f_files) and disk.f_favail < 16
    return is_out_of_files or (bool(disk.f_blocks) and disk.f_bavail * disk.f_frsize < _LITTLE_SPACE)


def usual_state_dir(uid: int) -> str:
    if uid == 0:
        return "/var/lib/cronward"
    if _owns(uid, folder := home(uid)):
        return f"{folder}/.local/state/cronward"
    return _provided(uid) if _owns(uid, _provided(uid)) else _fallback(uid)


def provide_state_dir(uid: int, gid: int) -> str | None:
    """As root, give a user who does not own their home a lasting directory. Returns it if it is new.

    A user who already has records in /var/tmp keeps those: a move would part running jobs from their locks.
    """
    if usual_state_dir(uid) != _fallback(uid) or _owns(uid, _fallback(uid)) or os.path.lexists(_provided(uid)):
        return None
    os.mkdir(_provided(uid), 0o700)
    os.chown(_provided(uid), uid, gid)
    return _provided(uid)


def users_with_state() -> list[int]:
    """For root: the other users who have records in their usual place."""
    import pwd

    uids = {user.pw_uid for user in pwd.getpwall()}
    for folder in filter(os.path.isdir, ("/var/lib", "/var/tmp")):
        numbers = (name.removeprefix("cronward-") for name in os.listdir(folder) if name.startswith("cronward-"))
        uids.update(int(number) for number in numbers if number.isascii() and number.isdigit())
    return sorted(uid for uid in uids if uid != 0 and _owns(uid, usual_state_dir(uid)))


def leave_forwarding(job: str, configured: str | None) -> None:
    """Note in the usual place where a config file keeps a job's records: they hold its channels if that file breaks."""
    usual = StateDir()
    link = f"{usual.path}/forwarding/{job}"
    with contextlib.suppress(OSError, CronwardError):
        usual.verify()
        if os.path.lexists(link):
            os.unlink(link)
        if configured and os.path.abspath(configured) != usual.path:
            _make_private(os.path.dirname(link))
            os.symlink(configured, link)


def find_forwarding(job: str) -> str | None:
    usual = StateDir()
    with contextlib.suppress(OSError, CronwardError):
        usual.verify()
        return os.readlink(f"{usual.path}/forwarding/{job}")
    return None


def other_owner(job: str) -> str | None:
    """For root: another user who has this job."""
    uids = users_with_state() if os.geteuid() == 0 else []
    return next((user_name(uid) for uid in uids if os.path.isdir(StateDir(uid=uid).job_dir(job))), None)


def refuse_job_of_other_user(job: str) -> None:
    """Names are per user, so root's run would not see the lock, the pause or the history of theirs."""
    if not os.path.isdir(StateDir().job_dir(job)) and (owner := other_owner(job)):
        raise CronwardError(f"{job} is a job of {owner}, not of root. Put this in front: sudo -u {owner}")


def _provided(uid: int) -> str:
    return f"/var/lib/cronward-{uid}"


def _fallback(uid: int) -> str:
    return f"/var/tmp/cronward-{uid}"


def _owns(uid: int, path: str | None) -> bool:
    try:
        return path is not None and os.stat(path).st_uid == uid
    except OSError:
        return False


def _make_private(path: str) -> None:
    if not os.path.isdir(path):
        _make_private(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            os.chmod(path, 0o700)  # The job's umask may be anything.
