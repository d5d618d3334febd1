"""How to start a Python process of cronward's own."""

import os
import sys
from typing import NoReturn

from cronward.host.processes import given_variables


def python_command() -> list[str]:
    """This interpreter, ignoring the same variables as this process, so that both find the same modules."""
    isolation = "-I" if sys.flags.isolated else "-EP" if sys.flags.ignore_environment else "-P"
    return [sys.executable, isolation, "-Xutf8"]


def restart_in_utf8() -> NoReturn:
    """Python fixes its encoding as it starts. Arguments and variables come from /proc, so that no byte changes."""
    with open("/proc/self/cmdline", "rb") as arguments:
        words = arguments.read().split(b"\0")[:-1][1 - len(sys.orig_argv) :]
    os.execve(sys.executable, [os.fsencode(sys.executable), b"-Xutf8", *words], given_variables())
