"""Delivery to each kind of channel, through the real sender process."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cronward.core.alerts.alert import Alert
from cronward.notify.channels import Channel, send
from tests.support.receivers import Receiver, Smtp, Webhook, hosted
from tests.support.system import alive, free_port, wait_for

pytestmark = pytest.mark.usefixtures("use_env")

LOUD = "<!channel> <@U123> @everyone hi@here @bob <at>Bob</at> [click](http://x.test) <b>bold</b> *bold* ```"
FAILED = Alert("failed", "sync", "web1", "Upstream said 500.", 1e9, exit_code=3, output="one\ntwo", more="see logs")
SHOUTING = FAILED._replace(reason=LOUD, output=LOUD)
RECOVERED = FAILED._replace(kind="recovered", reason="")


def receipt(url, alert=FAILED):
    return send(Channel(url), [alert], 60)[0]


def deliver(url, alerts=FAILED):
    """None if all were sent, or else the first cause."""
    receipts = send(Channel(url), alerts if isinstance(alerts, list) else [alerts], 60)
    return next((each.cause for each in receipts if each.fate != "sent"), None)


def run_command(command, alert=FAILED, timeout=60):
    return send(Channel(command, is_command=True), [alert], timeout)[0]


def test_a_webhook_gets_the_title_the_body_and_the_type(webhook):
    assert deliver(webhook.url) is None
    (alert,) = webhook.alerts
    assert (alert["title"], alert["type"]) == ("sync failed on web1: Upstream said 500.", "failure")
    assert alert["message"].endswith("one\ntwo\n\nMore: see logs")


def test_many_alerts_are_one_digest(webhook):
    assert deliver(webhook.url, [FAILED._replace(job=f"job{n}") for n in range(300)]) is None
    assert webhook.titles == ["300 alerts on web1: 300 failed. Upstream said 500."]


def test_mail_is_plain_text_and_gains_no_header(authority, use_env):
    use_env(authority.env)
    with Smtp(authority.context()) as smtp:
        assert deliver(smtp.url, FAILED._replace(reason="é\r\nBcc: x@example.org", output=LOUD + "\n.\nend")) is None
    (message,) = smtp.messages
    assert message["Subject"] == "sync failed on web1: é Bcc: x@example.org"
    assert (message["Bcc"], smtp.recipients, message.get_content_type()) == (None, ["ops@example.com"], "text/plain")
    assert LOUD + "\n.\nend" in message.get_content().replace("\r\n", "\n")


def test_mail_errors_name_their_cause(authority, use_env):
    with Smtp(authority.context()) as smtp:
        assert "certificate is not trusted" in deliver(smtp.url)
        use_env(authority.env)
        assert "535; check the user and password" in deliver(smtp.url.replace(smtp.password, "wrong"))
        smtp.mode = "down"
        assert "451" in deliver(smtp.url)
    assert not smtp.messages


def test_one_wrong_recipient_does_not_make_the_others_get_it_again():
    with Smtp() as smtp:
        fate, error, *_ = receipt(smtp.url + ",unknown@example.com")
        assert receipt(smtp.url.replace("ops@", "unknown@")).fate == "down"
    assert fate == "partial"
    assert error == "it reached only some of its recipients: the mail server refused the recipient"
    assert smtp.recipients == ["ops@example.com"]


def test_an_alert_that_is_refused_for_its_text_is_sent_without_it(webhook):
    webhook.replies = [(403, "Blocked by the firewall")]
    with Smtp() as smtp:
        for url in (smtp.url, webhook.url):
            assert deliver(url, FAILED._replace(output="BUY NOW")) is None
    assert [message["Subject"] for message in smtp.messages] == webhook.titles == ["sync failed on web1"]
    assert webhook.alerts[0]["message"].endswith("left out.\n\nMore: see logs")


def test_slack_gets_no_mention_and_no_markup(slack, use_env):
    use_env(slack.env)
    assert deliver(slack.url, SHOUTING) is None
    message = slack.requests[0].json
    assert message["mrkdwn"] is False
    assert message["attachments"][0]["title"].startswith("sync failed on web1: ")
    assert not re.search(r"<|@(everyone|here|bob)", json.dumps(message, ensure_ascii=False))
    assert deliver(slack.url + "x") == "it answered HTTP 403 Forbidden; check its credentials"


def test_discord_gets_one_code_block_that_fits(tmp_path, use_env):
    with hosted(Receiver, tmp_path, "discord.com") as discord:
        use_env(discord.env)
        assert deliver(f"discord://{'1' * 18}/{'t' * 64}", SHOUTING._replace(output=f"{LOUD}\n" * 99 + "last")) is None
    content = discord.requests[0].json["content"]
    assert len(content) <= 2000
    assert content.startswith("```\nsync failed")
    assert content.endswith("last\n\nMore: see logs\n```")
    assert content.count("```") == 2
    assert not re.search(r"<@|@(everyone|here|bob)", content)


def test_mattermost_gets_one_code_block():
    with Receiver() as mattermost:
        assert deliver(f"mmost://127.0.0.1:{mattermost.port}/{'t' * 26}", SHOUTING) is None
    text = mattermost.requests[0].json["text"]
    assert (text[:3], text[-3:], text.count("```")) == ("```", "```", 2)
    assert not re.search(r"@(everyone|here|bob)", text)


def test_teams_gets_no_job_text_unescaped(tmp_path, use_env):
    with hosted(Receiver, tmp_path, "teams.test") as teams:
        use_env(teams.env)
        assert deliver("workflows://teams.test:443/workflowid/signature", SHOUTING) is None
    blocks = [block["text"] for block in teams.requests[0].json["attachments"][0]["content"]["body"]]
    assert blocks[0] == "sync failed on web1"
    assert "\\*bold\\*" in blocks[1]
    assert not re.search(r"<at>|\]\(|(?<!\\)\*", blocks[1])


def test_telegram_gets_no_job_text_unescaped(tmp_path, use_env):
    with hosted(Receiver, tmp_path, "api.telegram.org") as telegram:
        use_env(telegram.env)
        assert deliver("tgram://123456789:abcdefg_hijklmnop/42", SHOUTING) is None
    text = telegram.requests[0].json["text"]
    assert text.count("&lt;b&gt;bold") == 2
    assert not re.search(r"<b>bold|@(everyone|bob)", text)


def test_a_pagerduty_incident_is_resolved_by_its_own_recovery_only(pagerduty, use_env):
    use_env(pagerduty.env)
    others = [FAILED._replace(user="alice"), FAILED._replace(host="web2")]
    assert deliver(pagerduty.url, [FAILED._replace(output="x" * 5000), FAILED._replace(reminder=True), *others]) is None
    assert len(pagerduty.incidents) == 3
    incident = pagerduty.incidents[FAILED.incident]
    assert (incident["summary"], incident["severity"]) == ("sync failed on web1: Upstream said 500.", "critical")
    assert "Exit code: 3" in incident["custom_details"]["details"]
    assert deliver(pagerduty.url, RECOVERED) is None
    assert set(pagerduty.incidents) == {alert.incident for alert in others}


def test_a_pagerduty_test_resolves_itself_and_nothing_else(pagerduty, use_env):
    use_env(pagerduty.env)
    assert deliver(pagerduty.url + "?dedup=mine", [FAILED, FAILED._replace(kind="test")]) is None
    assert [request.json["event_action"] for request in pagerduty.requests] == ["trigger", "trigger", "resolve"]
    assert set(pagerduty.incidents) == {f"mine-{FAILED.incident}"}


def test_a_key_in_the_url_does_not_let_one_job_resolve_another(pagerduty, use_env):
    use_env(pagerduty.env)
    other = FAILED._replace(job="backup")
    for batch in ([FAILED, other], [RECOVERED]):
        assert deliver(pagerduty.url + "?dedup=mine", batch) is None
    assert set(pagerduty.incidents) == {f"mine-{other.incident}"}


def test_pagerduty_errors_hold_no_key(pagerduty, use_env):
    use_env(pagerduty.env)
    assert deliver(pagerduty.url.replace("R0UT", "XXXX")) == "it answered HTTP 400 Bad Request"
    use_env({"https_proxy": f"http://127.0.0.1:{free_port()}"})
    assert deliver(pagerduty.url) == "connection refused"


def test_a_certificate_is_verified(authority, use_env):
    with Webhook(authority.context()) as webhook:
        assert "certificate is not trusted" in deliver(webhook.url)
        use_env(authority.env)
        assert deliver(webhook.url) is None
    assert len(webhook.attempts) == 1


@pytest.mark.parametrize(
    ("url", "hint"),
    [
        ("slak://S3cret", "Did you mean slack?"),
        ("slack://S3cret", "missing or invalid"),
        ("https://127.0.0.1/S3cret", "jsons://"),
        ("S3cret@example.com", "mailtos://"),
        ("json://127.0.0.1/S3cret\n", "line break"),
    ],
)
def test_a_malformed_url_is_a_permanent_error(url, hint):
    fate, error, *_ = receipt(url)
    assert fate == "malformed"
    assert hint in error
    assert "s3cret" not in f"{error} {Channel(url).label} {Channel(url)}".lower()


def test_an_outage_is_not_permanent(webhook):
    webhook.mode = "down"
    fate, error, *_ = receipt(webhook.url + "?optional=yes")
    assert "503" in error
    assert fate == "down"


def senders():
    return [child for child in psutil.Process().children() if "notify.sender" in str(child.as_dict(["cmdline"]))]


def test_a_dripping_server_cannot_stretch_the_deadline_and_ps_shows_no_url(webhook):
    webhook.mode = "drip"
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, Channel(webhook.url), [FAILED], 3)
        (sender,) = wait_for(senders)
        assert webhook.secret not in f"{sender.cmdline()} {sender.environ()}"
        assert sending.result(timeout=20)[0].cause == "it did not finish within 3s"
    assert not alive(sender.pid)


def test_the_sender_imports_nothing_from_the_current_directory(webhook, tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert deliver(webhook.url) is None


def test_a_command_gets_text_and_fields_but_nothing_of_the_run(tmp_path, use_env, capfd):
    use_env({"CRONWARD_MONITOR": "m", "CRONWARD_ALERT": "a", "CRONWARD_RUN_ID": "r", "CRONWARD_STATE_DIR": "s"})
    alert = FAILED._replace(reason=f"$(touch {tmp_path}/ran) \0 \udcff", run_id="42")
    command = f"cat > {tmp_path}/text; env -0 > {tmp_path}/env; echo noise; echo noise >&2"
    assert run_command(command, alert).fate == "sent"
    env = dict(item.split("=", 1) for item in (tmp_path / "env").read_text().split("\0") if item)
    assert (tmp_path / "text").read_text().startswith("sync failed on web1: $(touch")
    assert [env[f"CRONWARD_{name}"] for name in ("JOB", "KIND", "EXIT_CODE", "RUN")] == ["sync", "failed", "3", "42"]
    assert env["CRONWARD_STATE_DIR"] == "s"
    assert not {"CRONWARD_MONITOR", "CRONWARD_ALERT", "CRONWARD_RUN_ID"} & set(env)
    assert not (tmp_path / "ran").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("command", "error"),
    [("exit 4", "exited with 4"), ("no-such-S3cret", "not found"), ("kill $$", "signal 15"), ("a\0", "be started")],
)
def test_a_command_that_fails_says_how(command, error):
    answer = run_command(command).cause
    assert error in answer
    assert "S3cret" not in answer


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    started = time.monotonic()
    error = run_command(f"sleep 100 & echo $! > {tmp_path}/pid; wait", timeout=3).cause
    assert error == "it did not finish within 3s"
    assert time.monotonic() - started < 30
    wait_for(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_a_command_may_leave_a_mailer_running(tmp_path):
    assert run_command(f"sleep 100 & echo $! > {tmp_path}/pid").fate == "sent"
    mailer = psutil.Process(int((tmp_path / "pid").read_text()))
    assert alive(mailer.pid)
    mailer.kill()


@pytest.mark.parametrize("channel", [Channel("command:rm x"), Channel("url:x", is_command=True), Channel("a://b")])
def test_the_stored_form_never_turns_a_url_into_a_command(channel):
    assert Channel.from_stored(channel.stored) == channel
