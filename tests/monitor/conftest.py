import pytest

from tests.support.monitor import Monitor
from tests.support.servers import Postgres

DATABASES = ("sqlite", "postgresql")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


def _empty_database(request, folder):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else folder / "monitor.db"
    )


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    """The place of an empty database of each kind."""
    return _empty_database(request, tmp_path)


@pytest.fixture(scope="session", params=DATABASES)
def monitor(request, tmp_path_factory):
    """One that many tests share, so each keeps to checks of its own. Its two channels discard what they get."""
    folder = tmp_path_factory.mktemp("shared")
    channels = ["--alert-command", "true", "--alert-command", ":"]
    with Monitor(folder, _empty_database(request, folder), args=channels) as running:
        yield running
        assert "Traceback" not in running.log()
