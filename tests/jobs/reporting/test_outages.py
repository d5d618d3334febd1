"""An alert outlives the outage of its channel, and of cronward."""

import fcntl
import os
import shlex
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from cronward.core.times import HOUR, MINUTE
from cronward.records.schema import FORMAT
from cronward.records.segment import Segment
from cronward.records.state_dir import StateDir
from tests.support.clock import shifted
from tests.support.command import CRONWARD
from tests.support.receivers import Smtp, Webhook
from tests.support.system import need, need_root, wait_for


def test_a_run_of_another_job_delivers_what_waits_in_order_and_only_where_it_is_missing(cronward, run, webhook):
    webhook.mode = "down"
    with Webhook() as working:
        for job, script in (("a", "exit 1"), ("b", "exit 1"), ("a", "true")):
            run(script, "--alert", working.url, job=job)
        assert (cronward.status("a")["undelivered_alerts"], cronward.status("b")["undelivered_alerts"]) == (2, 1)
        assert "503" in cronward("status", "a").stdout
        webhook.mode = "up"
        cronward.config.write_text(cronward.config.read_text() + "[jobs.other]\nalert = false\n")
        run("true", job="other", env=shifted(2 * HOUR))
    assert [title.split(" on ")[0] for title in working.titles] == ["a failed", "b failed", "a recovered"]
    assert webhook.titles == working.titles
    raised = next(line for line in working.alerts[0]["message"].splitlines() if line.startswith("Raised"))
    assert f"{raised}, delivered 2h late" in webhook.alerts[0]["message"]
    assert not cronward.status("a")["undelivered_alerts"]


def test_retries_start_with_the_next_run_and_back_off(run, webhook):
    webhook.mode = "down"
    run("exit 1")
    for later, attempts in ((0, 2), (0, 2), (MINUTE, 3), (MINUTE, 3), (3 * MINUTE, 4)):
        run("true", job="other", env=shifted(later))
        assert len(webhook.attempts) == attempts


def test_an_alert_for_a_removed_channel_goes_to_the_current_ones(cronward, run, webhook):
    webhook.mode = "down"
    run("exit 1")
    with Webhook() as current:
        cronward.config.write_text(f'[defaults]\nalert = ["{current.url}"]\n')
        run("true", job="other")
    assert [title.split(" on ")[0] for title in current.titles] == ["sync failed"]
    assert not cronward.status("sync")["undelivered_alerts"]


def test_a_failure_for_a_removed_channel_never_follows_its_recovery(cronward, webhook):
    with Webhook() as dead:
        dead.mode = "down"
        cronward("run", "sync", "--alert", dead.url, "--", "false")
        cronward("run", "sync", "--alert", dead.url, "--alert", webhook.url, "--", "true")
        cronward("run", "sync", "--alert", webhook.url, "--", "true")
    assert [alert["type"] for alert in webhook.alerts] == ["failure", "success"]


def test_an_alert_is_stored_before_it_is_sent(cronward, run, webhook):
    webhook.mode = "black hole"
    guard = cronward.start("run", "sync", "--", "false")
    wait_for(lambda: webhook.attempts)
    guard.kill()
    guard.wait()
    webhook.mode = "up"
    run("true", job="other", env=shifted(MINUTE))
    assert [title.split(" on ")[0] for title in webhook.titles] == ["sync failed"]


def test_runs_at_the_same_moment_send_a_waiting_alert_once(cronward, run, webhook):
    webhook.replies = [(503,)]
    run("exit 1")
    for process in [cronward.start("run", f"job{number}", "--", "true") for number in range(6)]:
        assert process.wait() == 0
    assert len(webhook.alerts) == 1


def test_one_wrong_recipient_does_not_flood_the_others(cronward):
    with Smtp() as smtp:
        cronward("run", "sync", "--alert", smtp.url + ",unknown@example.com", "--", "false")
        cronward("run", "other", "--", "true")
    assert smtp.recipients == ["ops@example.com"]
    assert "only some of its recipients" in cronward.log()


def test_with_the_disk_full_the_alert_is_sent_and_sent_once(cronward, webhook):
    need_root()
    run = f"{CRONWARD} run sync --alert {shlex.quote(webhook.url)} --"
    script = f"""
        mkdir state; mount -t tmpfs -o size=512k none state; mount -t tmpfs none /dev/shm
        {run} true
        cat /dev/zero > state/filler
        for attempt in 1 2; do {run} sh -c 'yes | head -c 60000 >&2; echo Error: no space >&2; exit 3'; echo $?; done
    """
    command = [need("unshare"), "--mount", "sh", "-c", script]
    result = subprocess.run(command, env=cronward.env, cwd=cronward.folder, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["3", "3"]
    assert "database or disk is full" in result.stderr
    assert [title.rpartition(": ")[2] for title in webhook.titles] == ["no space"]


def test_a_locked_history_does_not_use_up_the_time_of_the_end_ping(cronward, pings):
    pings.mode = "black hole"  # The end ping waits for the start ping, and then for the history.
    run = cronward.start("run", "j", "--monitor", pings.url, "--", "true")
    wait_for(lambda: pings.attempts and [run for run in cronward.history("j") if run["outcome"] == "success"])
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(2)  # Until then it has met no trouble with the history, and so is patient with it.
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None, timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        pings.mode = "up"
        assert run.wait() == 0
    assert pings.suffixes[-1:] == ["0"]


def test_the_end_ping_leaves_although_the_history_and_its_fallback_are_both_held(cronward, pings):
    run = cronward.hold("j", "--alert-command", "true", "--monitor", pings.url)
    wait_for(lambda: pings.suffixes == ["start"])
    segment, folder = Segment(f"{StateDir(str(cronward.state)).memory} {FORMAT}", 8 * 2**20), os.open(cronward.state, 0)
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None, timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        segment.write(b"")
        os.kill(run.job_pid, signal.SIGKILL)
        wait_for(lambda: "Run failed" in (cronward.state / "cronward.log").read_text())
        fcntl.flock(folder, fcntl.LOCK_EX)
        assert run.wait(24) == 137  # A wait for the fallback would last 25 seconds.
    os.close(folder)
    assert pings.suffixes == ["start", "137"]
    assert cronward.last("j")["outcome"] == "failed"
