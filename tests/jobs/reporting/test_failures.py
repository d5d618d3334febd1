"""A failure reaches a person, once, with its cause."""

import importlib.util
import os
import re
import shlex
import signal
import socket
import subprocess

import psutil
import pytest

from cronward.core.times import DAY, HOUR
from tests.support.clock import shifted
from tests.support.command import CRONWARD
from tests.support.receivers import Smtp, Webhook
from tests.support.system import need

HOST = socket.gethostname()


def subjects(webhook):
    return [title.partition(f" on {HOST}")[0] for title in webhook.titles]


def test_an_alert_tells_the_cause_and_its_last_line_is_a_command_that_works(cronward, run, webhook):
    run("true")
    php = "echo 'page 3', PHP_EOL; throw new RuntimeException('Upstream orders API returned a 500');"
    assert run(shlex.join([need("php"), "-r", php])).returncode == 255
    (alert,) = webhook.alerts
    assert re.match(f"sync failed on {HOST}: .*Upstream orders API returned a 500", alert["title"])
    for fact in ("Exit code: 255", r"Started: 20\S+ \S+ UTC", r"Duration: \d", "in a row: 1", "success: 20", "page 3"):
        assert re.search(fact, alert["message"])
    more = shlex.split(alert["message"].rpartition("More: ")[2])
    assert "page 3" in cronward(*more[more.index("cronward") + 1 :]).stdout


def test_repeats_are_quiet_until_the_reminder_and_one_recovery_follows(run, webhook):
    for script in ("true", "exit 1", "exit 1", "exit 1"):
        run(script)
    assert subjects(webhook) == ["sync failed"]
    for script in ("exit 1", "exit 1", "true", "true"):
        run(script, env=shifted(DAY))
    assert subjects(webhook) == ["sync failed", "sync is still failing", "sync recovered"]
    assert "Failures in a row: 4\nRepeats since the last alert: 3" in webhook.alerts[1]["message"]
    assert [alert["type"] for alert in webhook.alerts] == ["failure", "failure", "success"]


def test_alert_after_waits_for_failures_in_a_row(run, webhook):
    for script in ("true", "exit 1", "true", "exit 1"):
        run(script, "--alert-after", 2)
    assert not webhook.attempts
    run("exit 1", "--alert-after", 2)
    assert subjects(webhook) == ["sync failed"]


def test_a_flapping_job_is_reported_once(run, webhook):
    for script in ("exit 1", "true") * 6:
        run(script)
    assert subjects(webhook) == ["sync failed", "sync recovered"] * 3 + ["sync is flapping"]
    run("true", env=shifted(HOUR))
    assert subjects(webhook)[7:] == ["sync recovered"]


def test_a_pause_with_no_end_is_recalled_weekly(cronward, run, webhook):
    run("true")
    cronward("pause", "sync")
    for days, recalls in ((6, 0), (7.1, 1), (13, 1), (14.2, 2)):
        run("true", env=shifted(days * DAY))
        assert subjects(webhook) == ["sync is still paused"] * recalls
    assert "cronward resume sync" in webhook.titles[0]


@pytest.mark.parametrize(
    ("script", "options", "title"),
    [
        ("sleep 60", ["--timeout", "0.2s"], "sync timed out on .*0.2s"),
        ("kill -9 $$", [], "sync failed on .*SIGKILL"),
        ("true", ["--expect-output", "done"], "sync failed on .*--expect-output"),
        ("true", ["--lock-file", "/dev/null/lock"], "sync failed on .*/dev/null/lock"),
        ("true", ["--timeuot", "5m"], "sync failed on .*--timeuot"),
    ],
)
def test_every_sort_of_failure_alerts(run, webhook, script, options, title):
    run(script, *options)
    assert [bool(re.match(title, sent)) for sent in webhook.titles] == [True]


@pytest.mark.usefixtures("run")
def test_an_interruption_alerts_but_a_stop_and_an_ordinary_skip_do_not(cronward, webhook):
    holder = cronward.hold("sync")
    assert subprocess.run(holder.args, env=cronward.env, cwd=cronward.folder, check=False).returncode == 0
    assert cronward.last("sync")["outcome"] == "skipped"
    cronward("stop", "sync")
    holder.wait()
    assert not webhook.attempts
    holder = cronward.hold("sync")
    holder.terminate()
    holder.wait()
    assert subjects(webhook) == ["sync was interrupted"]


def test_a_crash_alerts_whoever_notices(cronward, run, webhook):
    guard = cronward.hold("one")
    psutil.Process(guard.job_pid).parent().kill()
    guard.wait()
    assert subjects(webhook) == ["one crashed"]

    guard = cronward.hold("two")
    guard.send_signal(signal.SIGSTOP)
    psutil.Process(guard.job_pid).parent().kill()
    guard.kill()
    guard.wait()
    os.kill(guard.job_pid, signal.SIGKILL)
    run("true", job="two")
    assert subjects(webhook) == ["one crashed", "two crashed", "two recovered"]


def test_a_clash_of_names_alerts_once_and_has_no_recovery(cronward, run, webhook):
    holder = cronward.hold("sync")
    run("echo another job")
    run("echo another job")
    cronward.release("sync")
    holder.wait()
    assert subjects(webhook) == ["sync needs attention"]
    assert "share the name" in webhook.titles[0]


def test_a_broken_config_alerts_through_the_channels_of_the_last_run(cronward, run, webhook):
    run("true")
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"\n')
    assert run("true").returncode == 125
    assert subjects(webhook) == ["sync failed"]
    assert "config.toml" in webhook.titles[0]


def test_a_typo_alerts_through_the_channel_that_is_on_the_line_now(cronward, webhook):
    with Webhook() as old:
        cronward("run", "sync", "--alert", old.url, "--", "true")
        assert cronward("run", "sync", "--timeout", "5 mins", "--alert", webhook.url, "--", "true").returncode == 125
    assert (subjects(webhook), old.titles) == (["sync failed"], [])


def test_a_channel_that_is_added_to_a_failing_job_is_told(cronward, webhook):
    cronward("run", "sync", "--", "false")
    cronward("run", "sync", "--alert", webhook.url, "--", "false")
    assert subjects(webhook) == ["sync failed"]


def test_a_recovery_is_not_lost_to_a_run_by_hand_that_has_no_channel(cronward, webhook):
    cronward("run", "sync", "--alert", webhook.url, "--", "false")
    cronward("run", "sync", "--", "true")
    cronward("run", "sync", "--alert", webhook.url, "--", "true")
    assert subjects(webhook) == ["sync failed", "sync recovered"]


@pytest.mark.parametrize("option", ["--alert", "--heartbeat", "--monitor"])
def test_a_malformed_url_is_reported_to_a_channel_that_works(cronward, run, webhook, option):
    for _ in range(2):
        result = run("echo ran", option, "hooks.example.com/S3cret")
        assert (result.returncode, "ran\n" in result.stdout, "[ERROR]" in result.stdout) == (0, True, True)
    assert subjects(webhook) == ["sync needs attention"]
    assert "S3cret" not in result.stdout + cronward.log() + str(webhook.alerts)


def test_a_url_that_apprise_refuses_stops_neither_the_job_nor_other_channels(cronward, run, webhook):
    assert run("exit 7", "--alert", "slak://S3cret").returncode == 7
    assert subjects(webhook)[0] == "sync failed"
    assert "Did you mean slack?" in cronward.log()


def test_mail_slack_and_a_command_each_get_the_alert(cronward, slack):
    with Smtp() as smtp:
        command = 'cat > text; echo "$CRONWARD_JOB $CRONWARD_EXIT_CODE $CRONWARD_REASON" > fields'
        channels = ["--alert", smtp.url, "--alert", slack.url, "--alert-command", command]
        script = "echo 'Error: <!channel> $(touch ran)' >&2; exit 3"
        cronward("run", "sync", *channels, "--", "sh", "-c", script, env=slack.env)
    reason = "Error: <!channel> $(touch ran)"
    assert [message["Subject"] for message in smtp.messages] == [f"sync failed on {HOST}: {reason}"]
    assert [b"sync failed" in request.body and b"<!" not in request.body for request in slack.requests] == [True]
    assert (cronward.folder / "text").read_text().splitlines()[0] == f"sync failed on {HOST}: {reason}"
    assert (cronward.folder / "fields").read_text() == f"sync 3 {reason}\n"
    assert not (cronward.folder / "ran").exists()


def test_an_alert_command_may_run_a_job_of_its_own(cronward):
    cronward("run", "sync", "--alert-command", f"{CRONWARD} run pager -- touch paged", "--", "false")
    assert cronward.last("pager")["outcome"] == "success"
    assert not cronward.status("sync")["undelivered_alerts"]


def test_the_recovery_resolves_the_pagerduty_incident(cronward, pagerduty):
    for job, command, still_open in (("a", "false", "a"), ("b", "false", "ab"), ("a", "true", "b")):
        cronward("run", job, "--alert", pagerduty.url, "--", command, env=pagerduty.env)
        assert "".join(incident["summary"][0] for incident in pagerduty.incidents.values()) == still_open


def test_test_alert_tries_each_channel_and_changes_nothing(cronward, run, webhook):
    assert cronward("test-alert").returncode == 0
    assert "Nothing is wrong" in webhook.titles[0]
    run("true", "--alert-command", "exit 9")
    result = cronward("test-alert", "sync")
    assert (result.returncode, len(webhook.alerts)) == (1, 2)
    assert "exited with 9" in result.stdout
    assert cronward("test-alert", "--alert", "slak://x").returncode == 1
    assert (cronward.status("sync")["state"], bool(cronward.status("sync")["undelivered_alerts"])) == ("ok", False)


def test_status_says_when_nobody_would_be_told(cronward, pings):
    cronward("run", "sync", "--", "true")
    assert re.search(r"(?s)Nobody would be told.*alert", cronward("status").stdout)
    assert cronward("test-alert").returncode == 2
    cronward("run", "sync", "--heartbeat", pings.url, "--", "true")
    assert "Nobody" not in cronward("status").stdout


def test_a_success_loads_nothing_that_sends(run):
    imports = run("true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stdout
    assert "cronward.runner.notifier" in imports
    assert importlib.util.find_spec("cronward.notify")  # Under another name it would never be found below.
    assert not re.search(r"\| +(apprise|cronward\.notify|urllib\.request|subprocess|ssl)\b", imports)
