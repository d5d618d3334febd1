import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.times import DAY, HOUR, parse_duration
from cronward.monitor.dashboard import chart, wording
from cronward.monitor.dashboard.queries import HistoryLine
from cronward.monitor.rules.check import Check


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0.4, "just now"),
        (-59.9, "59s ago"),
        (119, "in 1m"),
        (-HOUR - 150, "1h 2m ago"),
        (22.9 * HOUR, "in 22h"),
        (-26 * HOUR, "1d 2h ago"),
        (40.5 * DAY, "in 40d"),
    ],
)
def test_distance(seconds, text):
    assert wording.distance(seconds) == text


@pytest.mark.parametrize(
    ("period", "text"),
    [
        (None, "No known period"),
        (1.0, "Every second"),
        (1.5, "Every 1.5s"),
        (5400.0, "Every 90 minutes"),
        (9000.0, "Every 2h30m"),
        (7.0 * DAY, "Every 7 days"),
    ],
)
def test_periods_in_english(period, text):
    assert wording.expectation(Check(1, "", "", "", 0, period=period)) == text


@pytest.mark.parametrize(
    ("counts", "text"),
    [
        ({"down": 1200, "up": 1}, "1,200 checks are down"),
        ({"late": 1, "up": 1}, "1 check is late"),
        ({"up": 3}, "All 3 checks are up"),
        ({"up": 3, "new": 1}, "Nothing is down"),
        ({"new": 1, "paused": 1}, "Waiting for the first run"),
        ({"paused": 2}, "Every check is paused"),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(counts, text):
    assert wording.verdict(dict.fromkeys(["down", "late", "new", "up", "paused"], 0) | counts)[1] == text


@given(st.integers(0, 366 * DAY * 1000))
def test_a_duration_in_a_form_reads_back_the_same(milliseconds):
    assert parse_duration(wording.exact_duration(milliseconds / 1000)) == milliseconds / 1000


@given(st.lists(st.none() | st.floats(0, 3650 * DAY), min_size=1, max_size=60))
def test_the_chart_stays_in_its_frame_and_in_proportion(durations):
    drawn = chart.draw([HistoryLine("success", -age, duration=duration) for age, duration in enumerate(durations)])
    assert drawn.bars[-1].event.at == 0
    assert len(drawn.ticks) <= 3
    assert all(0 < bar.centre < 100 and 0 < bar.height <= drawn.base - chart.TOP for bar in drawn.bars)
    heights = [bar.height for bar in sorted(drawn.bars, key=lambda bar: bar.event.duration or 0)]
    assert heights == sorted(heights)
