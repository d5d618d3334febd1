"""Neither a burst nor one bad alert keeps the others back, and no all-clear is false."""

import re

import pytest

from cronward.core.times import HOUR
from tests.support.clock import shifted
from tests.support.monitor import Monitor
from tests.support.system import wait_for

# The command notes each alert that it takes, as its job and kind.
NOTE = 'echo "$CRONWARD_JOB $CRONWARD_KIND" >> heard'


def heard(cronward):
    path = cronward.folder / "heard"
    return path.read_text().splitlines() if path.exists() else []


def use_command(cronward, command):
    cronward.config.write_text(f"[defaults]\nalert-command = ['{command}']\n")


def test_jobs_that_fail_at_once_are_all_named_with_no_later_run(cronward, webhook):
    cronward.config.write_text(f"[defaults]\nalert = ['{webhook.url}']\nalert-command = ['{NOTE}']\n")
    webhook.delay = 2
    jobs = [f"job{number:02}" for number in range(16)]
    script = "touch $CRONWARD_JOB.ready; until [ -e go ]; do sleep 0.2; done; echo Error: no database >&2; exit 1"
    runs = [cronward.start("run", job, "--", "sh", "-c", script) for job in jobs]
    wait_for(lambda: len(list(cronward.folder.glob("*.ready"))) == len(jobs), timeout=60)
    (cronward.folder / "go").touch()
    assert [run.wait() for run in runs] == [1] * len(jobs)
    assert sorted(heard(cronward)) == [f"{job} failed" for job in jobs]
    assert set(re.findall(r"job\d\d", str(webhook.alerts))) == set(jobs)
    assert len(webhook.alerts) <= 12
    assert any(re.search(r"\nFailed on \S+: .*no database\n- job", alert["message"]) for alert in webhook.alerts)


def test_a_command_that_refuses_recoveries_silences_no_job(cronward):
    use_command(cronward, f'[ "$CRONWARD_KIND" != recovered ] && {NOTE}')
    for job, command in (("a", "false"), ("a", "true"), ("b", "false"), ("a", "false")):
        cronward("run", job, "--", command)
    assert heard(cronward) == ["a failed", "b failed", "a failed"]
    assert not cronward.status("a")["undelivered_alerts"]


def test_an_alert_of_unknown_fate_goes_three_times_and_once_more_after_an_answer(cronward, run, webhook):
    webhook.mode = "hang up"
    run("exit 1")
    for hours in range(1, 5):
        run("true", job="other", env=shifted(hours * HOUR))
    assert len(webhook.attempts) == 3
    assert cronward.status("sync")["undelivered_alerts"] == 1
    webhook.mode = "up"
    assert cronward("test-alert").returncode == 0
    assert [alert["type"] for alert in webhook.alerts] == ["info", "failure"]
    assert not cronward.status("sync")["undelivered_alerts"]


def test_no_recovery_while_another_run_hangs_from_the_host_or_the_monitor(cronward, tmp_path):
    use_command(cronward, NOTE)
    with Monitor(tmp_path) as monitor:
        check = monitor.create(name="sync")
        options = "--no-lock", "--grace", "1s", "--monitor", f"{monitor.url}/ping/{check['uuid']}"
        hanging = cronward.hold("sync", *options, "--warn-after", "1s")
        wait_for(lambda: heard(cronward) and monitor.raised(check))
        assert cronward("run", "sync", *options, "--", "true").returncode == 0
        assert heard(cronward) == ["sync hang"]
        assert monitor.check(check)["status"] == "down"
        cronward.release("sync")
        hanging.wait()
        assert heard(cronward) == ["sync hang", "sync recovered"]
        assert [alert.kind for alert in monitor.raised(check)] == ["hang", "recovered"]


def test_a_failure_with_no_earlier_run_on_record_alerts_at_once(cronward):
    use_command(cronward, NOTE)
    for job, command in (("new", "false"), ("new", "false"), ("known", "true"), ("known", "false")):
        cronward("run", job, "--alert-after", "2", "--", command)
    assert heard(cronward) == ["new failed"]


@pytest.mark.parametrize("command", ["watch", "run other -- true", "test-alert"])
def test_a_job_that_failed_with_no_channel_is_told_once_there_is_one(cronward, command):
    for job in ("sync", "resting"):
        cronward("run", job, "--", "false")
    cronward("pause", "resting")
    cronward("watch")
    use_command(cronward, NOTE)
    for _ in range(2):
        cronward(*command.split())
    assert [line for line in heard(cronward) if line != "cronward test"] == ["sync failed"]


def test_a_run_waits_out_a_short_rate_limit(run, webhook):
    webhook.replies = [(429, "", {"Retry-After": "1"})]
    run("exit 1")
    assert (len(webhook.attempts), len(webhook.alerts)) == (2, 1)


def test_a_run_that_is_left_with_a_few_alerts_and_a_slow_channel_sends_them_all(cronward, webhook):
    jobs = [f"job{number}" for number in range(5)]
    for job in jobs:
        cronward("run", job, "--", "false")
    webhook.delay = 2
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]')
    cronward("run", "other", "--", "true")
    assert sorted(set(re.findall(r"job\d", str(webhook.alerts)))) == jobs
