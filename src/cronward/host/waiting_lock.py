"""An exclusive flock that is waited for, but not for ever: its holder may have been stopped."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator


@contextlib.contextmanager
def flocked(fd: int, path: str, patience: float) -> Iterator[None]:
    """Raises TimeoutError, which names `path`."""
    give_up_at = time.monotonic() + patience
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        if time.monotonic() >= give_up_at:
            raise TimeoutError(f"another cronward process holds {path}")
        time.sleep(0.01)
    try:
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # A child that was forked meanwhile must not keep it.


@contextlib.contextmanager
def folder_locked(folder: str, patience: float) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        with flocked(fd, folder, patience):
            yield
    finally:
        os.close(fd)
