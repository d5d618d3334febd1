"""Start-up time is mostly imports, so a plain run's are held to a list."""

import subprocess
import sys

import pytest

ALLOWED = """
    collections contextlib copyreg cronward ctypes datetime enum errno fcntl functools gc itertools
    keyword math operator pwd re reprlib select signal sqlite3 struct types typing warnings zlib
"""
if sys.version_info >= (3, 12):  # What those import in turn.
    ALLOWED += "annotationlib ast io sysconfig threading weakref"
FOR_A_CONFIG_FILE = "string tomllib"


def packages(stderr):
    names = {
        line.split("|")[-1].strip().split(".")[0] for line in stderr.splitlines() if line.startswith("import time:")
    }
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize(
    ("config", "more"), [("", ""), ('[defaults]\nalert = "json://127.0.0.1:9/"\n', FOR_A_CONFIG_FILE)]
)
def test_modules_of_a_plain_run(cronward, config, more):
    cronward.config.write_text(config)
    cronward("run", "j", "--", "true")  # The first also stores the settings.
    trace = {"PYTHONPROFILEIMPORTTIME": "1"}
    bare = subprocess.run([sys.executable, "-c", ""], env=trace, capture_output=True, text=True).stderr
    loaded = packages(cronward("run", "j", "--", "true", env=trace).stderr) - packages(bare)
    assert "sqlite3" in loaded
    assert loaded - set(f"{ALLOWED} {more}".split()) == set()
