"""Retiring a check by a ping."""

import pytest

from cronward.core.times import DAY, HOUR, MINUTE
from cronward.monitor.rules import pauses
from tests.monitor.rules.test_rules import EVERY_FIVE, MIDNIGHT, A, Story

OWN = {"host": "web1", "user": "www-data", "job": "export"}
RETIRE = {"event": "pause", "retire": True, "by": "dana"}


@pytest.fixture
def story():
    story = Story(**EVERY_FIVE)
    story.run(1, 2, **OWN)
    return story


def test_the_channels_hear_of_it_once_and_a_repeat_does_not_put_that_off(story):
    story.ping(5, "start", A, limit=MINUTE, **OWN)
    story.ping(10, "log", **OWN, **RETIRE)
    story.ping(DAY, "log", **OWN, **RETIRE)
    assert story.until(100 * DAY) == [(10 + 7 * DAY, "paused")]
    assert "retired by dana on web1" in story.change.alerts[0].reason
    assert [action.who for action in story.change.actions if action.verb == "retired"] == ["dana on web1"]


def test_it_ends_the_open_incident_and_its_reminders(story):
    story.ping(HOUR, "log", **OWN, **RETIRE)
    assert story.until(100 * DAY) == [(6 * MINUTE, "missed"), (HOUR, "recovered")]
    missed, recovery = story.change.alerts
    assert recovery.incident == missed.incident
    assert "retired by dana on web1" in recovery.reason


@pytest.mark.parametrize(
    ("kind", "event"), [("start", None), ("success", None), ("log", "register"), ("log", "skip"), ("log", "resume")]
)
def test_the_next_ping_brings_it_back(story, kind, event):
    story.ping(HOUR, "log", **OWN, **RETIRE)
    story.ping(DAY + 1, kind, event=event, **OWN)
    assert story.until(DAY + HOUR)[2][1] in ("missed", "hang")


@pytest.mark.parametrize("other", [{"host": "web2"}, {"user": "deploy"}, {"job": "import"}, {"shared": True}])
def test_a_check_that_another_reports_to_stays(story, other):
    story.run(3, 4, **OWN | other)
    story.ping(10, "log", **OWN, **RETIRE)
    assert story.until(HOUR) == [(6 * MINUTE, "missed")]


def test_an_operators_pause_stays(story):
    pauses.pause(story.change, MIDNIGHT + 5, "operator", None, mute=True)
    story.ping(10, "log", **OWN, **RETIRE)
    assert [kind for _, kind in story.until(15 * DAY)] == ["paused", "paused"]
