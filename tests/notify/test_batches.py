"""What becomes of each alert of a batch, when the channel is slow, refuses some, or is cut off."""

import asyncio
import threading

import pytest

from cronward.core.alerts.alert import Alert
from cronward.notify.channels import Channel, send
from tests.support.receivers import PagerDuty, Smtp, hosted
from tests.support.system import free_port, wait_for

pytestmark = pytest.mark.usefixtures("use_env")

FAILED = Alert("failed", "sync", "web1", "Upstream said 500.", 1e9)
RECOVERED = FAILED._replace(kind="recovered")
HUNDRED = [FAILED._replace(job=f"job{n}") for n in range(100)]


def fates(receipts):
    return [receipt.fate for receipt in receipts]


def test_incidents_are_sent_side_by_side(tmp_path, use_env):
    together = threading.Barrier(50, timeout=50)

    class Waiting(PagerDuty):
        def answer(self, request):
            together.wait()
            return super().answer(request)

    with hosted(Waiting, tmp_path) as service:
        use_env(service.env)
        assert fates(send(Channel(service.url), HUNDRED, 60)) == ["sent"] * 100
    assert set(service.incidents) == {alert.incident for alert in HUNDRED}


def test_commands_run_side_by_side_and_in_order_within_a_job(tmp_path):
    log = tmp_path / "log"
    command = f'echo $CRONWARD_JOB $CRONWARD_KIND >> {log}; until [ "$(wc -l < {log})" -ge 50 ]; do sleep 0.5; done'
    alerts = [each for alert in HUNDRED[:50] for each in (alert, alert._replace(kind="recovered"))]
    assert fates(send(Channel(command, is_command=True), alerts, 60)) == ["sent"] * 100
    assert [line.split()[1] for line in log.read_text().splitlines()] == ["failed"] * 50 + ["recovered"] * 50


def test_a_refused_alert_holds_up_only_its_own_job():
    channel = Channel('[ "$CRONWARD_KIND" != recovered ]', is_command=True)
    assert fates(send(channel, [RECOVERED, FAILED, HUNDRED[0]], 60)) == ["refused", "untried", "sent"]


def test_results_are_streamed_and_outlive_the_deadline(tmp_path):
    heard = []

    def hear(index, receipt):
        heard.append((index, receipt.fate))

    channel = Channel('[ "$CRONWARD_JOB" != sync ] || sleep 100', is_command=True)
    assert fates(send(channel, [FAILED, RECOVERED, HUNDRED[0]], 4, on_receipt=hear)) == ["unknown", "untried", "sent"]
    assert heard == [(2, "sent"), (0, "unknown"), (1, "untried")]


def test_a_429_part_of_the_way_ends_the_batch_and_each_receipt_is_true(tmp_path, use_env):
    class Limited(PagerDuty):
        def answer(self, request):
            return super().answer(request) if len(self.incidents) < 10 else (429, "{}")

    with hosted(Limited, tmp_path) as service:
        use_env(service.env)
        receipts = send(Channel(service.url), HUNDRED, 60)
    sent = {alert.incident for alert, receipt in zip(HUNDRED, receipts, strict=True) if receipt.arrived}
    assert sent == set(service.incidents)
    assert set(fates(receipts)) == {"sent", "down", "untried"}
    assert fates(receipts).count("untried") == 100 - len(service.attempts)


@pytest.mark.parametrize(
    ("replies", "fate", "retry_after"),
    [
        ([(503, "", {"Retry-After": "120"})], "down", 120),
        ([(429, "", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"})], "down", 0),
        ([(422, ""), (422, "")], "refused", None),
        ([(301, "", {"Location": "/elsewhere"})], "down", None),
    ],
)
def test_an_answer_says_whose_trouble_it_is(webhook, replies, fate, retry_after):
    webhook.replies = replies
    receipts = send(Channel(webhook.url + "?retry=3"), [FAILED, RECOVERED], 60)
    assert {(each.fate, each.retry_after, each.in_digest) for each in receipts} == {(fate, retry_after, True)}


def test_a_request_that_left_and_got_no_answer_has_an_unknown_fate(webhook):
    class Hangup(type(webhook)):
        def answer(self, request):
            raise ConnectionError

    with Hangup() as rude:
        assert fates(send(Channel(rude.url), [FAILED], 60)) == ["unknown"]
    assert fates(send(Channel(f"json://127.0.0.1:{free_port()}"), [FAILED], 60)) == ["down"]


def test_a_proxy_that_never_connects_has_not_sent(webhook, use_env):
    webhook.mode = "black hole"
    use_env({"https_proxy": webhook.address})
    assert fates(send(Channel("jsons://hook.test"), [FAILED], 6)) == ["down"]
    assert [request.method for request in webhook.attempts] == ["CONNECT"]


def test_a_mail_server_that_takes_the_mail_and_answers_late_has_an_unknown_fate():
    class Late(Smtp):
        async def handle_DATA(self, *details):
            await super().handle_DATA(*details)
            await asyncio.sleep(100)

    with Late() as smtp:
        assert fates(send(Channel(smtp.url), [FAILED], 6)) == ["unknown"]
        wait_for(lambda: smtp.messages)


def test_a_refused_cc_address_leaves_the_others_with_one_mail_each():
    with Smtp() as smtp:
        url = smtp.url + ",dev@example.com&cc=unknown@example.com,boss@example.com"
        (receipt,) = send(Channel(url), [FAILED], 60)
    assert receipt[:2] == ("partial", "it reached only some of its recipients: the mail server refused the recipient")
    assert sorted(smtp.recipients) == ["boss@example.com", "dev@example.com", "ops@example.com"]


@pytest.mark.parametrize(("count", "fate"), [(1, "down"), (6, "refused")])
def test_a_digest_that_crashes_its_receiver_is_refused_so_that_its_halves_go_at_once(webhook, count, fate):
    webhook.replies = [(500, "")]
    assert fates(send(Channel(webhook.url), HUNDRED[:count], 60)) == [fate] * count
    assert len(webhook.attempts) == 1
