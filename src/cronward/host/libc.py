"""System calls that the standard library lacks, or that portable builds of Python leave out."""

import ctypes
import os
import signal

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans(adopt: bool = True) -> None:
    """Then no descendant can escape this process, by setsid or a double fork."""
    _call(_SET_CHILD_SUBREAPER, adopt)


def die_with_parent() -> None:
    _call(_SET_PDEATHSIG, signal.SIGKILL)


def open_memory_file(name: str) -> None:
    _libc.memfd_create(name.encode(), _MFD_CLOEXEC)


def _call(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl: {os.strerror(ctypes.get_errno())}")
