from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.settings.store_url import parse_store_url


@pytest.mark.parametrize(
    ("text", "shown", "user", "password", "database"),
    [
        ("redis://cache", "Redis at cache:6379", "", "", ""),
        (" REDIS://:pw@cache:6380/2\r\n", "Redis at cache:6380", "", "pw", "2"),
        ("redis://pw@cache/2/", "Redis at cache:6379", "", "pw", "2"),
        ("redis://cache?auth=p@w&dbindex=4", "Redis at cache:6379", "", "p@w", "4"),
        ("valkey://me:pw@[::1]:7000", "Redis at [::1]:7000", "me", "pw", ""),
        ("tcp://redis_1:6379?database=1", "Redis at redis_1:6379", "", "", "1"),
        ("redis:///run/redis@6.sock", "Redis at /run/redis@6.sock", "", "", ""),
        ("redis://pw@/run/redis.sock/3", "Redis at /run/redis.sock", "", "pw", "3"),
        ("unix:/run/redis.sock?db=3", "Redis at /run/redis.sock", "", "", "3"),
        ("redis+socket:///run/redis.sock", "Redis at /run/redis.sock", "", "", ""),
        ("postgresql://app:!Me!@db/app?serverVersion=16&charset=utf8", "PostgreSQL at db:5432", "app", "!Me!", "app"),
        ("postgres://me@server:pw@db:6432/shop?pgbouncer=true", "PostgreSQL at db:6432", "me@server", "pw", "shop"),
        ("postgresql+asyncpg://me@a,b:5433/shop", "PostgreSQL at a:5432, b:5433", "me", "", "shop"),
        ("postgresql://me@/shop?host=a:5432&host=b:5433", "PostgreSQL at a:5432, b:5433", "me", "", "shop"),
        ("redis:?host[cache]&auth[]=me&auth[]=pw&dbindex=3", "Redis at cache:6379", "me", "pw", "3"),
        ("postgresql:///shop", "PostgreSQL at its default socket", "", "", "shop"),
        ("postgresql://%2Frun%2Fpostgresql/shop", "PostgreSQL at /run/postgresql", "", "", "shop"),
        ("jdbc:postgresql://db/shop?user=me@corp&password=pw", "PostgreSQL at db:5432", "me@corp", "pw", "shop"),
        ("mysql2://me:123/4?a=b#@db/shop?reconnect=true", "MySQL at db:3306", "me", "123/4?a=b#", "shop"),
        ("mariadb+pymysql://me:a%40b+c%zz@db:3307/my%20shop", "MySQL at db:3307", "me", "a@b+c%zz", "my shop"),
        ("mysql://me:@localhost/shop?socket=/run/my.sock", "MySQL at /run/my.sock", "me", "", "shop"),
    ],
)
def test_it_reads_the_urls_of_real_env_files(text, shown, user, password, database):
    url = parse_store_url(text)
    assert (str(url), url.user, url.password, url.database) == (shown, user, password, database)


@pytest.mark.parametrize(
    ("text", "login", "database", "sentinels_login"),
    [
        ("redis:?host[a:26379]&host[b:26380]&redis_sentinel=main", ":", "", ":"),
        ("redis:?host%5Ba%5D&host%5Bb:26380%5D=&sentinel=main&auth=p@w&dbindex=2", ":p@w", "2", ":"),
        ("redis:me:pw@?host[a]&host[b:26380]&redis_sentinel=main&auth[]=eye&auth[]=s@p", "me:pw", "", "eye:s@p"),
        ("redis://pw@a:26379/1?host[b:26380]&sentinel_master=main&auth=sp&redis_cluster=0", ":pw", "1", ":sp"),
        ("redis://pw@a:26379,redis://pw@b:26380?sentinel_master=main", ":pw", "", ":"),
        ("tcp://a:26379?timeout=0.1, tcp://b:26380?replication=sentinel&service=main&password=pw", ":pw", "", ":"),
        ("redis://a,b:26380?sentinel_service=main&sentinel_username=eye&sentinel_password=s@p", ":", "", "eye:s@p"),
        ("redis+sentinel://me:pw@a,b:26380/main/3", "me:pw", "3", ":"),
        ("redis-sentinel://:pw@a,b:26380/3?sentinelMasterId=main", ":pw", "3", ":"),
    ],
)
def test_it_reads_each_frameworks_way_to_name_sentinels(text, login, database, sentinels_login):
    url = parse_store_url(text)
    assert str(url) == "Redis Sentinel for main at a:26379, b:26380"
    assert (f"{url.user}:{url.password}", url.database) == (login, database)
    assert f"{url.sentinel.user}:{url.sentinel.password}" == sentinels_login


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("redis://h", ""),
        ("rediss://h", "verify-full"),
        ("valkeys://h", "verify-full"),
        ("redis://h?ssl=true", "verify-full"),
        ("rediss://h?ssl_cert_reqs=required", "verify-full"),
        ("rediss://h?ssl_cert_reqs=CERT_NONE", "require"),
        ("rediss://h?ssl_check_hostname=false", "verify-ca"),
        ("postgres://h/d", ""),
        ("postgres://h/d?sslmode=require", "require"),
        ("postgres://h/d?sslmode=disable", "disable"),
        ("postgres://h/d?ssl=true", "require"),
        ("postgres://h/d?ssl=true&sslmode=verify-full", "verify-full"),
        ("postgres://h/d?ssl=true&sslrootcert=system", "verify-full"),
        ("rediss+sentinel://h/main", "verify-full"),
        ("mysql://h/d?ssl-mode=REQUIRED", "require"),
        ("mysql://h/d?sslMode=VERIFY_CA", "verify-ca"),
        ("mysql://h/d?ssl_ca=/ca.pem", "verify-full"),
        ("mysql://h/d?sslaccept=strict", "verify-full"),
        ('mysql://h/d?ssl={"rejectUnauthorized":true}', "verify-full"),
        ("mysql://h/d?useSSL=false", "disable"),
    ],
)
def test_tls_that_is_asked_for_is_verified_unless_the_url_says_otherwise(text, mode):
    assert parse_store_url(text).tls.mode == mode


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("hunter2", "names no store"),
        ("mongodb://me:hunter2@db/shop", "names no store"),
        ("redis+sentinel://:hunter2@a", "names no service"),
        ("tcp://a?password=hunter2&replication=sentinel", "names no service"),
        ("redis+cluster://:hunter2@a", "names no store"),
        ("redis:hunter2@?host[a]&host[b]&redis_cluster=1", "Redis Cluster"),
        ("redis:hunter2@?host[a]&host[b]", "add .redis_sentinel"),
        ("redis://:hunter2@a,b", "several hosts"),
        ("redis://:hunter2", "no valid host and port"),
        ("redis://:hunter2@cache:99999", "no valid host and port"),
        ("redis://:hunter2@${REDIS_HOST}:6379", "no valid host and port"),
        ("redis://cache/hunter2", "not a number"),
        ("rediss://:hunter2@cache?ssl=false", "asks for TLS in its scheme"),
        ("mysql://me:hunter2@db", "names no database"),
        ("mysql://me:hunter2%ff@db/shop", "as %25"),
        ("mysql://me:hunter2%00@db/shop", "control character"),
        ("postgres://me:hunter2@db/shop?sslmod=require", "will not ignore"),
        ("postgres://me:hunter2@db/shop?sslmode=requir", "unknown TLS mode"),
        ("redis://:hunter2@" + "a" * 9000, "longer than"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_url_gets_its_fault_named_without_being_quoted(text, fault):
    with pytest.raises(CronwardError, match=fault) as caught:
        parse_store_url(text)
    assert "hunter" not in str(caught.value)


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1))
def test_any_encoded_password_survives(password):
    assert parse_store_url(f"mysql://me:{quote(password, safe='')}@db/shop?charset=utf8").password == password


@given(st.text("x1@:/?#&=+[], ", min_size=1))
def test_a_password_written_as_it_is_survives(password):
    url = parse_store_url(f"postgres://me:{password}@db/shop?sslmode=require")
    assert (url.password, str(url), url.tls.mode) == (password, "PostgreSQL at db:5432", "require")


@given(
    st.sampled_from(["redis://", "postgres://", "mysql://", "unix:/", "redis:?host[", "redis+sentinel://"]),
    st.text("a1@:/?#&=%[],.\n²"),
)
def test_any_text_is_read_or_refused(scheme, rest):
    try:
        url = parse_store_url(scheme + rest)
    except CronwardError:
        return
    assert all(0 < address.port < 65536 for address in url.addresses)


def test_a_password_that_a_server_echoes_is_hidden():
    url = parse_store_url("redis://:hunter%402@cache")
    assert url.hide_secrets("unknown command, with args: 'hunter@2'") == "unknown command, with args: '***'"
