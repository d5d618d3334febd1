"""Nothing is lost, repeated or turned green when records move between the history and its stand-ins."""

import fcntl
import os
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.pace import RUNNER
from cronward.core.delivery.turns import Caller
from cronward.core.run import Ending, Run
from cronward.core.settings.options import Settings
from cronward.jobs.job import Job
from cronward.jobs.tasks.pings import ending_for_monitor
from cronward.records import job_rows, outbox, outbox_turns, runs
from cronward.records.history import History
from cronward.records.schema import FORMAT
from cronward.records.state_dir import StateDir


@pytest.fixture
def history(cronward):
    cronward("run", "j", "--", "true")
    with closing(History(StateDir(str(cronward.state)), lambda _: None)) as history, history.waiting_at_most(0):
        yield history


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


def post(db, job="k", channel="works"):
    outbox.add(db, Alert("failed", job, "host", "why", time.time()), channel)


def claim(db):
    return outbox_turns.claim(db, "works", Caller(RUNNER, "k", since=time.time()), time.time())


def record(history, claimed):
    history.write(lambda db: outbox_turns.record(db, claimed, [Receipt("sent")], time.time()))


def test_an_alert_that_moves_to_the_history_while_it_is_sent_waits_no_more(history):
    history.write(lambda db: post(db, "other", "down"))
    with locked(history.state.history):
        history.write(post)
        claimed = history.write(claim)
    record(history, claimed)
    assert history.read(outbox.waiting_jobs) == ["other"]


def test_an_alert_that_arrives_while_the_history_is_locked_waits_no_more(history):
    history.write(post)
    claimed = history.write(claim)
    with locked(history.state.history):
        record(history, claimed)
    assert not history.read(job_rows.any_alert_waits)


def test_a_corrupt_fallback_does_not_cost_the_history(history):
    history.state.prepare_memory()
    Path(history.state.memory, f"history-{FORMAT}.db").write_bytes(b"garbage" * 999)
    assert len(history.read(lambda db: runs.newest(db, "j", 5))) == 1
    assert ["fallback" in trouble and "may be lost" in trouble for trouble in history.troubles] == [True]


def test_a_write_during_which_the_history_is_set_aside_reaches_the_new_one(history):
    path = Path(history.state.history)

    def post_as_another_run_sets_it_aside(db):
        post(db)
        if not (aside := path.with_name("aside")).exists():
            path.rename(aside)

    history.write(post_as_another_run_sets_it_aside)
    assert history.read(outbox.waiting_jobs) == ["k"]


def test_a_stopped_run_that_was_setting_the_history_aside_holds_up_no_other(history):
    Path(history.state.history).write_bytes(b"garbage" * 999)
    held = os.open(history.state.path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    history.write(post)
    assert history.read(outbox.waiting_jobs) == ["k"]
    os.close(held)


def test_a_run_that_a_task_ended_is_no_success_when_nothing_is_known_of_the_task(history):
    job = Job(Settings("j", {}), history.state, None, history)
    ending = Ending(Run("r", "j", "host", 1.0, 0.0, outcome="failed", cause="task"), "why", "")
    with locked(history.state.history):
        assert ending_for_monitor(job, ending, has_own_checks=False) == ending
