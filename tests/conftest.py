import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Cronward
from tests.support.wheel import install_wheel

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# A shell starts a background job with these ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def cronward(tmp_path):
    """The installed command, with a state directory and config file of its own."""
    command = Cronward(tmp_path)
    yield command
    command.clean_up()


@pytest.fixture(scope="session")
def installed_wheel():
    """The path of `cronward` installed from the built wheel, outside the checkout, where every user can run it."""
    yield from install_wheel()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure under CI=true: {report.longrepr}"
    return report
