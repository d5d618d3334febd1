"""System calls that the standard library lacks, or that portable builds of Python leave out."""

import ctypes
import os
import signal

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_RUSAGE_SELF, _RUSAGE_CHILDREN = 0, -1
_PUNCH_HOLE = 3  # with FALLOC_FL_KEEP_SIZE
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans(adopt: bool = True) -> None:
    """Then no descendant can escape this process, by setsid or a double fork."""
    _call(_SET_CHILD_SUBREAPER, adopt)


def die_with_parent() -> None:
    _call(_SET_PDEATHSIG, signal.SIGKILL)


def open_memory_file(name: str) -> int:
    """Its descriptor, or -1 if it cannot be made."""
    return int(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def usage(*, of_children: bool) -> tuple[float, int, int]:
    """CPU seconds, peak resident bytes and page faults: of this process, or of the descendants that were waited for.

    Of descendants, the peak is that of the largest. The module `resource` would cost each run another import.
    """
    # A struct rusage, with room to spare: two times in seconds and microseconds, then the counts.
    fields = (ctypes.c_long * 40)()
    _libc.getrusage(_RUSAGE_CHILDREN if of_children else _RUSAGE_SELF, fields)
    return fields[0] + fields[2] + (fields[1] + fields[3]) / 1e6, fields[4] * 1024, fields[8]


def free_blocks(path: str, start: int, length: int) -> None:
    """Turn a part of a file into a hole, which reads as zeros and takes no space. Not every file system can."""
    with open(path, "r+b") as file:
        _libc.fallocate(file.fileno(), _PUNCH_HOLE, ctypes.c_long(start), ctypes.c_long(length))


def _call(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl: {os.strerror(ctypes.get_errno())}")
