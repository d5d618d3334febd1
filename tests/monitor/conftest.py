import pytest

from tests.support.monitor import Monitor
from tests.support.servers import USER

DATABASES = ("sqlite", "postgresql")


@pytest.fixture(scope="session")
def reused_database(postgres):
    return postgres.new_database()


@pytest.fixture
def postgres_database(postgres, reused_database):
    """The URL of an empty one. Emptying one is much quicker than making and deleting another."""
    postgres.admin(
        f"DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION {USER}", reused_database.rpartition("/")[2]
    )
    return reused_database


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    """The place of an empty database of each kind."""
    return request.getfixturevalue("postgres_database") if request.param == "postgresql" else tmp_path / "monitor.db"


@pytest.fixture(scope="session", params=DATABASES)
def monitor(request, tmp_path_factory):
    """One that many tests share, so each keeps to checks of its own. Its two channels discard what they get."""
    folder = tmp_path_factory.mktemp("shared")
    channels = ["--alert-command", "true", "--alert-command", ":"]
    database = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with Monitor(folder, database, args=channels) as running:
        yield running
        assert "Traceback" not in running.log()
