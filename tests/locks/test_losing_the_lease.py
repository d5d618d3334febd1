"""What a holder does when its store, its network or its own processes fail."""

import signal
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from cronward.host.processes import uptime
from tests.support.clock import after
from tests.support.hosts import ALERT, each_store
from tests.support.leases import take
from tests.support.system import alive, wait_for


def take_over(server, key):
    """Take the lease the instant that it is free, sooner than any host could."""
    return wait_for(lambda: getattr(lease := take(server.url, f"{key}/sync"), "fence", 0) and lease)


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


def test_a_python_block_that_loses_its_lease_is_ended(hosts, server):
    code = "import cronward\nwith cronward.lock('sync', lease=2):\n    print('held', flush=True); input()"
    with hosts[0].python(code) as holder:
        assert holder.stdout.readline() == "held\n"
        server.lose_data()
        assert holder.wait(30) in (-signal.SIGTERM, -signal.SIGKILL)
        assert "no longer this run's" in holder.stderr.read()


@pytest.mark.parametrize("server", ["mariadb"], indirect=True)
def test_a_renewal_that_comes_after_the_kill_does_not_hide_its_cause(server, key):
    lease = take(server.url, key, lease=2)
    deadline = lease.deadline
    lease.give_up()
    lease.keep(lambda: None)
    wait_for(lambda: lease.deadline > deadline)
    assert lease.stop_times(kill_after=0).term < uptime()
    lease.release(False)


def test_a_run_that_waits_for_the_history_does_not_lose_its_lease(hosts, server, proxy):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    assert a.ran()
    proxy.freeze()
    run = a.start("run", "sync", "--force", "--lease", "3s", "--", "true")
    wait_for(lambda: psutil.Process(run.pid).net_connections())
    with closing(sqlite3.connect(a.state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        proxy.thaw()
        assert run.wait() == 0


def test_skips_behind_two_runs_that_wait_for_the_store_are_no_hang(hosts, server, proxy):
    a, _, _ = hosts
    a.use(proxy.url(server.url))
    assert a.ran()
    for hours in (0, 2):
        proxy.freeze()
        waiting = a.start("run", "sync", "--", "true", env=after(3600 * hours))
        wait_for(lambda: psutil.Process(waiting.pid).net_connections())  # noqa: B023
        a("run", "sync", *ALERT, "--", "true", env=after(3600 * hours))
        assert "is held by" in a.last("sync")["reason"]
        waiting.kill()
        proxy.thaw()
    assert a.alerts() == ""
