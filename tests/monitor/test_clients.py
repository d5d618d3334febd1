"""Real Healthchecks clients, and cronward's own."""

import fcntl
import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.support.clock import after
from tests.support.system import need, wait_for


@pytest.fixture
def job():
    return f"job-{uuid.uuid4().hex[:8]}"


def check_of(monitor, job):
    [check] = [check for check in monitor.checks() if check["name"] == job]
    return check


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_healthchecks_io(monitor, job, monkeypatch):
    from healthchecks_io import CheckCreate, CheckNotFoundError, CheckUpdate, Client  # It warns on import.

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = Client(monitor.api_key, monitor.ping_key, f"{monitor.url}/api/", f"{monitor.url}/ping/")
    check = client.create_check(CheckCreate(name=job, tags=job, schedule="*/5 * * * *", tz="Europe/Berlin"))
    assert client.start_ping(uuid=check.uuid) == (True, "OK")
    assert client.exit_code_ping(2, slug=job, data="it broke") == (True, "OK")
    assert [(found.name, found.status) for found in client.get_checks(tags=[job])] == [(job, "down")]
    assert [ping.type for ping in client.get_check_pings(check.uuid)] == ["fail", "start"]
    assert client.update_check(check.uuid, CheckUpdate(grace=120)).grace == 120
    assert client.pause_check(check.uuid).status == "paused"
    assert [channel.kind for channel in client.get_integrations()] == ["shell", "shell"]
    assert client.get_badges()[job].svg.endswith(".svg")
    client.delete_check(check.uuid)
    with pytest.raises(CheckNotFoundError):
        client.success_ping(uuid=check.uuid)


def test_borgmatic(monitor, job, tmp_path):
    config = {
        "source_directories": [str(tmp_path)],
        "repositories": [{"path": str(tmp_path / "no-such-repository")}],
        "local_path": need("borg"),
        "healthchecks": {"ping_url": monitor.base + job, "create_slug": True, "send_logs": True},
    }
    (tmp_path / "borgmatic.yaml").write_text(json.dumps(config))
    command = [Path(sys.executable).with_name("borgmatic"), "-c", tmp_path / "borgmatic.yaml", "create"]
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    assert subprocess.run(command, env=environment, capture_output=True).returncode == 1
    check = check_of(monitor, job)
    kinds = [ping["type"] for ping in monitor.pings(check)]
    assert (kinds[0], kinds[-1]) == ("fail", "start")
    assert "no-such-repository" in monitor.raised(check)[0].output


def test_a_run_makes_its_check_and_keeps_it_up_to_date(monitor, cronward, job):
    run = ("run", job, "--monitor", monitor.base)
    cronward(*run, "--", "true")
    check = check_of(monitor, job)
    assert (check["status"], check["period_known"], check["grace"]) == ("up", False, 300)

    timing = ("--schedule", "0 3 * * *", "--cron-tz", "Asia/Tokyo", "--grace", "2m", "--timeout", "20m")
    cronward(*run, *timing, "--", "sh", "-c", "echo step one; echo the disk is full >&2; exit 7")
    check = monitor.check(check)
    said = [check[key] for key in ("status", "schedule", "tz", "grace", "run_limit", "started")]
    assert said == ["down", "0 3 * * *", "Asia/Tokyo", 120, 1200, False]
    [alert] = monitor.raised(check)
    assert (alert.job, alert.host, alert.exit_code) == (job, check["host"], 7)
    assert alert.reason == cronward.last(job)["reason"]
    assert "the disk is full" in alert.output


def test_pausing_a_job_pauses_its_check_and_stopping_it_alerts_nobody(monitor, cronward, job):
    cronward.env["CRONWARD_MONITOR"] = monitor.base
    running = cronward.hold(job, "--schedule", "0 3 * * *")
    cronward("stop", job)
    running.wait()
    check = check_of(monitor, job)
    assert (check["started"], monitor.raised(check)) == (False, [])
    cronward("pause", job, "--for", "2h")
    paused = monitor.check(check)
    assert paused["status"] == "paused"
    assert paused["paused_until"]
    cronward("resume", job)
    assert monitor.check(check)["status"] == "new"


def test_pausing_a_job_on_one_host_leaves_a_shared_check_running(monitor, cronward, job, postgres):
    lock = f'lock = "{postgres.url}"\nlock-key = "{{job}}"\n'
    cronward.config.write_text(f'[defaults]\nmonitor = "{monitor.base}"\n{lock}')
    cronward("run", job, "--", "true")
    cronward("pause", job)
    check = check_of(monitor, job)
    assert (check["status"], check["n_pings"]) == ("up", 3)


def test_hosts_that_share_a_lock_but_not_a_check_report_their_skips(monitor, cronward, job, postgres):
    options = ("--lock", postgres.url, "--lock-key", "{job}", "--schedule", "0 0 1 1 *", "--grace", "366d")
    cronward("run", job, *options, "--", "true")
    for name in (job, f"{job}-{{host}}"):
        cronward("run", job, *options, "--monitor", monitor.base + name, "--", "true")
    [check] = [check for check in monitor.checks() if check["name"].startswith(job)]
    assert (check["name"] != job, [ping["type"] for ping in monitor.pings(check)]) == (True, ["log"])


def test_a_worker_is_up_while_cron_finds_it_running_and_missed_when_that_stops(monitor, cronward, job):
    options = ("--monitor", monitor.base, "--schedule", "* * * * *", "--warn-after", "never")
    cronward.hold(job, *options)
    [check] = wait_for(lambda: [check for check in monitor.checks() if check["name"] == job])
    for ahead, status in ((0, "new"), (700, "up")):
        monitor.age(check, 240)
        cronward("run", job, *options, "--", "true", env=after(ahead))
        assert (monitor.check(check)["status"], monitor.raised(check)) == (status, [])
    monitor.age(check, 1200)
    [alert] = monitor.wait_for_alerts(check, 1)
    assert (alert.kind, "no sign of life" in alert.reason) == ("missed", True)


def test_skips_for_another_programs_lock_alert_only_once_status_does(monitor, cronward, job):
    options = ("--monitor", monitor.base, "--schedule", "* * * * *", "--lock-file", "db.lock")
    with open(cronward.folder / "db.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(2):
            cronward("run", job, *options, "--", "true")
            check = check_of(monitor, job)
            monitor.age(check, 240)
        cronward("run", job, *options, "--", "true", env=after(3700))
    assert monitor.raised(check) == []
    monitor.age(check, 180)
    [alert] = monitor.wait_for_alerts(check, 1)
    assert "was skipped. Every run has been skipped for 1h" in alert.reason
    assert "db.lock is held by" in alert.reason


def test_a_job_that_runs_at_boot_is_not_taken_for_a_daily_one(monitor, cronward, job):
    cronward("run", job, "--monitor", monitor.base, "--schedule", "@reboot", "--", "true")
    assert [check_of(monitor, job)[key] for key in ("status", "period_known", "next_ping")] == ["up", True, None]


def test_jitter_lengthens_the_grace_of_a_job_that_does_not_say_its_schedule(monitor, cronward, job):
    cronward("run", job, "--monitor", monitor.base, "--jitter", "10m", "--force", "--", "true")
    assert check_of(monitor, job)["grace"] == 900
