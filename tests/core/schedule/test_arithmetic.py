import json
import math
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import Schedule, parse_schedule
from cronward.core.schedule.clock_changes import clock_changes
from cronward.core.times import DAY, HOUR, iso
from cronward.host.zones import load_zone
from tests.core.schedule import model
from tests.core.schedule.model import predicted
from tests.support.clock import epoch

NIGHTS = json.loads(Path(__file__).with_name("dst-observed.json").read_text())["nights"]
BERLIN = load_zone("Europe/Berlin")


@pytest.mark.parametrize("night", NIGHTS, ids=lambda night: f"{night['zone']} {night['direction']}")
def test_it_matches_every_observed_firing(night):
    window = epoch(night["window_start_utc"]), epoch(night["window_end_utc"])
    observed = {expression: list(map(epoch, times)) for expression, times in night["firings"].items()}
    assert {expression: predicted(expression, night["zone"], *window) for expression in observed} == observed


@pytest.mark.parametrize(("zone", "at"), model.CHANGES)
def test_clock_changes_are_found_to_the_second(zone, at):
    at = epoch(at)
    assert [change.at for change in clock_changes(load_zone(zone), at - 20 * DAY, at + 20 * DAY)] == [at]
    assert len(clock_changes(load_zone(zone), at, at)) == 1
    assert not clock_changes(load_zone(zone), at + 1, at + DAY)


@settings(max_examples=400)
@given(model.nightly, model.changes, st.lists(st.floats(-3 * HOUR, 3 * HOUR), min_size=5, max_size=5))
def test_it_agrees_with_a_daemon_that_wakes_every_minute(expression, change, distances):
    name, at = change
    first, last = at - 8 * HOUR, at + 8 * HOUR
    starts = model.daemon_starts(expression, name, first, last)
    assert predicted(expression, name, first, last) == starts

    schedule, zone = parse_schedule(expression), load_zone(name)
    edges = [start + nudge for start in (at, *starts[:: len(starts) // 20 + 1]) for nudge in (-0.5, 0, 0.5)]
    for now in (*edges, *(at + distance for distance in distances)):
        later, earlier = [start for start in starts if start > now], [start for start in starts if start <= now]
        following, previous = schedule.next_slot(now, zone), schedule.previous_slot(now, zone)
        assert following == later[0] if later else following > last
        assert previous == earlier[-1] if earlier else previous is None or previous < first


@settings(max_examples=200)
@given(model.expressions, st.integers(1_300_000_000, 4_200_000_000))
def test_no_matching_day_or_minute_lies_between_two_slots(expression, now):
    try:
        schedule = parse_schedule(expression)
    except CronwardError as error:
        assume("never comes" not in str(error))
        raise
    previous, following = schedule.previous_slot(now, UTC), schedule.next_slot(now, UTC)
    assert previous <= now < following
    words = expression.split()
    moment, end = datetime.fromtimestamp(previous, UTC), datetime.fromtimestamp(following, UTC)
    assert model.matches(words, moment)
    assert model.matches(words, end)
    while (moment := moment + timedelta(minutes=1)) < end:
        assert not model.matches(words, moment)
        if not model.matches(["*", "*", *words[2:]], moment):
            moment = moment.replace(hour=23, minute=59)


@pytest.mark.parametrize(
    ("expression", "after", "slot"),
    [
        ("0 0 13 * 5", "2027-01-08T00:00Z", "2027-01-13T00:00:00Z"),
        ("0 0 */2 * 1", "2027-01-01T00:00Z", "2027-01-11T00:00:00Z"),
        ("0 0 1-31/2 * 1", "2027-01-03T00:00Z", "2027-01-04T00:00:00Z"),
        ("0 0 1-31 * 1", "2027-01-01T00:00Z", "2027-01-02T00:00:00Z"),
        ("0 0 1-7 * */7", "2027-01-03T00:00Z", "2027-02-07T00:00:00Z"),
        ("0 0 30 2 mon", "2027-01-01T00:00Z", "2027-02-01T00:00:00Z"),
        ("0 0 29 2 *", "2096-03-01T00:00Z", "2104-02-29T00:00:00Z"),
        ("0 0 29 2 */7", "2088-02-29T00:00Z", "2128-02-29T00:00:00Z"),
        ("@weekly", "2027-01-01T00:00Z", "2027-01-03T00:00:00Z"),
        ("@yearly", "2027-01-01T00:00Z", "2028-01-01T00:00:00Z"),
    ],
)
def test_the_day_rule_and_rare_dates(expression, after, slot):
    schedule = parse_schedule(expression)
    assert iso(schedule.next_slot(epoch(after), UTC)) == slot
    assert schedule.previous_slot(epoch(slot), UTC) == epoch(slot)


def test_a_fixed_time_is_not_due_again_in_the_repeated_hour():
    schedule, second_pass = parse_schedule("30 2 * * *"), epoch("2026-10-25T02:10+01:00")
    assert schedule.next_slot(second_pass, BERLIN) == epoch("2026-10-26T02:30+01:00")
    assert schedule.previous_slot(second_pass, BERLIN) == epoch("2026-10-25T02:30+02:00")


@pytest.mark.parametrize(
    "schedule",
    [
        parse_schedule("@reboot"),
        parse_schedule("* 2 25-31 3 */7"),  # Only ever in the hour that Berlin skips.
        Schedule.from_values("0 22-2 * * *", [[0], [], [1], [1], [1]], either_day=False, wildcard=False),
        Schedule.from_values("0 0 30 2 *", [[0], [0], [30], [2], range(8)], either_day=False, wildcard=False),
    ],
    ids=lambda schedule: schedule.text,
)
def test_a_schedule_without_slots_says_so(schedule):
    assert schedule.next_slot(epoch("2050-01-01T00:00Z"), BERLIN) is None
    assert schedule.previous_slot(epoch("2050-01-01T00:00Z"), BERLIN) is None


@given(st.floats(allow_nan=False) | st.sampled_from([0, -math.inf, math.inf, 221_845_391_998]))
def test_no_time_is_too_early_or_too_late(now):
    schedule = parse_schedule("0 0 29 2 *")
    following, previous = schedule.next_slot(now, BERLIN), schedule.previous_slot(now, BERLIN)
    assert following is None or following > now
    assert previous is None or previous <= now
    assert (following, previous) != (None, None)


def test_a_scheduled_run_loads_no_heavy_module():
    script = (
        "import sys; before = set(sys.modules)\n"
        "from cronward.core.schedule.arithmetic import parse_schedule; from cronward.host.zones import load_zone\n"
        "parse_schedule('@daily').next_slot(0, load_zone('Europe/Berlin')); print(*set(sys.modules) - before)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"argparse", "dataclasses", "difflib", "json", "logging", "pathlib", "subprocess", "tzdata"}
