"""System calls that the standard library lacks, or that portable builds of Python leave out."""

import contextlib
import ctypes
import errno
import os
import signal
import zlib
from collections.abc import Iterator

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_RUSAGE_SELF, _RUSAGE_CHILDREN = 0, -1
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_IPC_RMID, _IPC_STAT, _IPC_CREAT = 0, 2, 0o1000
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans(adopt: bool = True) -> bool:
    """Then no descendant can escape this process, by setsid or a double fork. False if a sandbox refuses it."""
    return _prctl(_SET_CHILD_SUBREAPER, adopt)


def die_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, signal.SIGKILL)


def open_memory_file(name: str) -> int:
    """As `os.memfd_create`."""
    if (fd := int(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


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
        _libc.fallocate(file.fileno(), _PUNCH_HOLE | _KEEP_SIZE, ctypes.c_long(start), ctypes.c_long(length))


def reserve_blocks(fd: int, length: int) -> bool:
    """Set space aside for what will be appended. False only if there is none: not every file system can reserve."""
    failed = _libc.fallocate(fd, _KEEP_SIZE, ctypes.c_long(os.fstat(fd).st_size), ctypes.c_long(length))
    return not (failed and ctypes.get_errno() in (errno.ENOSPC, errno.EDQUOT))


def find_segment(name: str, create_size: int = 0) -> int | None:
    """The id of this user's System V shared memory, which needs no file system. With a size, it is made if missing."""
    key = zlib.crc32(name.encode()) >> 1 or 1
    segment: int = _libc.shmget(key, ctypes.c_size_t(create_size), _IPC_CREAT | 0o600 if create_size else 0)
    fields = (ctypes.c_uint * 64)()  # A struct shmid_ds, with room to spare: key, owner, group, creator, and more.
    if segment < 0 or _libc.shmctl(segment, _IPC_STAT, fields):
        return None
    return segment if fields[1] == fields[3] == os.geteuid() else None


@contextlib.contextmanager
def attach_segment(segment: int, size: int) -> Iterator[memoryview]:
    _libc.shmat.restype = ctypes.c_ssize_t
    if (address := _libc.shmat(segment, None, 0)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        with memoryview((ctypes.c_char * size).from_address(address)).cast("B") as memory:
            yield memory
    finally:
        _libc.shmdt(ctypes.c_ssize_t(address))


def remove_segment(segment: int) -> None:
    _libc.shmctl(segment, _IPC_RMID, None)


def _prctl(option: int, value: int) -> bool:
    return not _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
