import pytest

from tests.support.schedulers import Shop


@pytest.fixture
def shop(cronward, webhook):
    return Shop(cronward, webhook)
