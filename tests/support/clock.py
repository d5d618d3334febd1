"""Shifts the wall clock of the programs that a test starts. Sleeps, timeouts and file times stay real."""

import atexit
import functools
import shutil
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path

from tests.support.system import need


def shifted(seconds):
    """Environment variables that put the clock this far ahead, or behind if negative."""
    return {"LD_PRELOAD": str(library("shifted_clock")), "TEST_CLOCK_SHIFT": f"{seconds:.6f}"}


def after(seconds):
    """Environment variables under which this much time has passed, where `shifted` only steps the wall clock."""
    return shifted(seconds) | {"TEST_UPTIME_SHIFT": f"{seconds:.6f}"}


def set_to(when):
    """Environment variables for a clock that reads `when` now, and runs on from there."""
    return shifted(epoch(when) - time.time())


def epoch(when):
    """Seconds since the epoch, from those or from a time with its offset, such as `2027-03-28T01:00Z`."""
    if not isinstance(when, str):
        return when
    moment = datetime.fromisoformat(when)
    assert moment.tzinfo, f"{when} needs a Z or an offset"
    return moment.timestamp()


@functools.cache
def library(name):
    """The C file of this name beside this one, built for LD_PRELOAD where every user can read it."""
    folder = Path(tempfile.mkdtemp(prefix="cronward-preload-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    built, source = folder / f"{name}.so", Path(__file__).with_name(f"{name}.c")
    subprocess.run([need("gcc"), "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-o", built, source], check=True, umask=0o022)
    return built
