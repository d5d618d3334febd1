"""Ways to reach a store, and what a person is told when one does not work."""

import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from urllib.parse import quote

import pytest
import trustme

from cronward.locks.lease import Lease
from cronward.locks.stores import mysql as mysql_store
from cronward.locks.stores import postgres as postgres_store
from tests.support.command import ROOT
from tests.support.hosts import each_store
from tests.support.leases import at_once, failure, in_clear, take
from tests.support.proxy import Proxy
from tests.support.servers import PASSWORD, Postgres, Redis
from tests.support.system import free_port, need, wait_for

ODD_PASSWORD = "p@ss/wö?rd#%zz:+ &€"
MANUAL = ROOT / "docs/several-servers.md"


def works(url, key, same_as=None):
    """Take, renew, refuse and release."""
    lease = take(url, key, lease=2)
    deadline = lease.deadline
    lease.keep(lambda: None)
    wait_for(lambda: lease.deadline > deadline)
    assert take(same_as or url, key).held
    assert lease.release(True) is None


def from_manual(start):
    """The code block of the manual that has a line which starts so."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    (block,) = [block for block in blocks if re.search(f"^{re.escape(start)}", block, re.MULTILINE)]
    return block


@pytest.fixture
def name():
    return f"u{uuid.uuid4().hex[:10]}"


@pytest.fixture
def other_ca(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    return tmp_path / "other.pem"


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("redis", "valkey://default:{password}@127.0.0.1:{s.port}"),
        ("redis", "rediss://:{password}@127.0.0.1:{s.tls_port}/0?ssl_ca_certs={s.ca}"),
        ("redis", "rediss://{password}@localhost:{s.tls_port}?ssl_cert_reqs=none"),
        ("redis", "unix://:{password}@{s.socket}?db=0"),
        ("postgres", "postgresql+psycopg://app:{password}@127.0.0.1:{s.port}/app?serverVersion=15&charset=utf8"),
        ("postgres", "postgres://app:{password}@127.0.0.1:{s.port}/app?sslmode=verify-full&sslrootcert={s.ca}"),
        ("postgres", "postgresql://app:{password}@127.0.0.1:{s.port}/app?ssl=true"),
        ("sentinel", "redis:{password}@?host[{s.addresses[0]}]&redis_sentinel=mymaster"),
        ("postgres", "pgsql://app:{password}@/app?host={s.socket}&port={s.port}"),
        ("mariadb", "mysql2://app:{password}@127.0.0.1:{s.port}/app?serverVersion=mariadb-10.11&charset=utf8mb4"),
        ("mariadb", "mariadb://app:{password}@127.0.0.1:{s.port}/app?ssl-mode=VERIFY_IDENTITY&ssl-ca={s.ca}"),
        ("mariadb", "mysql+pymysql://app:{password}@localhost/app?unix_socket={s.socket}"),
    ],
)
def test_each_form_of_url_reaches_the_same_lock(request, kind, form, key):
    server = request.getfixturevalue(kind)
    works(form.format(s=server, password=PASSWORD), key, same_as=server.url)


def test_tls_is_verified(redis, postgres, mariadb, other_ca, key):
    secure_redis = f"rediss://:{PASSWORD}@127.0.0.1:{redis.tls_port}"
    urls = [secure_redis, f"{mariadb.url}?ssl=true"]
    for url, server in ((secure_redis, redis), (postgres.url, postgres), (mariadb.url, mariadb)):
        misnamed = url.replace("127.0.0.1", "localhost")
        assert "/missing.pem in --lock is missing" in failure(f"{url}?sslrootcert={other_ca.parent}/missing.pem", key)
        urls += [f"{url}?sslmode=verify-full&sslrootcert={other_ca}", f"{url}?sslrootcert=system"]
        urls.append(f"{misnamed}?sslmode=verify-full&sslrootcert={server.ca}")
        assert isinstance(take(f"{misnamed}?sslmode=verify-ca&sslrootcert={server.ca}", key + url[:2]), Lease)
    for url in urls:
        assert "could not be connected to over TLS" in failure(url, key), url


def test_the_systems_authorities_are_trusted(redis, postgres, mariadb, key, monkeypatch):
    secure_redis = f"rediss://:{PASSWORD}@127.0.0.1:{redis.tls_port}"
    for url, server in ((secure_redis, redis), (postgres.url, postgres), (mariadb.url, mariadb)):
        monkeypatch.setenv("SSL_CERT_FILE", str(server.ca))
        assert isinstance(take(f"{url}?sslrootcert=system", key), Lease)


def test_a_folder_of_authorities_is_trusted_without_a_bundle(postgres, mariadb, other_ca, key, monkeypatch, tmp_path):
    folder = tmp_path / "certs"
    folder.mkdir()
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path}/missing:{folder}")
    for server in (postgres, mariadb):
        url = f"{server.url}?sslrootcert=system"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert "over TLS" in failure(url, key)
        shutil.copy(server.ca, folder / f"{server.scheme}.pem")
        subprocess.run([need("openssl"), "rehash", folder], check=True)
        assert isinstance(take(url, key), Lease)
        monkeypatch.setenv("SSL_CERT_FILE", str(other_ca))
        assert take(url, key).held


def test_localhost_is_the_socket_where_tcp_does_not_work(mariadb, name, key, monkeypatch, tmp_path):
    mariadb.admin(f"GRANT ALL ON app.* TO {name}@localhost IDENTIFIED BY '{PASSWORD}'")
    over_tcp = mariadb.url.replace("127.0.0.1", "localhost")
    socket_only = over_tcp.replace("app:", f"{name}:")
    monkeypatch.setenv("MYSQL_UNIX_PORT", str(tmp_path / "missing.sock"))
    works(over_tcp, key)
    assert "unix_socket=PATH" in failure(socket_only, key)
    monkeypatch.delenv("MYSQL_UNIX_PORT")
    monkeypatch.setattr(mysql_store, "SOCKETS", (str(tmp_path / "missing.sock"), str(mariadb.socket)))
    works(socket_only, key, same_as=mariadb.url)
    assert "refused the login" in failure(socket_only.replace("localhost", "127.0.0.1"), key)
    another_server = over_tcp.replace(f":{mariadb.port}", f":{free_port()}")
    assert "cannot be reached" in failure(another_server, key)


def test_a_mariadb_account_may_use_ed25519(mariadb, name, key):
    mariadb.admin("INSTALL SONAME 'auth_ed25519'")
    mariadb.admin(f"GRANT ALL ON app.* TO {name} IDENTIFIED VIA ed25519 USING PASSWORD('{ODD_PASSWORD}')")
    works(f"mysql://{name}:{quote(ODD_PASSWORD, safe='')}@127.0.0.1:{mariadb.port}/app", key, same_as=mariadb.url)
    assert "refused the login" in failure(mariadb.url.replace("app:", f"{name}:"), key)


def test_a_client_certificate_is_presented(mariadb, name, key, tmp_path):
    mariadb.authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    mariadb.admin(f"GRANT ALL ON app.* TO {name} IDENTIFIED BY '{PASSWORD}' REQUIRE X509")
    url = f"mysql://{name}:{PASSWORD}@127.0.0.1:{mariadb.port}/app?ssl_ca={mariadb.ca}"
    assert "refused the login" in failure(url, key)
    assert isinstance(take(f"{url}&ssl_cert={tmp_path}/client.pem", key), Lease)


def test_a_password_may_be_written_as_it_is_or_encoded(redis, postgres, mariadb, name, key):
    redis.admin("ACL", "SETUSER", name, "on", f">{ODD_PASSWORD}", "~*", "+@all")
    postgres.admin(f"CREATE ROLE {name} LOGIN PASSWORD '{ODD_PASSWORD}' IN ROLE app")
    mariadb.admin(f"GRANT ALL ON app.* TO {name} IDENTIFIED BY '{ODD_PASSWORD}'")
    for server in (redis, postgres, mariadb):
        take(server.url, key)
        for written in (ODD_PASSWORD, quote(ODD_PASSWORD, safe="")):
            assert take(re.sub("//.*@", f"//{name}:{written}@", server.url), key).held


@each_store
def test_a_refused_login_names_the_remedy_and_not_the_password(server, key):
    message = failure(server.url.replace(PASSWORD, "hunter%zz2"), key)
    assert "refused the login" in message
    assert f"127.0.0.1:{server.port}" in message
    assert "hunter" not in message


def test_a_missing_database_is_named(redis, postgres, mariadb, key):
    assert "DB index is out of range" in failure(redis.url + "99", key)
    for server in (postgres, mariadb):
        assert re.search("refused the login.*nowhere", failure(server.url_of("nowhere"), key))


def test_nothing_listening_or_another_kind_of_server_is_an_error(redis, postgres, mariadb, key):
    def check(case):
        server, port = case
        message = failure(server.url.replace(f":{server.port}", f":{port}"), key)
        assert message.startswith("Could not take the shared lock.")
        assert PASSWORD not in message

    closed = free_port()
    at_once(
        check, [(redis, closed), (postgres, closed), (mariadb, closed), (redis, mariadb.port), (postgres, mariadb.port)]
    )


def test_a_name_server_that_never_answers_cannot_hold_a_run_up(monkeypatch, key):
    over = threading.Event()
    monkeypatch.setattr("cronward.locks.taking.TAKE_WITHIN", 0.5)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait() and [])
    try:
        assert "cannot be reached: no answer within" in failure("redis://localhost", key)
    finally:
        over.set()


def test_a_store_that_is_back_within_moments_fails_no_run(redis, key):
    with Proxy(redis.port) as proxy:
        proxy.refusing = True

        def come_back():
            wait_for(lambda: proxy.connections >= 2)
            proxy.refusing = False

        assert isinstance(at_once(lambda work: work(), [lambda: take(proxy.url(redis.url), key), come_back])[0], Lease)


def test_redis_databases_are_separate_and_entries_never_expire(redis, key):
    take(redis.url, key)
    assert isinstance(take(redis.url.removesuffix("0") + "3", key), Lease)
    assert redis.admin("TTL", f"cronward:lock:{key}", db=3) == -1


def test_the_manuals_redis_user_has_enough_rights_and_a_lesser_one_is_told(redis, key):
    redis.admin(*from_manual("ACL SETUSER").split())
    url = f"redis://cronward:PASSWORD@127.0.0.1:{redis.port}/2"
    works(url, key)
    redis.admin("ACL", "SETUSER", "cronward", "-info")
    assert isinstance(take(url, key), Lease)
    for right in ("-hsetnx", "-eval"):
        redis.admin("ACL", "SETUSER", "cronward", right)
        assert "denied access" in failure(url, key)


@pytest.mark.parametrize("read_only", ["yes", "no"])
def test_a_redis_replica_is_a_failure_even_where_the_primary_would_refuse(key, read_only):
    with Redis("--replica-read-only", read_only) as replica:
        take(replica.url, key)
        replica.admin("REPLICAOF", "127.0.0.1", free_port())
        assert "is read-only" in failure(replica.url, key)


def test_a_full_redis_and_a_cluster_are_failures(key):
    with Redis("--maxmemory", "1") as full:
        assert "maxmemory" in failure(full.url, key)
    with Redis("--cluster-enabled", "yes", "--cluster-port", free_port()) as node:
        assert "Redis Cluster" in failure(node.url, key)


def test_a_postgres_standby_is_a_failure_and_a_list_of_hosts_finds_the_primary(postgres, key):
    with Postgres() as standby:
        take(standby.url, key)
        standby.stop()
        standby.write(standby.folder / "data/standby.signal", "")
        standby.start()
        assert "is read-only" in failure(standby.url, key)
        both = postgres.url.replace("@", f"@127.0.0.1:{standby.port},")
        assert isinstance(take(both, key), Lease)
    assert take(postgres.url, key).held


def test_a_read_only_mysql_is_a_failure_even_for_an_administrator(mariadb, name, key):
    take(mariadb.url, key)
    mariadb.admin(f"GRANT ALL ON *.* TO {name} IDENTIFIED BY '{PASSWORD}'")
    mariadb.admin("SET GLOBAL read_only = 1")
    try:
        for url in (mariadb.url, mariadb.url.replace("app:", f"{name}:")):
            assert "is read-only" in failure(url, key)
    finally:
        mariadb.admin("SET GLOBAL read_only = 0")


@pytest.mark.parametrize("server", ["postgres", "pgbouncer", "mariadb"], indirect=True)
def test_many_hosts_create_the_table_at_once(server):
    for _ in range(2):
        url = in_clear(server.new_database())
        results = at_once(lambda number, url=url: take(url, f"job{number % 4}"), range(12))
        assert sum(isinstance(result, Lease) for result in results) == 4


@pytest.mark.parametrize(
    ("server", "heading", "ddl"),
    [("postgres", "-- PostgreSQL", postgres_store.DDL), ("mariadb", "-- MySQL", mysql_store.DDL)],
    indirect=["server"],
    ids=["postgres", "mariadb"],
)
def test_an_account_that_may_not_create_tables_works_with_the_manuals_statements(server, heading, ddl, name, key):
    url = server.new_database().replace("app:", f"{name}:")
    database = url.rpartition("/")[2]
    if server.scheme == "mysql":
        server.admin(f"GRANT SELECT, INSERT, UPDATE ON {database}.* TO {name} IDENTIFIED BY '{PASSWORD}'")
    else:
        server.admin(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
    assert re.search("has no table cronward_locks.*denied.*several-servers.md", failure(url, key))
    create, grant, _ = from_manual(heading).split(";")
    assert ddl.format(table="cronward_locks") in create
    server.admin(create, database=database)
    if server.scheme == "mysql":
        server.admin(f"REVOKE INSERT, UPDATE ON {database}.* FROM {name}")
    assert "denied access" in failure(url, key)
    server.admin(grant.replace("TO app", f"TO {name}"), database=database)
    works(url, key)


def test_the_schema_in_a_url_holds_the_table(postgres, key):
    postgres.admin('CREATE SCHEMA "Shop ""1%" AUTHORIZATION app', database="app")
    take(postgres.url + "?schema=Shop%20%221%25", key)
    assert postgres.admin('SELECT lock_key FROM "Shop ""1%".cronward_locks', database="app") == [(key,)]


def test_a_database_that_defaults_to_serializable_still_picks_one_winner(postgres, key):
    url = postgres.url + "?options=-c%20default_transaction_isolation%3Dserializable"
    assert sum(isinstance(result, Lease) for result in at_once(lambda _: take(url, key), range(8))) == 1


def test_mysqls_time_zone_does_not_move_its_clock(mariadb, key):
    mariadb.admin("SET GLOBAL time_zone = '+09:00'")
    try:
        assert take(mariadb.url, key, slot=time.time()).fence / 1000 == pytest.approx(time.time(), abs=60)
    finally:
        mariadb.admin("SET GLOBAL time_zone = 'SYSTEM'")


@pytest.mark.parametrize("key", ["", "a\nb", "a\0b", "\udcff", "é" * 128])
def test_a_key_that_a_store_could_mangle_is_refused(redis, key):
    assert "cannot be a --lock-key" in failure(redis.url, key)


def test_no_thread_is_left_for_a_fork_to_inherit_its_locks(postgres, key):
    """In a process of its own, since other tests leave threads in this one."""
    script = """if True:
        import os, sys, time
        from cronward.locks.taking import take_lease
        for _ in range(20):
            lease = take_lease(*sys.argv[1:], lease=60, slot=None, force=False, now=time.time(), holder="a")
            print(len(os.listdir("/proc/self/task")))
            lease.release(succeeded=True)
    """
    assert subprocess.check_output([sys.executable, "-c", script, postgres.url, key], text=True).split() == ["1"] * 20
