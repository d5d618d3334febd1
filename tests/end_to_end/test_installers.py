"""The install commands of the manual, with the real pipx and uv, into a scratch folder in place of /opt."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import pytest

from tests.support.command import ROOT
from tests.support.system import free_port, need, need_root, wait_for
from tests.support.wheel import SYSTEM_PYTHON

AS_WWW_DATA = {
    "user": "www-data",
    "group": "www-data",
    "extra_groups": [],
    "cwd": "/",
    "env": {"PATH": "/usr/bin:/bin"},
}


@pytest.fixture
def place():
    """A folder that every user can read, with a copy of the sources in it."""
    need_root()
    need(SYSTEM_PYTHON)
    with tempfile.TemporaryDirectory(prefix="cronward-install-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(ROOT / "src", folder / "clone/src", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "packaging", folder / "clone/packaging")
        for file in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / file, folder / "clone")
        (folder / "state").mkdir()
        shutil.chown(folder / "state", "www-data")
        yield folder


def shell(script, place):
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:{Path(sys.executable).parent}"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=place / "clone", env=environment, capture_output=True, text=True, umask=0o022
    )
    assert result.returncode == 0, result.stdout + result.stderr


def install(page, pattern, place):
    """Run the first line of the page that matches, and return the command that it installs."""
    line = re.search(rf"(?m)^sudo (env .*{pattern}.*)$", (ROOT / page).read_text())[1]
    line = re.sub(r"=(/opt|/usr/local)/", rf"={shlex.quote(str(place))}\1/", line)
    shell(line, place)
    shutil.rmtree(place / "clone")
    return place / "usr/local/bin/cronward"


def as_www_data(*command):
    return subprocess.run(command, capture_output=True, text=True, **AS_WWW_DATA)


def assert_runs_a_job(cronward, place):
    (place / "re.py").write_text("raise SystemExit('a module of the job')")
    run = [cronward, "run", "job", "--state-dir", place / "state", "--config", os.devnull]
    result = as_www_data("env", f"PYTHONPATH={place}", *run, "--", "id", "-un")
    assert (result.returncode, result.stdout, result.stderr) == (0, "www-data\n", "")
    # www-data cannot write compiled files, so without them every run would be slow.
    assert list(place.glob("opt/**/site-packages/cronward/cli/commands/__pycache__/serve.*.pyc"))


def test_pipx_installs_from_a_clone_without_extras(place):
    need("pipx")
    cronward = install("README.md", "pipx install", place)
    assert_runs_a_job(cronward, place)
    assert as_www_data(cronward, "manual").stdout.startswith(".TH CRONWARD")  # It loads every command.
    refusal = as_www_data(cronward, "serve", "--state-dir", place / "state")
    assert refusal.returncode == 2
    assert "extra" in refusal.stderr


def test_uv_installs_with_the_monitor(place):
    cronward = install("docs/install.md", r"tool install.*\[all\]", place)
    assert_runs_a_job(cronward, place)
    address = f"127.0.0.1:{free_port()}"
    serve = [cronward, "serve", "--listen", address, "--state-dir", place / "state", "--config", os.devnull]

    def login_page():
        assert monitor.poll() is None
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/").read()
        except OSError:
            return None

    with subprocess.Popen(serve, **AS_WWW_DATA) as monitor:
        try:
            assert b'type="password"' in wait_for(login_page, 60)
        finally:
            monitor.kill()


def test_the_sdist_has_all_of_the_package_and_nothing_stray(tmp_path):
    build = [sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    package = [path for path in ROOT.glob("src/**/*") if path.is_file() and "__pycache__" not in path.parts]
    assert {"README.md", "LICENSE", "pyproject.toml", *(str(path.relative_to(ROOT)) for path in package)} <= names
    assert [name for name in names if re.search(r"\.(pyc|db)$|^\.(venv|demo|hypothesis|\w+_cache)/", name)] == []
