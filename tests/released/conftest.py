import pytest

pytest.register_assert_rewrite("tests.released.stored")

from tests.released.stored import FIXTURES, Release  # noqa: E402


@pytest.fixture(scope="session", params=sorted(folder.name for folder in FIXTURES.iterdir()))
def release(request):
    return Release(request.param)
