import pytest

from cronward.core.settings.config import parse_config
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve
from cronward.core.tasks import expectations
from cronward.core.tasks.board import Task
from cronward.core.tasks.protocol import ListedTask, SkipLine
from cronward.core.tasks.settings import table_problems, task_settings

HOUR, DAY, NOON = 3600, 86400, 1_900_000_800


def listed(task, now, *, catches_up=False, **fields):
    return expectations.declared(task, ListedTask("a", **fields), "run", now, catches_up=catches_up)


def miss(task, now):
    return expectations.find_miss(task, now, Settings("shop/a", {}), HOUR)


def test_a_lost_slot_is_missed_at_once_unless_a_run_within_the_grace_can_make_up_for_it():
    before = listed(Task(0), NOON - 60, next=NOON)
    assert miss(listed(before, NOON + 60, next=NOON + DAY), NOON + 60).slot == NOON
    frequent = listed(before, NOON + 60, next=NOON + 120)
    assert not miss(frequent, NOON + 60)
    assert miss(frequent, NOON + 300)
    assert not miss(expectations.started(frequent, NOON + 60), NOON + 61)


def test_a_changed_schedule_misses_nothing():
    before = listed(Task(0), NOON - 60, next=NOON, schedule="0 12 * * *")
    assert not miss(listed(before, NOON + 60, next=NOON + HOUR, schedule="0 13 * * *"), NOON + 60)


def test_a_run_that_began_in_the_minute_before_misses_nothing():
    before = listed(Task(0), NOON - 60, next=NOON)
    assert not miss(listed(before, NOON + 0.2, next=NOON), NOON + 1)


def test_a_run_that_a_later_one_has_overtaken_misses_nothing():
    ran = expectations.started(listed(Task(0), NOON, due=NOON, next=NOON + DAY), NOON)
    overtaken = listed(ran, NOON + 5, next=NOON)
    assert not miss(listed(overtaken, NOON + 60, next=NOON + DAY), NOON + 60)


def test_a_due_task_that_the_run_never_came_to():
    assert "ended before it came" in miss(listed(Task(0), NOON, due=NOON, next=NOON + DAY), NOON + 1).reason


def test_a_task_that_catches_up_is_missed_only_when_it_stays_due():
    late = listed(Task(0), NOON + DAY, catches_up=True, due=NOON)
    assert not miss(late, NOON + DAY)
    assert miss(listed(late, NOON + DAY + HOUR, catches_up=True, due=NOON), NOON + DAY + HOUR)
    elsewhere = listed(late._replace(missed="Late."), NOON + DAY + HOUR, catches_up=True, next=NOON + 2 * DAY)
    assert not elsewhere.missed
    assert not miss(elsewhere, NOON + DAY + HOUR)


@pytest.mark.parametrize(
    ("task", "is_running", "at_once", "later"),
    [
        (Task(0), True, False, False),
        (Task(0), False, False, True),
        (Task(0, stranded=True), False, True, True),
        (Task(0, one_server=True), False, False, False),
        (Task(0, one_server=True, stranded=True), False, True, True),
    ],
)
def test_whether_a_mutex_is_stale(task, is_running, at_once, later):
    task = expectations.skipped(task, SkipLine("a", "mutex"), NOON, is_running=is_running)
    assert (bool(miss(task, NOON)), bool(miss(task, NOON + HOUR))) == (at_once, later)


CONFIG = """
[defaults]
alert = ["json://all/"]
timeout = "1h"
[channels.acme]
url = "json://acme/"
tags = ["acme"]
[jobs.shop]
alert = ["json://shop/"]
tag = ["acme"]
heartbeat = "https://beat/"
monitor = "https://monitor/ping/key/check"
schedule = "* * * * *"
timeout = "2h"
retries = 2
[jobs."shop/own"]
alert = ["json://own/"]
tag = ["other"]
timeout = "5m"
[jobs."shop/worker"]
warn-after = "never"
retries = 1
"""


def test_what_a_task_inherits():
    configs = [parse_config(CONFIG, "config.toml")]
    shop = resolve("shop", configs).settings
    plain, own, worker = (task_settings(f"shop/{name}", shop, configs) for name in ("plain", "own", "worker"))
    assert (plain.alert, plain.tag, plain.timeout) == (("json://all/", "json://shop/"), ("acme",), HOUR)
    assert [table.name for table in plain.named_channels] == ["acme"]
    assert (plain.heartbeat, plain.monitor, plain.schedule, plain.retries) == ((), None, None, 0)
    assert (own.alert, own.tag, own.timeout) == (("json://all/", "json://own/"), ("other",), 300)
    assert worker.timeout is None
    assert "retries" in table_problems("shop/worker", configs)[0]
    assert (configs[0].jobs, configs[0].misnamed) == (["shop"], [])
