"""How to start another Python process of cronward's own."""

import sys


def python_command() -> list[str]:
    """This interpreter, ignoring the same variables as this process, so that both find the same modules."""
    return [sys.executable, "-I" if sys.flags.isolated else "-EP" if sys.flags.ignore_environment else "-P"]
