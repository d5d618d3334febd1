"""A crontab's PYTHONPATH is for the job. `test_installers.py` has the same command as pipx and uv install it."""

import subprocess
import sys
import sysconfig

import pytest

from tests.support.command import ROOT

COMMAND = [sys.executable, ROOT / "packaging/cronward"]


@pytest.fixture
def modules(tmp_path):
    """A folder whose modules have the names of some that cronward and its sender need."""
    folder = tmp_path / "modules"
    folder.mkdir()
    for name in ("re", "enum", "pickle", "sqlite3", "cronward"):
        (folder / f"{name}.py").write_text("raise SystemExit('a module of the job')")
    return folder


@pytest.mark.parametrize("spelling", ["{modules}", ":", "{modules}:{site}"])
def test_the_job_gets_its_variables_and_its_failure_alerts(cronward, modules, spelling):
    given = cronward.env | {"PYTHONPATH": spelling.format(modules=modules, site=sysconfig.get_path("purelib"))}
    given = {name: value for name, value in given.items() if not name.startswith(("LANG", "LC_"))}
    alert = cronward.folder / "alert"

    def run(*arguments):
        return subprocess.run([*COMMAND, "run", *arguments], env=given, cwd=modules, capture_output=True, text=True)

    seen = dict(entry.split("=", 1) for entry in run("env", "--", "env", "-0").stdout.split("\0") if entry)
    assert given.items() <= seen.items()
    assert [name for name in seen.keys() - given.keys() if not name.startswith("CRONWARD_")] == []
    assert run("bad", "--alert-command", f"cat > {alert}", "--", "false").returncode == 1
    assert "bad" in alert.read_text()
