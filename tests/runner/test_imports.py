"""Start-up time is mostly imports, so a run's are held to a list, and our own to a number."""

import subprocess
import sys

import pytest

from tests.support.system import need

ALLOWED = """
    collections contextlib copyreg cronward ctypes enum errno fcntl functools gc itertools
    keyword operator pwd re reprlib select signal struct types typing warnings zlib
"""
if sys.version_info >= (3, 12):  # What those import in turn.
    ALLOWED += "annotationlib ast io math sysconfig threading weakref"
FOR_A_CONFIG_FILE = "datetime math string tomllib"
TRACE = {"PYTHONPROFILEIMPORTTIME": "1"}
# The guard loads these after half a second, which a busy machine may take.
FOR_A_LONGER_RUN = {"cronward.core.alerts", "cronward.core.alerts.policy"}
FOR_A_LONGER_RUN |= {"cronward.jobs.reporting", "cronward.jobs.reporting.alerts"}


def modules(stderr):
    return {line.split("|")[-1].strip() for line in stderr.splitlines() if line.startswith("import time:")}


def loaded_by(cronward, *command):
    cronward("run", "j", "--", *command)  # The first also stores the settings.
    bare = subprocess.run([sys.executable, "-c", ""], env=TRACE, capture_output=True, text=True).stderr
    return modules(cronward("run", "j", "--", *command, env=TRACE).stderr) - modules(bare)


def own(loaded):
    return sorted(name for name in loaded - FOR_A_LONGER_RUN if name.startswith("cronward"))


@pytest.mark.parametrize(
    ("config", "more", "most"), [("", "", 69), ('[defaults]\nalert = "json://127.0.0.1:9/"\n', FOR_A_CONFIG_FILE, 70)]
)
def test_modules_of_a_plain_run(cronward, config, more, most):
    cronward.config.write_text(config)
    loaded = loaded_by(cronward, "true")
    assert "_sqlite3" in loaded
    packages = {name.split(".")[0] for name in loaded if not name.startswith("_")}
    assert packages - set(f"{ALLOWED} {more}".split()) == set()
    assert len(own(loaded)) <= most, own(loaded)


def test_modules_of_the_commonest_php_line(cronward):
    need("php")
    (cronward.folder / "job.php").write_text("<?php")
    loaded = own(loaded_by(cronward, "sh", "-c", f"cd {cronward.folder} && php job.php >> /dev/null 2>&1"))
    assert "cronward.core.shell.rewriting" in loaded
    assert len(loaded) <= 92, loaded
