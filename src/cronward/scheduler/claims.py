"""The last slot that each entry was started for, in the state directory.

So no slot runs twice after a restart, nor while an old and a new container share a volume. A file holds one line: the
format, then the slot.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from cronward.scheduler.agenda import LARGEST_STEP

_FORMAT = b"1"


def cron_folder(state_dir: str) -> str:
    return f"{state_dir}/cron"


def claim(state_dir: str, key: str, slot: float) -> bool:
    """False if this slot or a later one is taken. Raises OSError if that cannot be noted."""
    with _opened(state_dir, key) as fd:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False  # Another scheduler is taking it just now.
        version, _, last = os.pread(fd, 100, 0).strip().partition(b" ")
        if version == _FORMAT and last.isdigit() and slot <= int(last) <= slot + LARGEST_STEP:
            return False
        os.pwrite(fd, b"%s %012d\n" % (_FORMAT, slot), 0)
        return True


def introduce(state_dir: str, key: str) -> bool:
    """True if the entry is new here. An earlier container may then have run any of its past slots."""
    is_new = not os.path.exists(f"{cron_folder(state_dir)}/{key}.slot")
    with contextlib.suppress(OSError), _opened(state_dir, key):
        pass
    return is_new


@contextlib.contextmanager
def _opened(state_dir: str, key: str) -> Iterator[int]:
    os.makedirs(state_dir, 0o700, exist_ok=True)
    os.makedirs(cron_folder(state_dir), 0o700, exist_ok=True)
    fd = os.open(f"{cron_folder(state_dir)}/{key}.slot", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield fd
    finally:
        os.close(fd)
