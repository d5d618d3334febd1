"""The built wheel, the real daemon, real PHP, and users who are not root."""

import json
import re

import pytest

from tests.support.realcron import RealCron
from tests.support.system import need

pytestmark = pytest.mark.xdist_group("wheel")

SYNC = """<?php
$mode = trim(file_get_contents('/run/out/mode'));
if ($mode === 'throw') throw new RuntimeException('Upstream orders API returned a 500.');
if ($mode === 'slow') { touch('/run/out/started'); while (!file_exists('/run/out/go')) usleep(20000); exit(3); }
"""


@pytest.fixture
def cron(tmp_path):
    with RealCron(tmp_path, patient=False) as machine:
        yield machine


def test_php_job_as_www_data(cron, installed_wheel):
    cron.write("/var/www/app/sync.php", SYNC)
    line = f"{installed_wheel} run sync-orders --heartbeat-file /run/out/beat -- {need('php')} /var/www/app/sync.php"
    cron.set_crontab(f"* * * * * {line}; echo $? >> /run/out/codes\n", user="www-data")
    cron.start_daemon()
    codes = cron.out / "codes"

    def fire(mode, ended):
        (cron.out / "mode").write_text(mode)
        cron.advance()
        cron.wait_for(lambda: codes.exists() and len(codes.read_text().split()) == ended)

    fire("quick", ended=1)
    fire("slow", ended=1)
    cron.wait_for((cron.out / "started").exists)
    fire("quick", ended=2)
    (cron.out / "go").touch()
    cron.wait_for(lambda: len(codes.read_text().split()) == 3)
    fire("throw", ended=4)

    assert codes.read_text().split() == ["0", "0", "3", "255"]
    runs = json.loads(cron.run(installed_wheel, "history", "sync-orders", "--json", user="www-data").stdout)
    assert [(run["outcome"], run["exit_code"]) for run in reversed(runs)] == [
        ("success", 0),
        ("failed", 3),
        ("skipped", 0),
        ("failed", 255),
    ]
    log = cron.path("/var/tmp/cronward-33/cronward.log").read_text()
    for expected in (
        "[INFO] [sync-orders] Run started.",
        "[INFO] [sync-orders] Run completed successfully.",
        "[WARNING] [sync-orders] Skipped: previous run still holds the lock.",
        "[ERROR] [sync-orders] Run failed: Upstream orders API returned a 500.",
    ):
        assert re.search(rf"^\[\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d\] {re.escape(expected)}", log, re.MULTILINE)
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d sync-orders OK\n", (cron.out / "beat").read_text())
    assert (
        cron.shell("stat -c '%U %a' /var/tmp/cronward-33 /var/tmp/cronward-33/history.db")
        == "www-data 700\nwww-data 600\n"
    )


def test_root_is_sent_to_the_jobs_own_user(cron, installed_wheel):
    cron.run(installed_wheel, "run", "theirs", "--", "false", user="www-data")
    for command in ("status", "history", "logs", "stop", "pause", "resume", "forget"):
        result = cron.run(installed_wheel, command, "theirs")
        assert (result.returncode, "sudo -u www-data" in result.stderr) == (2, True), command
    assert "For those of www-data: cronward status --all-users" in cron.run(installed_wheel, "status").stderr
    typed = cron.run(need("script"), "-qec", f"{installed_wheel} run theirs -- touch /run/out/ran", "/dev/null")
    assert (typed.returncode, "sudo -u www-data" in typed.stdout) == (125, True)
    assert not (cron.out / "ran").exists()

    assert cron.run(installed_wheel, "run", "theirs", "--", "true").returncode == 0
    everyone = cron.run(installed_wheel, "status", "--all-users", "--json")
    assert everyone.returncode == 1
    assert [(job["user"], job["state"]) for job in json.loads(everyone.stdout)] == [
        ("root", "ok"),
        ("www-data", "failing"),
    ]
    assert cron.shell("find /var/tmp/cronward-33 ! -user www-data") == ""


def test_root_holds_every_users_jobs_and_waits_for_them(cron, installed_wheel):
    def runs(user):
        return cron.run(installed_wheel, "run", "new", "--", "echo", "ran", user=user).stdout == "ran\n"

    script = "touch /run/out/started; until [ -e /run/out/go ]; do sleep 0.05; done"
    cron.spawn(installed_wheel, "run", "slow", "--", "sh", "-c", script, user="www-data")
    cron.wait_for((cron.out / "started").exists)
    impatient = cron.run(installed_wheel, "pause", "--all", "--timeout", "0.1s")
    assert (impatient.returncode, "slow (www-data)" in impatient.stderr) == (1, True)
    assert (runs("root"), runs("nobody")) == (False, False)
    refused = cron.run(installed_wheel, "resume", "--all", user="www-data")
    assert (refused.returncode, "sudo cronward resume --all" in refused.stderr) == (1, True)
    (cron.out / "go").touch()
    assert cron.run(installed_wheel, "pause", "--all", "--wait").returncode == 0
    assert cron.run(installed_wheel, "resume", "--all").returncode == 0
    assert runs("nobody")


def test_files_that_root_made_by_hand_do_not_cause_a_silent_skip(cron, installed_wheel):
    run = [
        installed_wheel,
        "run",
        "j",
        "--lock-file",
        "/run/out/lock",
        "--log-file",
        "/run/out/log",
        "--",
        "echo",
        "ran",
    ]
    cron.run(*run)
    theirs = cron.run(*run, user="www-data")
    assert (theirs.returncode, theirs.stdout) == (0, "ran\n")
    assert "/run/out/log belongs to root" in theirs.stderr
    (cron.out / "lock").chmod(0o600)
    theirs = cron.run(*run, user="www-data")
    assert (theirs.returncode, theirs.stdout) == (125, "")
    assert "/run/out/lock belongs to root" in theirs.stderr


@pytest.mark.parametrize("plant", ["mkdir -m 777", "ln -s /run/out", "install -d -o www-data -m 755"])
def test_planted_state_directory_is_refused(cron, installed_wheel, plant):
    cron.shell(f"{plant} /var/tmp/cronward-33")
    result = cron.run(installed_wheel, "run", "j", "--", "echo", "ran", user="www-data")
    assert (result.returncode, result.stdout) == (125, "")
    assert "Refusing the state directory" in result.stderr
    assert cron.shell("ls -A /var/tmp/cronward-33/") == ""


def test_state_and_config_ignore_home_and_xdg(cron, installed_wheel):
    cron.shell("useradd -m -u 4242 owner")
    cron.write("/etc/cronward/config.toml", '[defaults]\nenv = ["A=etc", "B=etc"]\n[jobs.j]\nshell = "echo $A $B"\n')
    cron.write("/home/owner/.config/cronward/config.toml", '[defaults]\nenv = "B=own"\n')
    elsewhere = {"HOME": "/run/out", "XDG_STATE_HOME": "/run/out", "XDG_CONFIG_HOME": "/run/out"}
    as_owner = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", installed_wheel]
    assert cron.run(*as_owner, "run", "j", env=elsewhere).stdout == "etc own\n"
    assert cron.path("/home/owner/.local/state/cronward/history.db").exists()


@pytest.mark.parametrize("closed", ["/etc/cronward/config.toml", "/etc/cronward"])
def test_unreadable_config_is_a_failure_not_an_absence(cron, installed_wheel, closed):
    cron.write("/etc/cronward/config.toml", "[defaults]\n")
    cron.shell(f"chmod 700 {closed}")
    result = cron.run(installed_wheel, "run", "j", "--", "echo", "ran", user="www-data")
    assert (result.returncode, result.stdout) == (125, "")
    assert f"{closed} belongs to root" in result.stderr


def test_config_that_held_the_state_directory_still_alerts_when_it_breaks(cron, installed_wheel):
    config = "[defaults]\nstate-dir = '/run/out/state'\nalert-command = 'echo $CRONWARD_KIND >> /run/out/alerts'\n"
    cron.write("/etc/cronward/config.toml", config)
    assert cron.run(installed_wheel, "run", "j", "--", "true", user="www-data").returncode == 0
    cron.shell("chmod 600 /etc/cronward/config.toml")
    assert cron.run(installed_wheel, "run", "j", "--", "true", user="www-data").returncode == 125
    assert (cron.out / "alerts").read_text() == "failed\n"


def test_watch_for_all_users_alerts_as_each_user(cron, installed_wheel):
    options = ["--schedule", "* * * * *", "--alert-command", "id -un >> /run/out/alerts"]
    cron.run(installed_wheel, "run", "theirs", *options, "--", "true", user="www-data")
    age = "UPDATE runs SET started_at = started_at - 999; UPDATE jobs SET expected_since = 0"
    script = f"import sqlite3; sqlite3.connect('/var/tmp/cronward-33/history.db').executescript({age!r})"
    cron.run("/usr/bin/python3", "-c", script, user="www-data", check=True)
    result = cron.run(installed_wheel, "watch", "--all-users")
    assert (result.returncode, result.stdout.split(": ")[:2]) == (1, ["www-data/theirs", "missed"])
    assert (cron.out / "alerts").read_text() == "www-data\n"
