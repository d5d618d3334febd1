"""What `scripts/package` builds, from installation to removal, in a Debian 11 root that has no Python."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import ROOT
from tests.support.debian import DebianRoot, relocatable_python
from tests.support.receivers import Authority, Receiver
from tests.support.system import need, need_root, wait_for

pytestmark = [pytest.mark.xdist_group("packages"), pytest.mark.timeout(900)]

PYTHON = "/opt/cronward/current/python/bin/python3 -I"
CRONTAB = "PYTHONHOME=/nowhere\nPYTHONPATH=/srv/modules\n* * * * * /usr/bin/php /srv/sync.php\n"
SYNC = """<?php
touch('/tmp/started');
while (file_exists('/tmp/hold')) { usleep(20000); clearstatcache(); }
if (file_exists('/tmp/fail')) { die('Could not connect to the database'); }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need_root()
    need("strip")
    folder = tmp_path_factory.mktemp("dist")
    command = [ROOT / "scripts/package", relocatable_python(), "--output", folder, "--fast"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(r"(?m)^ *\d+ MB ", result.stdout)) == 4
    yield folder
    for package in folder.iterdir():
        package.unlink()


@pytest.fixture
def root(built, tmp_path):
    root = DebianRoot(tmp_path / "root")
    (root / "dist").mkdir()
    for package in built.iterdir():
        os.link(package, root / "dist" / package.name)
    (root / "srv/sync.php").write_text(SYNC)
    (root / "srv/modules").mkdir()
    (root / "srv/modules/re.py").write_text("raise SystemExit('a module of the job')")
    (root / "srv/crontab").write_text(CRONTAB)
    root("! command -v python3 python; useradd -m shop; crontab -u shop /srv/crontab")
    yield root
    root.delete()


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def channel(authority):
    with Receiver(authority.context()) as receiver:
        yield receiver


def set_up(root, channel, authority):
    """With a channel whose certificate the machine trusts only after the first try."""
    setup = f"/usr/local/bin/cronward setup --alert jsons://127.0.0.1:{channel.port}/ --write"
    assert "not trusted" in root(setup, code=1)
    with (root / "etc/ssl/certs/ca-certificates.crt").open("a") as bundle:
        bundle.write(Path(authority.env["SSL_CERT_FILE"]).read_text())
    root(setup)
    channel.requests.clear()
    assert "/usr/local/bin/cronward run" in root("crontab -u shop -l")


def fire(root, user):
    """Start shop's crontab line, with the crontab's variables."""
    line = re.search(r"(?m)^\* \* \* \* \* (.*)", root("crontab -u shop -l"))[1]
    return root.start(f"export {' '.join(CRONTAB.split()[:2])}; {line}", user)


def hold_a_failing_run(root, user):
    root("rm -f /tmp/started; touch /tmp/hold /tmp/fail")
    run = fire(root, user)
    wait_for((root / "tmp/started").exists, 60)
    return run


def release(root, run):
    (root / "tmp/hold").unlink()
    return run.communicate(timeout=120)[0]


def told(channel):
    return [request.json["title"] + request.json["message"] for request in channel.requests]


def make_newer(payload):
    """Turn an unpacked package into a later version: it has a new history format, and a module has moved."""
    (package,) = payload.glob("python/lib/*/site-packages/cronward")
    edits = {
        "__init__.py": "__version__ = '99.0'",
        "records/schema.py": "MIGRATIONS += ('ALTER TABLE runs ADD COLUMN later TEXT',)\nFORMAT += 1",
        "notify/sender.py": "",
    }
    for name, addition in edits.items():
        path = package / name
        path.write_text(f"{path.read_text()}\n{addition}\n")
        next(path.parent.glob(f"__pycache__/{path.stem}.*")).unlink()
    (package / "notify/sender.py").rename(package / "notify/moved.py")
    channels = package / "notify/channels.py"
    channels.write_text(channels.read_text().replace("cronward.notify.sender", "cronward.notify.moved"))
    next(package.glob("notify/__pycache__/channels.*")).unlink()
    compile_all = ["-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash"]
    changed = [package / "notify", package / "__init__.py", package / "records/schema.py"]
    subprocess.run([payload / "python/bin/python3", "-I", *compile_all, *changed], check=True)


def assert_an_upgrade_loses_nothing(root, channel, upgrade):
    """Two upgrades during one run, since the version before the current one is kept in any case."""
    run = hold_a_failing_run(root, "root")
    for _ in range(2):
        root(upgrade)
    assert root("/usr/local/bin/cronward --version") == "cronward 99.0\n"
    root("/usr/local/bin/cronward run other -- true")  # This migrates the history.
    output = release(root, run)
    assert "newer" not in output
    assert ["Could not connect" in text for text in told(channel)] == [True], output
    (last,) = json.loads(root("/usr/local/bin/cronward history sync --json"))
    assert (last["outcome"], "Could not connect" in last["reason"]) == ("failed", True)
    root(upgrade)
    assert len(list((root / "opt/cronward/versions").iterdir())) == 2


def assert_a_users_failure_alerts(root, channel):
    (root / "tmp/fail").touch()
    output = fire(root, "shop").communicate(timeout=120)[0]
    root("/usr/local/bin/cronward watch --all-users || true")
    assert ["Could not connect" in text for text in told(channel) if "sync" in text] == [True], output
    channel.requests.clear()


def assert_removal_refuses_then_unwraps(root, remove):
    wrapped = root("crontab -u shop -l")
    (root / "etc/cron.d/own").write_text("@daily root cd / && /usr/local/bin/cronward run own -- true\n")
    assert "/etc/cron.d/own, line 1" in root(f"! {remove}")
    assert root("crontab -u shop -l") == wrapped
    root("/usr/local/bin/cronward run still -- true")
    (root / "etc/cron.d/own").unlink()
    root(remove)
    assert root("crontab -u shop -l") == CRONTAB
    root("! grep -r cronward /etc/cron.d /var/spool/cron")
    assert not (root / "opt/cronward").exists()
    assert root("find /usr -name '*cronward*'") == ""


def test_the_deb(root, channel, authority):
    root("dpkg --install /dist/*.deb")
    assert ".TH CRONWARD" in root("zcat /usr/share/man/man1/cronward.1.gz")
    assert "cronward" in root("bash -c '. /usr/share/bash-completion/completions/cronward; complete -p'")
    assert "ExecStart=/usr/bin/cronward watch" in root("cat /usr/lib/systemd/system/cronward-watch.service")
    set_up(root, channel, authority)
    assert "python-home" not in root("cronward check --user shop || true")
    assert_a_users_failure_alerts(root, channel)

    root(
        "dpkg-deb --raw-extract /dist/*.deb /tmp/newer; sed -i 's/^Version:.*/Version: 99.0/' /tmp/newer/DEBIAN/control"
    )
    make_newer(root / "tmp/newer/opt/cronward/package")
    root("dpkg-deb -Znone --build /tmp/newer /tmp/newer.deb")
    assert_an_upgrade_loses_nothing(root, channel, "dpkg --install /tmp/newer.deb")
    assert_removal_refuses_then_unwraps(root, "dpkg --purge cronward")


def test_the_archive(root, channel, authority):
    root("cd /tmp; tar -xzf /dist/*.tar.gz; mv cronward-* unpacked", "shop")
    assert root("/tmp/unpacked/bin/cronward run here -- id -un", "shop") == "shop\n"
    root("umask 077; /tmp/unpacked/install")
    assert ".TH CRONWARD" in root("cat /usr/local/share/man/man1/cronward.1", "shop")
    set_up(root, channel, authority)
    assert_a_users_failure_alerts(root, channel)

    # Every extra loads, and TLS outside Apprise trusts the machine too. No variable is set for that.
    extras = "alembic.command, argon2, cryptography.x509, httptools, psycopg, pymysql, redis, uvloop, yaml"
    fetch = f"urllib.request.urlopen('{channel.address}')"
    facts = "ssl.get_default_verify_paths().cafile, zoneinfo.TZPATH[0]"
    script = f"import {extras}, cronward.monitor.server, ssl, urllib.request, zoneinfo; {fetch}; print({facts})"
    assert root(f'{PYTHON} -c "{script}"', "shop") == "/etc/ssl/certs/ca-certificates.crt /usr/share/zoneinfo\n"
    channel.requests.clear()
    own_paths = root(f'{PYTHON} -c "import ssl; print(ssl.get_default_verify_paths())"')
    assert str(relocatable_python().resolve().parent.parent) not in own_paths
    bare, wrapped = (root(f"PYTHONHOME=/x {run} env") for run in ("", "/usr/local/bin/cronward run env --"))
    assert {line for line in wrapped.splitlines() if not line.startswith("CRONWARD_")} == set(bare.splitlines())
    assert root("find /opt/cronward/current/ -name '*.pyc' -newer /opt/cronward/current/bin/cronward") == ""

    make_newer(root / "tmp/unpacked")
    assert_an_upgrade_loses_nothing(root, channel, "/tmp/unpacked/install")
    assert_removal_refuses_then_unwraps(root, "/opt/cronward/current/uninstall")


def test_the_rpm(root):
    """With this machine's rpm, which runs the package's scripts inside the root."""

    def rpm(*arguments):
        enter = ["unshare", "--mount", "sh", "-c", 'mount -t proc proc "$0/proc" && exec "$@"', root.folder]
        command = [*enter, need("rpm"), "--root", root.folder, "--nodeps", *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    rpm("--install", *(root / "dist").glob("*.rpm"))
    root("cronward adopt --user shop --write")
    assert fire(root, "shop").wait(120) == 0
    run = hold_a_failing_run(root, "shop")
    rpm("--erase", "cronward")
    assert root("crontab -u shop -l") == CRONTAB
    assert "Run failed" in release(root, run)  # A run outlives even a removal.
    assert not os.path.lexists(root / "usr/local/bin/cronward")


def test_the_steps_of_the_dockerfile(root):
    """Docker needs a daemon, so its instructions are carried out in the root instead."""
    lines = (ROOT / "packaging/Dockerfile").read_text().splitlines()
    steps = [line.split(" ", 1) for line in lines if not line.startswith("#")]
    root("dpkg --purge cron")
    for script in (text for word, text in steps if word == "RUN"):
        root(re.sub(r"^--mount=\S+,target=/dist ", "", script))
    last = dict(steps)
    (root / last["COPY"].split()[1]).write_text("@reboot /usr/bin/php /srv/sync.php\n")
    (root / "tmp/fail").touch()
    command, health = (shlex.join(json.loads(last[word].removeprefix("CMD"))) for word in ("CMD", "HEALTHCHECK"))
    scheduler = root.start(f"exec {command}", last["USER"])
    wait_for(lambda: "failed" in root("cronward history sync || true", last["USER"]), 60)
    root(health, last["USER"])
    scheduler.terminate()
    assert "Could not connect" in scheduler.communicate(timeout=60)[0]
    assert scheduler.returncode == 0
    assert (root / last["VOLUME"] / "history.db").exists()
    root("rm -r /var/spool/cron; dpkg --remove cronward")


def test_the_interpreter_has_each_system_call_that_the_source_uses(built):
    """A portable Python is built against an old glibc, and leaves out functions such as os.memfd_create."""
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    modules = {"errno", "fcntl", "os", "select", "signal", "socket", "time"}
    names = {ast.unparse(node) for node in nodes if isinstance(node.value, ast.Name) and node.value.id in modules}
    here = [name for name in names if hasattr(__import__(name.split(".")[0]), name.split(".")[1])]
    assert "os.fork" in here
    script = f"import {', '.join(modules)}; {'; '.join(here)}"
    assert subprocess.run([relocatable_python(), "-I", "-c", script], capture_output=True, text=True).stderr == ""


def test_an_interpreter_that_cannot_be_moved_is_refused(built, tmp_path):
    for python, cause in ((sys.executable, "virtual environment"), ("/bin/false", "not Python")):
        result = subprocess.run(
            [ROOT / "scripts/package", python, "--output", tmp_path], capture_output=True, text=True
        )
        assert (result.returncode > 0, cause in result.stderr) == (True, True), result.stderr
    assert list(tmp_path.iterdir()) == []
