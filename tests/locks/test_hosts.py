"""Several hosts, each the real command with a state directory of its own, around one store."""

import os
import subprocess
import sys
import time

import pytest

from tests.support.clock import set_to, shifted
from tests.support.hosts import ALERT, Host, each_store
from tests.support.leases import at_once
from tests.support.proxy import Proxy
from tests.support.servers import PASSWORD
from tests.support.system import free_port, need

HOST = os.uname().nodename
HOUR = time.time() // 3600 * 3600 - 86400  # In the past, since no host may be far ahead of the store.


def test_a_lock_needs_a_key(cronward, redis):
    result = cronward("run", "sync", "--lock", redis.url, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "--lock-key" in result.stderr


def test_a_key_needs_a_lock(cronward):
    result = cronward("run", "sync", "--lock-key", "shop/{job}", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "needs --lock" in result.stderr


def test_one_line_of_config_serves_each_job_and_other_keys_take_no_turns(hosts, key):
    a, b, _ = hosts
    assert a.ran(at=HOUR)
    assert b("run", "report", "--", "echo", "ran", env=set_to(HOUR)).stdout == "ran\n"
    assert b.ran("--lock-key", f"staging-{key}/{{job}}", at=HOUR)


def test_a_job_can_opt_out_of_the_default_and_run_on_every_host(hosts):
    for host in hosts[:2]:
        host.config.write_text(host.config.read_text() + "[jobs.sync]\nlock = false\n")
        assert host.ran(at=HOUR)


def test_two_jobs_that_share_a_key_by_mistake_are_reported(hosts, key):
    a, b, _ = hosts
    assert a("run", "report", "--lock-key", key, "--", "true", env=set_to(HOUR)).returncode == 0
    assert not b.ran("--lock-key", key, *ALERT, at=HOUR)
    assert "{job}" in b.alerts()


@each_store
def test_a_host_that_fires_late_skips_a_short_job_and_is_told_who_ran_it(hosts):
    a, b, _ = hosts
    assert a.ran(at=HOUR + 1)
    assert not b.ran(at=HOUR)
    assert b.last("sync")["outcome"] == "skipped"
    assert f"Skipped: {HOST} already took the slot of" in b.log()
    assert b.ran(at=HOUR + 60)


def test_the_slot_is_the_schedules_while_within_the_grace(hosts):
    a, b, c = hosts
    hourly = ("--schedule", "0 * * * *", "--cron-tz", "UTC")
    assert a.ran(*hourly, at=HOUR)
    assert b.run(*hourly, "--skip-exit-code", "75", at=HOUR + 200).returncode == 75
    assert b.last("sync")["slot"] == a.last("sync")["slot"]
    assert c.ran(*hourly, at=HOUR + 600)


def test_hosts_that_catch_up_run_a_missed_slot_once(hosts):
    a, b, _ = hosts
    due = ("--schedule", "0 * * * *", "--cron-tz", "UTC", "--only-when-due", "--catch-up", "30m")
    assert not any(host.ran(*due, at=HOUR - 120) for host in (a, b))
    assert a.ran(*due, at=HOUR + 600)
    assert not b.ran(*due, at=HOUR + 1200)


def test_force_overrides_the_slot_but_not_the_lock(hosts):
    a, b, _ = hosts
    run = a.hold("sync", env=set_to(HOUR))
    assert not b.ran("--force")
    assert f"Skipped: {HOST} holds the shared lock" in b.log()
    a.release("sync")
    assert run.wait() == 0
    assert b.ran("--force", at=HOUR)


def test_the_local_lock_still_applies(hosts, server):
    a, _, _ = hosts
    a.hold("sync")
    server.lose_data()
    assert not a.ran("--force")
    assert "previous run still holds the lock" in a.log()


def test_a_host_far_ahead_fails_and_silences_nobody(hosts):
    a, b, _ = hosts
    result = a("run", "sync", *ALERT, "--", "echo", "ran", env=shifted(400))
    a.assert_failed(result.returncode, "ahead of the clock of Redis")
    assert result.stdout == ""
    assert b.ran()


def test_php_sees_a_fence_that_rises_even_after_redis_loses_its_data(hosts, server):
    fences = []
    for host in hosts:
        result = host("run", "sync", "--force", "--", need("php"), "-r", "echo (int) getenv('CRONWARD_FENCE');")
        fences.append(int(result.stdout))
        server.lose_data()
    assert 0 < fences[0] < fences[1] < fences[2]


def test_a_store_in_trouble_is_a_failure_that_alerts_and_shows_no_password(
    tmp_path,
    redis,
    postgres,
    mariadb,
    key,
    webhook,
):
    def fails(case):
        url, reason = case
        host = Host(tmp_path / str(cases.index(case)), url, key)
        result = host.run(*ALERT, *(["--alert", webhook.url] if case == cases[0] else []))
        host.assert_failed(result.returncode, reason)
        assert result.stdout == ""
        kept = b"".join(path.read_bytes() for path in host.state.rglob("*") if path.is_file())
        assert PASSWORD not in result.stderr + host.alerts() + kept.decode(errors="replace")

    with Proxy(postgres.port) as silent:
        silent.freeze()
        cases = [
            (silent.url(postgres.url), "cannot be reached"),
            (redis.url.replace(str(redis.port), str(free_port())), "cannot be reached"),
            (mariadb.url.replace(PASSWORD, PASSWORD + "%zz"), "refused the login"),
            (postgres.url + "?options=-c%20default_transaction_read_only%3Don", "is read-only"),
            (f"redis://:{PASSWORD}", "no valid host and port"),
        ]
        at_once(fails, cases)
    assert "PostgreSQL at 127.0.0.1" in webhook.titles[0]


@pytest.mark.parametrize(
    ("server", "driver", "extra"),
    [("redis", "redis", "redis"), ("postgres", "psycopg", "postgres"), ("mariadb", "pymysql", "mysql")],
    indirect=["server"],
)
def test_only_the_urls_driver_is_imported_and_a_missing_one_names_its_extra(hosts, tmp_path, driver, extra):
    a, _, _ = hosts

    def imported(*options):
        lines = a("run", "sync", *options, "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines} & {
            "redis",
            "psycopg",
            "pymysql",
            "cronward.locks.lease",
        }

    assert imported("--no-lock") == set()
    assert imported() == {driver, "cronward.locks.lease"}
    (tmp_path / f"{driver}.py").write_text("raise ModuleNotFoundError(f'No module named {__name__!r}')")
    command = [sys.executable, "-m", "cronward", "run", "sync", "--force", "--", "echo", "ran"]
    result = subprocess.run(command, env=a.env | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (125, "")
    assert f"cronward[{extra}]" in result.stderr


def test_a_host_that_skips_is_healthy_and_sends_no_heartbeat(hosts, pings):
    a, b, _ = hosts
    options = ("--schedule", "0 * * * *", "--cron-tz", "UTC", *ALERT)
    for slot in (HOUR, HOUR + 3600):
        assert a.ran(*options, at=slot)
        assert not b.ran(*options, "--heartbeat", pings.url, "--heartbeat-file", "beat", at=slot + 1)
    later = set_to(HOUR + 3600 + 1800)
    assert b.status("sync", env=later)["state"] == "ok"
    assert b("watch", env=later).returncode == 0
    assert (b.alerts(), pings.attempts, (b.folder / "beat").exists()) == ("", [], False)


def test_a_failure_stops_reminding_once_another_host_has_succeeded(hosts):
    a, b, _ = hosts
    remind = ("--remind-every", "1s", *ALERT)

    def run(host, *options, script="echo ran"):
        return host("run", "sync", *options, "--schedule", "0 0 1 1 *", "--grace", "400d", "--", "sh", "-c", script)

    assert run(b, *remind, script="exit 3").returncode == 3
    assert run(a, "--force", script="exit 4").returncode == 4
    assert run(b, *remind).stdout == ""
    assert b.status("sync")["state"] == "failing"
    assert run(a, "--force").stdout == "ran\n"
    assert run(b, *remind).stdout == ""
    told = b.alerts()
    assert f"It succeeded on {HOST}" in told
    assert b.status("sync")["state"] == "ok"
    assert b("watch", env=shifted(3 * 86400)).returncode == 0
    assert b.alerts() == told


def test_all_hosts_report_to_one_check_for_the_key(hosts, pings):
    a, b, _ = hosts
    assert a.ran("--monitor", pings.base, at=HOUR)
    assert not b.ran("--monitor", pings.base, at=HOUR)
    assert b("run", "renamed", "--lock-key", f"{a.key}/sync", "--monitor", pings.base, "--", "true").returncode == 0
    assert pings.suffixes == ["start", "0"] * 2
    (check,) = {request.path.rpartition("/")[0] for request in pings.requests}
    assert a.key.partition("/")[2] in check


def test_the_python_api_shares_the_lock_with_the_command(hosts):
    a, b, _ = hosts
    code = "import cronward\nwith cronward.lock('sync'):\n    print('held', flush=True); input()"
    with a.python(code) as holder:
        assert holder.stdout.readline() == "held\n"
        assert not b.ran()
        assert "Busy" in b.python(code).communicate()[1]
        holder.communicate("\n")
    assert holder.returncode == 0
    code = "import cronward, os\ncronward.job('sync')(lambda: print(os.environ['CRONWARD_FENCE']))()"
    assert int(a.python(code).communicate()[0]) > 0
    assert not b.ran(at=time.time() - 60)
