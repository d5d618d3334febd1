"""A job's pause and its last slot. They decide whether it runs, so they are files, and outlive a broken history.

Each is one line: the format, then two times. The last reading of the clock that `watch` keeps has the same form.
"""

import contextlib
import fcntl
import os

from cronward.core.errors import CronwardError
from cronward.core.health import Pause
from cronward.host.files import explain_os_error
from cronward.records.state_dir import StateDir

# Root's `pause --all`. Every user's runs read it, so it cannot be in root's private state directory.
MACHINE_HOLD = "/var/lib/cronward-pause"
_FORMAT = b"1"


def read_pause(state: StateDir, job: str) -> Pause | None:
    """Of the job's own pause and those of all jobs, the one that ends last, even if its time is over."""
    pauses = [read_hold(state), read_pause_at(f"{state.job_dir(job)}/pause")]
    return max(filter(None, pauses), key=lambda pause: pause.until, default=None)


def read_hold(state: StateDir) -> Pause | None:
    """What `pause --all` has left."""
    holds = []
    if not state.problem and (hold := read_pause_at(hold_path(state))):
        holds.append(hold._replace(scope="user"))
    if hold := read_pause_at(MACHINE_HOLD):
        holds.append(hold._replace(scope="machine"))
    return max(holds, key=lambda hold: hold.until, default=None)


def hold_path(state: StateDir) -> str:
    return f"{state.path}/pause"


def read_pause_at(path: str) -> Pause | None:
    try:
        return Pause(*_read_times(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if not os.path.lexists(path) and path == MACHINE_HOLD:
            return None  # A sandbox hides its folder.
        raise CronwardError(
            f"Cannot tell whether the job is paused, from {path}: {explain_os_error(path, error)}."
        ) from None


def write_pause(state: StateDir, job: str, pause: Pause) -> None:
    write_pause_at(f"{state.job_dir(job)}/pause", pause)


def write_pause_at(path: str, pause: Pause) -> None:
    with open(f"{path}.{os.getpid()}", "wb") as file:
        os.fchmod(file.fileno(), 0o644 if path == MACHINE_HOLD else 0o600)
        file.write(_line(pause.since, pause.until))
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def drop_pause(state: StateDir, job: str) -> bool:
    """False if there was none."""
    try:
        os.unlink(f"{state.job_dir(job)}/pause")
    except FileNotFoundError:
        return False
    return True


def read_clocks(state: StateDir) -> tuple[float, float]:
    """The wall time and the uptime of one moment."""
    return _read_times(f"{state.path}/clock")


def write_clocks(state: StateDir, wall: float, uptime: float) -> None:
    _write_times(f"{state.path}/clock", wall, uptime)


class SlotMark:
    """When the job was first seen, and the last slot that ran. Written in place, which works on a full disk."""

    def __init__(self, state: StateDir, job: str, now: float) -> None:
        self.path = f"{state.job_dir(job)}/slot"
        self._fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        if not os.fstat(self._fd).st_size:
            self._write(now, 0)

    def read(self) -> tuple[float, float]:
        return _parse(os.pread(self._fd, 100, 0), self.path)

    def reserve(self, slot: float) -> bool:
        """False if another call is already on its way to run this slot. Lasts until `close`, or this process ends."""
        try:
            fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(slot))
        except BlockingIOError:
            return False
        return True

    def set_first_seen(self, now: float) -> None:
        self._write(now, self.read()[1])

    def set_last_run(self, slot: float) -> None:
        self._write(self.read()[0], slot)
        os.fdatasync(self._fd)

    def set_displaced(self, slot: float) -> None:
        """For a last run that seems to be in the future, and is about to be overwritten: the clock may be slow."""
        _write_times(f"{self.path}-displaced", slot, 0)

    def displaced(self) -> float:
        with contextlib.suppress(FileNotFoundError, CronwardError):
            return _read_times(f"{self.path}-displaced")[0]
        return 0.0

    def close(self) -> None:
        os.close(self._fd)

    def _write(self, first_seen: float, last_run: float) -> None:
        os.pwrite(self._fd, _line(first_seen, last_run), 0)


def _read_times(path: str) -> tuple[float, float]:
    with open(path, "rb") as file:
        return _parse(file.read(100), path)


def _write_times(path: str, first: float, second: float) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(_line(first, second))


def _line(first: float, second: float) -> bytes:
    return b"%s %16.3f %16.3f\n" % (_FORMAT, _rounded_down(first), _rounded_down(second))


def _rounded_down(at: float) -> float:
    """To milliseconds. Rounding up would put the present moment in the future."""
    nearest = round(at, 3)
    return nearest if nearest <= at else nearest - 0.001


def _parse(line: bytes, path: str) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        version, first, second = line.split()
        if version == _FORMAT:
            return float(first), float(second)
    raise CronwardError(f"{path} is damaged, or was written by a newer cronward. Delete it.")
