import pytest

from cronward.core.health import Pause
from cronward.core.times import NEVER
from cronward.records.marks import read_pause_at, write_pause_at


@pytest.mark.parametrize(("given", "stored"), [(1800000000.0009, 1800000000), (60.0, 60), (1.25, 1.25), (NEVER, NEVER)])
def test_a_time_is_never_rounded_into_the_future(tmp_path, given, stored):
    write_pause_at(f"{tmp_path}/pause", Pause(0, given))
    assert read_pause_at(f"{tmp_path}/pause").until == stored
