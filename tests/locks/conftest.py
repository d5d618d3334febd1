import uuid

import pytest

from tests.support.proxy import Proxy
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


@pytest.fixture(params=["redis", "postgres", "pgbouncer", "mariadb"])
def server(request):
    """Each kind of store in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def key():
    return f"shop/{uuid.uuid4().hex[:12]}"
