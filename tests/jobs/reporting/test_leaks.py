"""What must not leave the machine, and what must not be shown on it."""

import stat
import subprocess

import pytest

from tests.support.receivers import Webhook


def everything_sent(*receivers):
    requests = [request for receiver in receivers for request in receiver.attempts]
    assert all(receiver.attempts for receiver in receivers)
    return "\n".join(f"{request.query} {request.body.decode()}" for request in requests)


def test_alerts_and_pings_carry_masked_text(cronward, run, webhook, pings):
    script = f'echo "Error: login $DB_PASSWORD refused"; echo mysql://app:hunter2hunter2@db/shop {webhook.url}; exit 1'
    run(
        script,
        "--monitor",
        pings.url,
        "--alert-command",
        "{ cat; env | grep ^CRONWARD_; } > text",
        env={"DB_PASSWORD": "tr0ub4dor&3"},
    )
    sent = everything_sent(webhook, pings) + (cronward.folder / "text").read_text()
    assert sent.count("login *** refused") >= 3
    assert not [secret for secret in ("tr0ub4dor", "hunter2", webhook.secret) if secret in sent]


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("echo 'PHP Fatal error: JOBTEXT in /a.php on line 1'; exit 255", []),
        ("echo JOBTEXT", ["--fail-on-output", "JOB"]),
        ("echo JOBTEXT; sleep 60", ["--warn-after", "0.3s", "--timeout", "1s"]),
    ],
)
def test_no_alert_output_leaves_out_all_job_text(run, webhook, pings, script, options):
    run(script, "--no-alert-output", "--monitor", pings.url, *options)
    assert "JOBTEXT" not in everything_sent(webhook, pings)


def test_no_alert_output_leaves_the_commands_out_of_a_clash(cronward, run, webhook):
    cronward.hold("sync", "--no-alert-output")
    run("echo JOBTEXT", "--no-alert-output")
    assert "JOBTEXT" not in everything_sent(webhook)


@pytest.mark.parametrize(
    ("script", "options", "told"),
    [
        ("echo CUSTOMER; echo 'lost connection' >&2; exit 2", [], "lost connection"),
        ("echo CUSTOMER; exit 2", [], "code 2"),
        ("echo CUSTOMER; echo 'PHP Fatal error:  Out of memory in /a.php on line 1'; exit 255", [], "Out of memory"),
        ("echo CUSTOMER", ["--expect-output", "Dump completed"], "Dump completed"),
        ("echo CUSTOMER; sleep 60", ["--warn-after", "0.3s", "--timeout", "1s"], "--timeout"),
    ],
)
def test_a_stdout_that_is_data_stays_on_the_machine(cronward, run, webhook, pings, script, options, told):
    with (cronward.folder / "dump.sql").open("w") as dump:
        run("echo CUSTOMER", "--monitor", pings.url, stdout=dump, stderr=subprocess.PIPE)
        run(script, "--monitor", pings.url, *options, stdout=dump, stderr=subprocess.PIPE)
    sent = everything_sent(webhook, pings)
    assert told in sent
    assert "CUSTOMER" not in sent


def test_no_command_shows_a_url_and_only_private_files_hold_one(cronward, run, webhook, pings):
    webhook.mode, pings.replies = "down", [(404,)] * 9
    options = ["--heartbeat", pings.url, "--monitor", pings.base, "--log-file", "job.log"]
    results = [run("true", *options, umask=0), run("exit 1", *options, umask=0)]
    for command in ("status", "status sync", "status --json", "history sync", "logs sync", "watch", "test-alert sync"):
        results.append(cronward(*command.split(), stderr=subprocess.STDOUT))
    shown = "".join(result.stdout for result in results) + (cronward.folder / "job.log").read_text()
    assert "404" in shown
    assert "503" in shown
    secrets = (webhook.secret, pings.secret, pings.key)
    assert not [secret for secret in secrets if secret in shown]
    files = [path for path in cronward.state.rglob("*") if path.is_file()]
    holders = [path for path in files if any(secret.encode() in path.read_bytes() for secret in secrets)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}


@pytest.mark.parametrize(
    ("line", "config"),
    [
        (["--alret", "URL"], ""),
        (["--alret=URL"], ""),
        (["URL"], ""),
        (["--timeout", "URL"], ""),
        (["--alert-after", "--alert=URL"], ""),
        ([], "[jobs.sync]\nalert = URL"),
        ([], '[jobs.sync]\nalert = [["URL"]]'),
        ([], '[jobs.sync]\nalerts = "URL"'),
        ([], '[jobs.sync]\nmonitor = ["URL"]'),
    ],
)
def test_a_mistake_beside_a_url_does_not_quote_it(cronward, line, config):
    url = "json://127.0.0.1:1/T0kenT0kenT0ken"
    cronward.config.write_text(config.replace("URL", url))
    options = [word.replace("URL", url) for word in line]
    result = cronward("run", "sync", "--alert-command", "cat > text", *options, "--", "true")
    assert result.returncode == 125
    assert "T0kenT0ken" not in result.stderr + cronward.log() + (cronward.folder / "text").read_text()


def test_the_url_of_one_job_is_not_in_the_log_of_the_job_that_retries_it(cronward):
    with Webhook() as down:
        down.mode = "down"
        cronward("run", "sync", "--alert", down.url, "--", "false")
        result = cronward("run", "other", "--log-file", "other.log", "--", "true")
    shown = result.stderr + (cronward.folder / "other.log").read_text()
    assert "503" in shown
    assert down.secret not in shown
