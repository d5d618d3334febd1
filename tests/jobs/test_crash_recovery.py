"""Whichever command finds a crash, the monitor hears of it once."""

import os
import signal

import pytest

from tests.support.runs import kill_cronward
from tests.support.system import alive, wait_for


def crash(cronward, pings):
    """SIGKILL a whole run that has reported its start."""
    guard = cronward.hold("j", "--monitor", pings.url)
    pings.wait(1)
    kill_cronward(guard)
    os.killpg(guard.job_pid, signal.SIGKILL)
    wait_for(lambda: not alive(guard.job_pid))


def heard(pings):
    return [request.path.rpartition("/")[2] for request in pings.requests]


@pytest.mark.parametrize("finder", ["status", "history", "logs", "stop"])
def test_watch_sends_the_ping_of_a_crash_that_another_command_recorded(cronward, pings, finder):
    crash(cronward, pings)
    cronward(finder, "j")
    cronward("watch")
    cronward("watch")
    assert heard(pings) == ["start", "fail"]
    assert pings.requests[1].query["rid"] == cronward.last("j")["id"]
    assert b"crashed" in pings.requests[1].body


def test_the_next_run_sends_it_before_its_own(cronward, pings):
    crash(cronward, pings)
    cronward("status")
    cronward("run", "j", "--monitor", pings.url, "--", "true")
    assert heard(pings) == ["start", "fail", "start", "0"]


def test_it_is_sent_after_a_trial_without_the_monitor_found_the_crash(cronward, pings):
    crash(cronward, pings)
    cronward("run", "j", "--trial", "--", "true")
    cronward("watch")
    assert heard(pings) == ["start", "fail"]


def test_it_waits_out_a_monitor_that_is_down(cronward, pings):
    crash(cronward, pings)
    pings.replies.append((404, "not found", {}))
    cronward("watch")
    cronward("watch")
    assert [request.path.rpartition("/")[2] for request in pings.attempts] == ["start", "fail", "fail"]


def test_it_never_follows_a_newer_success(cronward, pings):
    crash(cronward, pings)
    pings.replies.append((404, "not found", {}))
    cronward("run", "j", "--monitor", pings.url, "--", "true")
    cronward("watch")
    assert heard(pings)[-2:] == ["start", "0"]
