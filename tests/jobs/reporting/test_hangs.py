"""A hang alerts while it hangs."""

import fcntl
import os
import signal
import subprocess
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from cronward.core.settings.layers import Layer
from cronward.core.times import HOUR, MINUTE, NEVER
from cronward.jobs.catalog import Catalog
from cronward.records import outbox, runs
from cronward.runner.process.watchdog import Watchdog
from tests.support.clock import after
from tests.support.system import wait_for

pytestmark = pytest.mark.usefixtures("run")


def fire_again(cronward, holder, later):
    subprocess.run(holder.args, env=cronward.env | after(later), cwd=cronward.folder, check=True)


@pytest.mark.parametrize(("script", "alerts"), [("exec sleep 60", 0), ("sleep 60; :", 1)], ids=["over", "running"])
def test_a_run_that_the_guard_finds_no_record_of_hangs_only_while_its_job_runs(cronward, monkeypatch, script, alerts):
    for name, value in cronward.env.items():
        monkeypatch.setenv(name, value)
    cronward("run", "sync", "--", "true")
    job = Catalog(Layer(""), print).job("sync")
    [ended] = job.history.read(lambda db: runs.newest(db, "sync", 1))
    unknown = ended._replace(id="0" * 36, outcome="running", overdue_after=0.0, leader="")
    locks = SimpleNamespace(give_up_if_late=lambda: False, next_check=lambda: NEVER)
    with subprocess.Popen(["sh", "-c", script], start_new_session=True) as supervisor:
        wait_for(lambda: len(psutil.Process(supervisor.pid).children()) == alerts)
        Watchdog(job, unknown, locks, Mock(sign_every=lambda _: None), supervisor.pid).look()
        os.killpg(supervisor.pid, signal.SIGKILL)
    assert len(job.history.read(lambda db: outbox.waiting(db, "sync"))) == alerts


def test_a_hang_alerts_with_its_output_whatever_alert_after_is(cronward, webhook):
    script = "echo waiting for the database >&2; until [ -e sync.go ]; do sleep 0.05; done"
    holder = cronward.start("run", "sync", "--warn-after", "2s", "--alert-after", 5, "--", "sh", "-c", script)
    (alert,) = webhook.wait()
    assert alert["title"].startswith("sync is overdue")
    assert "waiting for the database" in alert["message"]
    assert cronward.status("sync")["state"] == "overdue"
    fire_again(cronward, holder, 0)
    cronward.release("sync")
    assert holder.wait() == 0
    assert [alert["type"] for alert in webhook.alerts] == ["failure", "success"]


def test_the_timeout_that_ends_a_hang_adds_no_alert(run, webhook):
    assert run("sleep 60", "--warn-after", "0.1s", "--timeout", "3s").returncode == 124
    assert [title.split(" on ")[0] for title in webhook.titles] == ["sync is overdue"]


def test_a_hang_is_recalled_with_no_other_run_to_notice(cronward, webhook):
    cronward.hold("sync", "--warn-after", "0.1s", "--remind-every", "1s")
    assert webhook.wait(2)[1]["title"].startswith("sync is still overdue")


def test_a_hang_that_could_not_be_reported_is_tried_again_while_it_hangs(cronward, webhook):
    webhook.replies = [(503,)]
    cronward.hold("sync", "--warn-after", "0.1s")
    assert webhook.wait()[0]["title"].startswith("sync is overdue")


@pytest.mark.parametrize(("options", "alerts"), [([], 1), (["--warn-after", "never"], 0)])
def test_a_skipping_run_notices_a_frozen_supervisor_after_an_hour(cronward, webhook, options, alerts):
    holder = cronward.hold("sync", *options)
    holder.send_signal(signal.SIGSTOP)
    psutil.Process(holder.job_pid).parent().suspend()
    fire_again(cronward, holder, 55 * MINUTE)
    assert not webhook.alerts
    fire_again(cronward, holder, HOUR)
    fire_again(cronward, holder, 2 * HOUR)
    assert len(webhook.alerts) == alerts


def test_a_lock_that_is_not_ours_alerts_each_time_it_is_held_too_long(cronward, run, webhook):
    path = cronward.folder / "shared.lock"
    for spell, start in enumerate((0, 2 * HOUR)):
        with path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            for later, alerts in ((0, 0), (55 * MINUTE, 0), (HOUR, 1), (HOUR + MINUTE, 1)):
                assert run("true", "--lock-file", path, env=after(start + later)).returncode == 0
                assert len(webhook.alerts) == 2 * spell + alerts
        run("true", "--lock-file", path, env=after(start + HOUR + 2 * MINUTE))
    assert [alert["type"] for alert in webhook.alerts] == ["failure", "success"] * 2
    assert "shared.lock" in webhook.titles[0]


def test_a_long_run_does_not_hold_back_a_waiting_alert(cronward, run, webhook):
    webhook.replies = [(503,)]
    run("exit 1")
    cronward.hold("worker")
    wait_for(lambda: webhook.alerts)
