import uuid

import pytest

from tests.support.hosts import Host
from tests.support.proxy import Proxy
from tests.support.receivers import pings, webhook  # noqa: F401
from tests.support.servers import MariaDB, PgBouncer, Postgres, Redis


@pytest.fixture(scope="session")
def redis():
    with Redis(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB(tls=True) as server:
        yield server


@pytest.fixture
def server(request):
    """Redis, unless the test is parametrised with the names of others."""
    return request.getfixturevalue(getattr(request, "param", "redis"))


@pytest.fixture
def hosts(tmp_path, server, key):
    hosts = [Host(tmp_path / name, server.url, key) for name in "abc"]
    yield hosts
    for host in hosts:
        host.clean_up()


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def key():
    return f"shop/{uuid.uuid4().hex[:12]}"
