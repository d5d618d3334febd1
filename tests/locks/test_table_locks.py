"""A lease whose table is locked, as it is during a plain mysqldump."""

import contextlib
import getpass
import ssl
import time

import psycopg
import pymysql
import pytest

from cronward.host.processes import uptime
from cronward.locks.lease import Lease
from tests.support.hosts import Host
from tests.support.leases import at_once, failure, in_clear, take
from tests.support.proxy import Proxy
from tests.support.servers import PASSWORD
from tests.support.system import need, wait_for

LEASE = 6
READ_LOCK = "LOCK TABLES cronward_locks READ LOCAL"


@contextlib.contextmanager
def locked(mariadb, statement=READ_LOCK):
    place = {"unix_socket": str(mariadb.socket), "database": "app", "ssl_disabled": True}
    with pymysql.connect(user=getpass.getuser(), **place) as link:
        link.cursor().execute(statement)
        yield


def let_queued_renewals_fail(mariadb):
    """One that is still waiting when the table is freed would renew the row, and leave nothing to test."""
    wait_for(lambda: not mariadb.admin("SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting%lock'"))


def kept(url, key):
    lease = take(in_clear(url), key, lease=LEASE)
    lease.keep(lambda: None)
    return lease


def outlast_the_row(lease, also=lambda: True):
    """Wait until the row has expired, and check all the while that the job would not be stopped."""
    expired = uptime() + LEASE + 0.2
    while uptime() < expired:
        assert uptime() < lease.stop_times(kill_after=0).term
        assert also()
        time.sleep(0.05)


@pytest.mark.parametrize("options", ["app", "--lock-all-tables app"])
def test_a_backup_survives_its_own_table_lock(mariadb, tmp_path, key, options):
    mariadb.admin("CREATE TABLE IF NOT EXISTS big AS SELECT seq, repeat('x', 999) FROM seq_1_to_3000", database="app")
    a, b = (Host(tmp_path / name, mariadb.url, key) for name in "ab")
    dump = f"{need('mysqldump')} --no-defaults -S {mariadb.socket} -u {getpass.getuser()} {options}"
    # The dump is stuck on a full pipe, with its locks, until the test lets it go on.
    reader = "head -c 99999 > /dev/null; echo $$ > job.pid; until [ -e go ]; do sleep 0.1; done; tail -1 > end"
    try:
        run = a.start("run", "sync", "--lease", f"{LEASE}s", "--", "sh", "-c", f"{dump} | ({reader})")
        a.pid_in("job.pid")
        expired = uptime() + LEASE
        assert not b.ran("--force")
        other = b("run", "other", "--", "true")
        assert other.returncode == 125
        assert "has a table lock on cronward_locks" in b.last("other")["reason"]
        wait_for(lambda: uptime() > expired)
        assert not b.ran("--force")
        (a.folder / "go").touch()
        assert run.wait() == 0
        assert "Dump completed" in (a.folder / "end").read_text()
        assert mariadb.admin(f"SELECT expires_at FROM app.cronward_locks WHERE lock_key = '{key}/sync'") == [(0,)]
    finally:
        a.clean_up()
        b.clean_up()


def test_a_holder_outlasts_a_write_lock_and_a_dropped_connection_and_then_renews_its_row(mariadb, key):
    with Proxy(mariadb.port) as proxy:
        lease = kept(proxy.url(mariadb.url), key)
        with locked(mariadb, "LOCK TABLES cronward_locks WRITE"):
            outlast_the_row(lease)
            proxy.cut()
            wait_for(lambda since=uptime(): lease.deadline > since + LEASE)  # noqa: B008
            proxy.freeze()  # So that the other host is first at the table.
            let_queued_renewals_fail(mariadb)
        assert take(mariadb.url, key, holder="web2").held
        proxy.thaw()
        wait_for(lambda: lease.trouble is None)
        assert take(mariadb.url, key, holder="web2").held
        assert lease.release(True) is None
    assert isinstance(take(mariadb.url, key), Lease)


def test_nobody_takes_over_before_a_holder_that_lost_its_session_unawares_has_stopped(mariadb, key):
    """Its connection is either reset, which frees the session lock at once, or silent, as that of a frozen host."""
    with Proxy(mariadb.port) as reset, Proxy(mariadb.port) as silent:
        leases = {key + name: kept(proxy.url(mariadb.url), key + name) for name, proxy in (("r", reset), ("s", silent))}
        with locked(mariadb):
            at_once(outlast_the_row, leases.values())
            reset.refusing = silent.refusing = True
            reset.cut()
            silent.strand()
            let_queued_renewals_fail(mariadb)

        def take_over(name):
            wait_for(lambda: isinstance(take(in_clear(mariadb.url), name), Lease))
            return uptime() >= leases[name].deadline

        assert at_once(take_over, leases) == [True, True]
        at_once(lambda lease: lease.release(False), leases.values())


def test_a_holder_does_not_go_on_while_its_server_is_being_switched_over(mariadb, key):
    mariadb.admin(f"GRANT ALL ON *.* TO boss IDENTIFIED BY '{PASSWORD}'")  # It may write in spite of read_only.
    lease = take(mariadb.url.replace("app:", "boss:"), key, lease=LEASE)
    deadline = lease.deadline
    mariadb.admin("SET GLOBAL read_only = 1")
    try:
        with locked(mariadb):
            lease.keep(lambda: None)
            wait_for(lambda: uptime() > deadline)
            assert lease.deadline == deadline
    finally:
        mariadb.admin("SET GLOBAL read_only = 0")
    lease.release(False)


def test_a_holder_with_a_short_lease_names_the_table_lock(mariadb, key):
    lease = kept(mariadb.url, key)
    with locked(mariadb):
        wait_for(lambda: "has a table lock" in (lease.trouble or ""))
        outlast_the_row(lease, lambda: "has a table lock" in lease.trouble)
    lease.release(True)


def test_a_connection_that_verifies_nothing_loads_no_authorities(mariadb, key, monkeypatch):
    """That cost makes a loaded host's renewals pile up until its lease is lost."""
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: pytest.fail("It loaded them."))
    assert take(mariadb.url, key).release(True) is None


def test_a_job_that_ends_under_anothers_table_lock_has_lost_nothing(mariadb, key):
    lease = take(mariadb.url, key)
    with locked(mariadb):
        assert "has a table lock" in lease.release(True)
    assert lease.lost is None


def test_the_expired_row_of_a_released_version_is_taken_without_a_wait(mariadb, key, monkeypatch):
    take(mariadb.url, key)
    mariadb.admin(f"UPDATE app.cronward_locks SET owner = '{'ab' * 16}', expires_at = 1 WHERE lock_key = '{key}'")
    monkeypatch.setattr("cronward.locks.taking.wait_out", lambda *_: pytest.fail("It waited."))
    assert isinstance(take(mariadb.url, key), Lease)


def test_on_postgres_a_dump_is_no_obstacle_and_an_exclusive_lock_is_named(postgres, pgbouncer, key):
    take(postgres.url, key)
    with psycopg.connect(postgres.url) as link:
        link.execute("LOCK cronward_locks IN ACCESS SHARE MODE")  # As pg_dump does.
        assert take(postgres.url, key + "/2").release(True) is None
        link.execute("LOCK cronward_locks")
        for message in at_once(lambda server: failure(server.url, key, slot=1), [postgres, pgbouncer]):
            assert "has a table lock on cronward_locks" in message
            assert "may have granted" not in message
            assert PASSWORD not in message
