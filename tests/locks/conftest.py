import uuid

import pytest

from tests.support.hosts import Host
from tests.support.proxy import Proxy, SentinelProxy
from tests.support.servers import SentinelGroup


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
    with SentinelProxy(server) if isinstance(server, SentinelGroup) else Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def key():
    return f"shop/{uuid.uuid4().hex[:12]}"
