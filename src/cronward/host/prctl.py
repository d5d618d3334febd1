"""The two uses of prctl(2), which the standard library lacks."""

import ctypes
import os
import signal

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None, use_errno=True).prctl


def adopt_orphans(adopt: bool = True) -> None:
    """Then no descendant can escape this process, by setsid or a double fork."""
    _call(_SET_CHILD_SUBREAPER, adopt)


def die_with_parent() -> None:
    _call(_SET_PDEATHSIG, signal.SIGKILL)


def _call(option: int, value: int) -> None:
    if _prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl: {os.strerror(ctypes.get_errno())}")
