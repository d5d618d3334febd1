"""What `cronward cron` tells a run that it starts, in the variable CRONWARD_CRON.

A descriptor is named with its inode, since the shell of a crontab line may have put another file in its place.
"""

import contextlib
import marshal
import os
from functools import cache

VARIABLE = "CRONWARD_CRON"


def describe(slot: float | None, stdout: int, log: int, configs: int | None) -> str:
    """The variable's value. `stdout` will be the run's descriptor 1, and the other two keep their numbers."""
    parts = [f"stdout=1:{os.fstat(stdout).st_ino}", f"log={log}:{os.fstat(log).st_ino}"]
    if configs is not None:
        parts.append(f"configs={configs}:{os.fstat(configs).st_ino}")
    if slot is not None:
        parts.append(f"slot={slot:.0f}")
    return " ".join(parts)


def called_for() -> float | None:
    """The slot that the run was started for. A late start must not pass for a later slot."""
    slot = _parts().get("slot", "")
    return float(slot) if slot.isdecimal() else None


def stdout_is_logged() -> bool:
    """Whether stdout goes to the container's log, and so holds messages, although stderr has a pipe of its own."""
    return "stdout" in _descriptors()


def log_descriptor() -> int | None:
    return _descriptors().get("log")


def pack_configs(contents: dict[str, bytes]) -> bytes:
    return marshal.dumps(contents)


def accepted_config(path: str) -> bytes | None:
    """The config file as the scheduler last accepted it. The one on disk may have been spoilt since."""
    if (fd := _descriptors().get("configs")) is None:
        return None
    contents: dict[str, bytes] = marshal.loads(os.pread(fd, os.fstat(fd).st_size, 0))
    return contents.get(os.path.abspath(path))


def _parts() -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in os.environ.get(VARIABLE, "").split())


@cache
def _descriptors() -> dict[str, int]:
    """Those that are still what the scheduler passed. The job does not inherit the extra ones."""
    found = {}
    for name, value in _parts().items():
        with contextlib.suppress(ValueError, OSError):
            fd, inode = map(int, value.split(":"))
            if os.fstat(fd).st_ino == inode:
                os.set_inheritable(fd, fd == 1)
                found[name] = fd
    return found
