import json

import pytest

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.heard import LastWord, channel_mark, count_heard, read_words, write_words
from cronward.core.alerts.ping import Details
from cronward.core.routing import Window
from cronward.core.run import Event
from cronward.core.times import DAY, HOUR, MINUTE
from cronward.monitor.rules.audience import Audience
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.passing_time import pass_time
from cronward.monitor.rules.ping import Ping, PingAddress
from cronward.monitor.rules.receiving import receive
from cronward.monitor.storage.check_transaction import new_check
from tests.support.clock import epoch

OPENS = epoch("2027-01-03T03:00Z")
NIGHTLY = Audience(windows=[Window("w", "0 3 * * *", HOUR, "UTC", tags=["prod"])])


def change_of(audience=None, **settings):
    return Change(new_check({"name": "j", "tags": "prod", **settings}, OPENS - 10 * MINUTE), audience)


def run_until(change, end):
    for _ in range(100):
        if change.check.wake_at is None or change.check.wake_at > end:
            return [(alert.kind, alert.raised_at - OPENS) for alert in change.alerts]
        pass_time(change, change.check.wake_at)
    raise AssertionError("It keeps waking.")


def test_a_miss_in_a_window_is_recorded_at_once_and_alerts_at_its_end():
    change = change_of(NIGHTLY, period=15 * MINUTE, grace=MINUTE)
    assert run_until(change, OPENS + HOUR - 1) == []
    assert change.check.status == "down"
    assert run_until(change, OPENS + 2 * HOUR) == [("missed", HOUR)]


def test_new_trouble_of_a_check_that_was_down_before_alerts_at_the_end():
    change = change_of(NIGHTLY, period=15 * MINUTE, grace=MINUTE)
    receive(change, Ping(PingAddress(), OPENS - MINUTE, "fail"))
    assert run_until(change, OPENS + 2 * HOUR) == [("failed", -MINUTE), ("missed", HOUR)]


def test_windows_that_overlap_are_one():
    windows = [*NIGHTLY.windows, Window("later", "30 3 * * *", HOUR, "UTC")]
    change = change_of(Audience(windows=windows), period=15 * MINUTE, grace=MINUTE)
    assert run_until(change, OPENS + 2 * HOUR) == [("missed", 1.5 * HOUR)]


@pytest.mark.parametrize(
    ("sort", "age", "kind", "is_repeat"),
    [
        ("failed", 1, "failed", True),
        ("hang", 1, "failed", True),
        ("failed", 1, "missed", False),
        ("recovered", 1, "failed", False),
        ("failed", 2 * MINUTE, "failed", False),  # The check has had a success since.
    ],
)
def test_only_the_same_news_counts_as_told(sort, age, kind, is_repeat):
    change = change_of(last_success=OPENS - MINUTE, host_told=json.dumps([("ops", sort, OPENS - age)]))
    change.report(Event(kind, "It broke."), OPENS)
    assert change.told == ({change.alerts[0]: {"ops"}} if is_repeat else {})


@pytest.mark.parametrize(("last_ping", "left_to_host"), [(OPENS, False), (OPENS + HOUR, True)])
def test_a_reminder_is_left_to_a_host_only_while_it_runs_the_job_and_reminds(last_ping, left_to_host):
    change = change_of(last_ping=last_ping, host_told=json.dumps([("ops", "failed", OPENS - 1)]))
    change.report(Event("failed", "It broke."), OPENS)
    for day in (1, 2):
        change.report(Event("tick"), OPENS + day * DAY)
    assert [alert in change.told for alert in change.alerts] == [True, left_to_host, False]


@pytest.mark.parametrize(
    ("target", "is_command", "is_shared"),
    [
        ("slack://a/b/c", False, True),
        ("jsons://example.com/hook", False, True),
        ("mail ops", True, False),
        ("json://127.0.0.1:8080/", False, False),
        ("json://[::1]/", False, False),
        ("mailto://example.com?smtp=LocalHost", False, False),
        ("syslog://", False, False),
    ],
)
def test_which_channels_are_the_same_on_two_machines(target, is_command, is_shared):
    mark = channel_mark(target, is_command, "key", "web1")
    assert (mark == channel_mark(target, is_command, "key", "monitor")) == is_shared
    assert mark != channel_mark(target, is_command, "other key", "web1")


@pytest.mark.parametrize(
    ("sort", "at", "told_at", "heard"),
    [
        ("failed", 11, None, 1),
        ("recovered", 21, None, 2),
        ("failed", 31, None, 3),
        ("recovered", 21, 25, 0),
        ("missed", 31, None, 0),
    ],
)
def test_a_host_drops_only_what_the_monitors_last_word_covers(sort, at, told_at, heard):
    story = (("failed", 10, 5), ("recovered", 20, 20), ("failed", 30, 20))
    waiting = [Alert(kind, "j", "", "", raised_at, last_success=success) for kind, raised_at, success in story]
    assert count_heard(LastWord("ops", sort, at), waiting, told_at) == heard


def test_words_cross_between_clocks_and_garbage_is_left_out():
    text = write_words([LastWord("0" * 16, "failed", 100), LastWord("1" * 16, "hang", 200)], 105)
    assert read_words(f"x:failed:1 {'2' * 16}:failed:nan {text}", 1005) == [LastWord("0" * 16, "failed", 1000)]


def test_a_notice_in_a_window_is_sent_when_it_ends():
    change = change_of(NIGHTLY)
    receive(change, Ping(PingAddress(), OPENS + 1, "success", details=Details(notice="It is near its timeout.")))
    assert run_until(change, OPENS + HOUR - 1) == []
    assert run_until(change, OPENS + 5 * HOUR) == [("notice", HOUR)]
    assert change.alerts[0].reason.startswith("It is near its timeout. This was at 2027-01-03 03:00:01 UTC")


@pytest.mark.parametrize(
    ("pings", "missed_in"), [(("pause", "resume"), DAY), (("pause", "pause", "resume"), 1.5 * DAY)]
)
def test_a_deployment_puts_off_a_deadline_only_if_it_held_a_run(pings, missed_in):
    change = change_of(period=DAY, grace=MINUTE)
    receive(change, Ping(PingAddress(), OPENS, "success"))
    for event in pings:
        receive(change, Ping(PingAddress(), OPENS + DAY / 2, "log", details=Details(host="web1", event=event)))
    assert run_until(change, OPENS + 1.9 * DAY) == [("missed", missed_in + MINUTE)]
