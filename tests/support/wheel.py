"""Builds the wheel and installs it where an unprivileged user can run it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.command import ROOT

SYSTEM_PYTHON = "/usr/bin/python3"  # One under root's home is unreadable to other users.


def install_wheel():
    probe = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))"
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run([SYSTEM_PYTHON, "-c", probe]).returncode:
        pytest.skip(f"needs {SYSTEM_PYTHON} 3.11 or later, with its venv module")
    with tempfile.TemporaryDirectory(prefix="cronward-wheel-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        _run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
        _run(SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder / "venv")
        _run(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", *folder.glob("*.whl"))
        yield folder / "venv/bin/cronward"


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, umask=0o022)
    assert result.returncode == 0, result.stdout + result.stderr
