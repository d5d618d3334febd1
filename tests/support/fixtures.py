"""Fixtures for the tests of any folder. Each server starts when it is first asked for, and is then shared."""

import subprocess

import pytest

from tests.support.receivers import Authority, PagerDuty, Slack, hosted, pings, webhook  # noqa: F401
from tests.support.servers import MariaDB, PgBouncer, Postgres, Redis, SentinelGroup


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def slack(tmp_path):
    with hosted(Slack, tmp_path) as receiver:
        yield receiver


@pytest.fixture
def pagerduty(tmp_path):
    with hosted(PagerDuty, tmp_path) as receiver:
        yield receiver


@pytest.fixture
def use_env(monkeypatch):
    """Give this process a receiver's proxy and certificate settings, in place of the machine's."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def use(env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def run(cronward, webhook):  # noqa: F811
    """Runs a shell script as a job that alerts to the webhook. Its stdout and stderr go to one place, as under cron."""
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\n')

    def run_script(script, *options, job="sync", **popen):
        return cronward("run", job, *options, "--", "sh", "-c", script, **{"stderr": subprocess.STDOUT} | popen)

    return run_script


@pytest.fixture(scope="session")
def redis():
    with Redis(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def sentinel():
    """It never fails over. A test that wants that starts a group of its own."""
    with SentinelGroup(sentinels=1, down_after=3600) as group:
        yield group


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
