"""Several hosts, each the real command with a state directory of its own, around one store."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.clock import set_to, shifted
from tests.support.command import Cronward
from tests.support.leases import at_once, take
from tests.support.proxy import Proxy
from tests.support.receivers import pings, webhook  # noqa: F401
from tests.support.servers import PASSWORD
from tests.support.system import alive, free_port, need, wait_for

HOST = os.uname().nodename
HOUR = time.time() // 3600 * 3600 - 86400  # In the past, since no host may be far ahead of the store.
# It ignores TERM, as does a child in a session of its own.
STUBBORN = "trap '' TERM; setsid sleep 600 & echo $! > child.pid; echo $$ > job.pid; wait"
ALERT = ("--alert-command", "cat >> alerts")
each_store = pytest.mark.parametrize("server", ["redis", "postgres", "mariadb"], indirect=True)


class Host(Cronward):
    def __init__(self, folder, url, key):
        super().__init__(folder)
        self.key = key
        self.use(url)

    def use(self, url):
        self.config.write_text(f'[defaults]\nlock = "{url}"\nlock-key = "{self.key}/{{job}}"\n')

    def run(self, *options, at=None, script="echo ran"):
        return self("run", "sync", *options, "--", "sh", "-c", script, env=set_to(at) if at else None)

    def ran(self, *options, **keywords):
        result = self.run(*options, **keywords)
        assert result.returncode == 0, result.stderr
        return result.stdout == "ran\n"

    def start_stubborn(self, *options):
        run = self.start("run", "sync", *options, "--", "sh", "-c", STUBBORN)
        run.pids = [self.pid_in("job.pid"), self.pid_in("child.pid")]
        return run

    def alerts(self):
        path = self.folder / "alerts"
        return path.read_text() if path.exists() else ""

    def assert_failed(self, code, reason):
        last = self.last("sync")
        assert (code, last["outcome"], last["exit_code"]) == (125, "failed", 125)
        assert reason in last["reason"]
        assert reason in self.alerts()


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "redis"))


@pytest.fixture
def hosts(tmp_path, server, key):
    hosts = [Host(tmp_path / name, server.url, key) for name in "abc"]
    yield hosts
    for host in hosts:
        host.clean_up()


def take_over(server, key):
    """Take the lease the instant that it is free, sooner than any host could."""
    return wait_for(lambda: getattr(lease := take(server.url, f"{key}/sync"), "fence", 0) and lease)


def test_a_lock_needs_a_key(cronward, redis):
    result = cronward("run", "sync", "--lock", redis.url, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "--lock-key" in result.stderr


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


def test_a_job_outlasts_its_lease_a_dropped_connection_and_a_short_outage(hosts, server, proxy):
    a, b, _ = hosts
    a.use(proxy.url(server.url))
    run = a.hold("sync", "--lease", "3s")
    first_lease_ends = time.monotonic() + 3
    for fault in (proxy.cut, proxy.freeze):
        wait_for(lambda seen=proxy.round_trips: proxy.round_trips > seen + 1)
        fault()
    time.sleep(1)  # The outage.
    proxy.thaw()
    wait_for(lambda: time.monotonic() > first_lease_ends)
    assert not b.ran("--force")
    a.release("sync")
    assert run.wait() == 0


@each_store
def test_a_partitioned_holders_job_is_dead_before_another_host_can_start(hosts, server, proxy, key):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    run = a.start_stubborn("--lease", "3s", "--kill-after", "1h", *ALERT)
    proxy.freeze()
    take_over(server, key)
    assert not any(map(alive, run.pids))
    proxy.thaw()  # Its renewals and its release arrive now, too late.
    a.assert_failed(run.wait(), "could not be renewed")
    assert take(server.url, f"{key}/sync").held


def test_a_job_that_is_stopped_for_its_lease_gets_term_first_and_is_not_retried(hosts, server, proxy):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    script = "trap 'echo tidied >> notes; exit 0' TERM; echo $$ > job.pid; sleep 600 & wait"
    run = a.start("run", "sync", "--lease", "3s", "--retries", "2", *ALERT, "--", "sh", "-c", script)
    a.pid_in("job.pid")
    proxy.refusing = True
    proxy.cut()
    a.assert_failed(run.wait(), "cannot be reached")
    assert (a.folder / "notes").read_text() == "tidied\n"


def test_the_lease_cuts_short_the_grace_of_a_job_that_is_already_being_stopped(hosts, server, proxy, key):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    run = a.start_stubborn("--lease", "3s", "--kill-after", "1h")
    run.terminate()
    proxy.freeze()
    take_over(server, key)
    assert not any(map(alive, run.pids))


def test_the_job_of_a_frozen_supervisor_is_dead_before_another_host_can_start(hosts, server, key):
    a, _, _ = hosts
    run = a.start_stubborn("--lease", "3s", *ALERT)
    supervisor = psutil.Process(run.pids[0]).parent()
    supervisor.suspend()
    take_over(server, key)
    assert not any(map(alive, run.pids))
    supervisor.resume()
    a.assert_failed(run.wait(), "shared lock")


def test_a_holder_whose_lease_is_taken_stops_at_once_and_frees_nobody_elses(hosts, server):
    a, b, c = hosts
    run = a.start_stubborn("--lease", "10s", "--kill-after", "1h", *ALERT)
    server.lose_data()
    b.hold("sync")
    a.assert_failed(run.wait(), "stopped at once")
    assert not any(map(alive, run.pids))
    assert not c.ran("--force")


def test_a_short_job_that_lost_its_lease_unawares_is_no_success(hosts, server):
    a, _, _ = hosts
    run = a.hold("sync", "--lease", "1h", *ALERT)
    server.lose_data()
    a.release("sync")
    a.assert_failed(run.wait(), "may not have run alone")


def test_a_job_that_ends_during_an_outage_is_a_success(hosts, server, proxy):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    run = a.hold("sync")
    proxy.refusing = True
    a.release("sync")
    assert run.wait() == 0
    assert "The lock frees itself within 1m." in a.log()


def test_the_command_dies_with_all_of_cronward_and_the_lock_is_free_within_a_lease(hosts, server, key):
    a, b, _ = hosts
    run = a.hold("sync", "--lease", "2s")
    both = (psutil.Process(run.pid), psutil.Process(run.job_pid).parent())
    for number in (signal.SIGSTOP, signal.SIGKILL):  # Neither gets to clean up after the other.
        for process in both:
            process.send_signal(number)
    wait_for(lambda: not alive(run.job_pid))
    expires_at = int(server.admin("HGET", f"cronward:lock:{key}/sync", "expires_at")) / 1000
    assert expires_at <= time.time() + 2.01
    wait_for(lambda: time.time() > expires_at)
    assert b.ran("--force")


@pytest.mark.parametrize("victim", ["guard", "supervisor"])
def test_when_one_of_cronwards_processes_is_killed_the_other_frees_the_lock(hosts, server, key, victim):
    a, _, _ = hosts
    run = a.start_stubborn("--lease", "1h", "--kill-after", "0.2s")
    (run if victim == "guard" else psutil.Process(run.pids[0]).parent()).kill()
    take_over(server, key)
    assert not any(map(alive, run.pids))


def test_a_store_in_trouble_is_a_failure_that_alerts_and_shows_no_password(
    tmp_path,
    redis,
    postgres,
    mariadb,
    key,
    webhook,  # noqa: F811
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
    result = a("run", "sync", "--force", "--", "echo", "ran", env={"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, result.stdout) == (125, "")
    assert f"cronward[{extra}]" in result.stderr


def test_a_host_that_skips_is_healthy_and_sends_no_heartbeat(hosts, pings):  # noqa: F811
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


def test_all_hosts_report_to_one_check_for_the_key(hosts, pings):  # noqa: F811
    a, b, _ = hosts
    assert a.ran("--monitor", pings.base, at=HOUR)
    assert not b.ran("--monitor", pings.base, at=HOUR)
    assert b("run", "renamed", "--lock-key", f"{a.key}/sync", "--monitor", pings.base, "--", "true").returncode == 0
    assert pings.suffixes == ["start", "0"] * 2
    (check,) = {request.path.rpartition("/")[0] for request in pings.requests}
    assert a.key.partition("/")[2] in check


def python(host, code, **options):
    return subprocess.Popen([sys.executable, "-c", code], env=host.env, cwd=host.folder, text=True, **options)


def test_the_python_api_shares_the_lock_with_the_command(hosts):
    a, b, _ = hosts
    code = "import cronward\nwith cronward.lock('sync'):\n    print('held', flush=True); input()"
    with python(a, code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "held\n"
        assert not b.ran()
        assert "Busy" in python(b, code, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE).communicate()[1]
        holder.communicate("\n")
    assert holder.returncode == 0
    code = "import cronward, os\ncronward.job('sync')(lambda: print(os.environ['CRONWARD_FENCE']))()"
    assert int(python(a, code, stdout=subprocess.PIPE).communicate()[0]) > 0
    assert not b.ran(at=time.time() - 60)


def test_a_python_block_that_loses_its_lease_is_ended(hosts, server):
    code = "import cronward\nwith cronward.lock('sync', lease=2):\n    print('held', flush=True); input()"
    with python(hosts[0], code, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "held\n"
        server.lose_data()
        assert holder.wait(30) in (-signal.SIGTERM, -signal.SIGKILL)
        assert "no longer this run's" in holder.stderr.read()
