"""Alerts reach their channels."""

import itertools
import time

from sqlalchemy import select, update

from cronward.monitor.storage.schema import alerts, channel_turns, checks, deliveries
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor, add_checks
from tests.support.receivers import Authority, PagerDuty, Proxy, Slack, Smtp, Webhook, hosted
from tests.support.system import wait_for


def test_channels_are_independent_and_a_failed_delivery_is_tried_again_in_order(tmp_path, database):
    with Webhook() as good, Webhook() as slow, Webhook() as broken:
        slow.mode, broken.mode = "black hole", "down"
        with Monitor(tmp_path, database, alerts=[slow.url, broken.url, good.url]) as monitor:
            ids = [channel["id"] for channel in monitor.api("GET", "channels/").json()["channels"]]
            check, choosy = monitor.create(name="sync"), monitor.create(name="choosy", channels=ids[2])
            monitor.ping(check, "/2", b"the disk is full")
            monitor.ping(check)
            monitor.ping(choosy, "/fail")
            good.wait(3)
            assert good.titles[0] == "sync failed: the disk is full"
            assert f"More: {monitor.url}/checks/" in good.alerts[0]["message"]
            assert len(slow.attempts) <= 1

            failing = deliveries.c.channel_id == ids[1]
            query = select(deliveries.c.tried_at + deliveries.c.backoff, deliveries.c.error).where(failing)
            [(retry_at, error)] = wait_for(lambda: monitor.sql(query.where(deliveries.c.attempts >= 2)))
            assert retry_at > time.time()
            assert "503" in error

            broken.mode = "up"
            monitor.api("DELETE", f"checks/{check['uuid']}")
            monitor.sql(update(deliveries).where(failing).values(backoff=0))
            monitor.ping(choosy)
            broken.wait(2)
            good.wait(4)
            assert broken.titles == good.titles[:2]
            assert len(good.titles) == 4
            assert good.secret not in monitor.log()


def test_hundreds_that_go_down_together_are_a_digest_but_each_has_its_incident(tmp_path):
    with (
        Webhook() as hook,
        hosted(PagerDuty, tmp_path) as pager,
        Monitor(tmp_path, alerts=[hook.url, pager.url], env=pager.env) as monitor,
    ):
        ids = {channel["kind"]: channel["id"] for channel in monitor.api("GET", "channels/").json()["channels"]}
        uuids = add_checks(
            monitor.database,
            300,
            period=1.0,
            grace=1.0,
            counted_from=time.time() - 2,
            channels=lambda n: "*" if n < 7 else ids["webhook"],
        )
        monitor.api("POST", f"checks/{uuids[0]}")  # So that it looks at the deadlines now.
        wait_for(lambda: hook.alerts and len(pager.incidents) == 7)
        assert hook.titles == ["300 alerts: 300 missed"]
        monitor.api("POST", f"checks/{uuids[0]}", {"timeout": 3600})
        monitor.ping({"uuid": uuids[0]})
        wait_for(lambda: len(pager.incidents) == 6)


def test_an_alert_survives_a_kill_and_the_removal_of_its_channel(tmp_path, database):
    with Webhook() as old, Webhook() as new:
        old.mode = "black hole"
        with Monitor(tmp_path, database, alerts=[old.url]) as monitor:
            monitor.ping(monitor.create(name="sync"), "/fail")
            wait_for(lambda: old.attempts)
            monitor.kill()
            monitor.args = ["--alert", new.url]
            monitor.start()
            monitor.wait_until_delivered()
            assert new.titles == ["sync failed: It reported a failure."]


def test_one_wrong_recipient_does_not_flood_the_others(tmp_path):
    with Smtp() as smtp, Monitor(tmp_path, alerts=[f"{smtp.url},unknown@example.com"]) as monitor:
        monitor.ping(monitor.create(), "/fail")
        monitor.wait_until_delivered()
        assert smtp.recipients == ["ops@example.com"]
        assert "only a part" in monitor.log()
        [(attempts, error)] = monitor.sql(select(deliveries.c.attempts, deliveries.c.error))
        assert (attempts, bool(error)) == (1, True)
        with Reader(monitor) as reader:
            reader.log_in()
            assert error in reader.read("/alerts")


def test_a_stop_finishes_the_delivery_that_is_under_way(tmp_path):
    with Webhook() as hook, Monitor(tmp_path, alerts=[hook.url]) as monitor:
        hook.delay = 1
        monitor.ping(monitor.create(), "/fail")
        wait_for(lambda: hook.attempts)
        assert monitor.stop() == 0
        assert monitor.sql(select(deliveries.c.sent_at.is_not(None))) == [(True,)]


def test_a_failure_and_its_recovery_arrive_by_mail_on_slack_and_at_pagerduty(tmp_path):
    authority = Authority(tmp_path)
    with (
        Smtp(authority.context()) as smtp,
        Slack(authority.context(Slack.host)) as slack,
        PagerDuty(authority.context(PagerDuty.host)) as pager,
        Proxy({Slack.host: slack, PagerDuty.host: pager}) as proxy,
        Monitor(tmp_path, alerts=[smtp.url, slack.url, pager.url], env=authority.env | proxy.env) as monitor,
    ):
        check = monitor.create(name="sync")
        monitor.ping(check, "/2", b"the disk is full")
        monitor.wait_until_delivered()
        assert [incident["summary"] for incident in pager.incidents.values()] == ["sync failed: the disk is full"]
        monitor.ping(check)
        monitor.wait_until_delivered()
    titles = ["sync failed: the disk is full", "sync recovered: It succeeded after 1 failure."]
    assert [message["Subject"] for message in smtp.messages] == titles
    assert f"More: {monitor.url}/checks/" in smtp.messages[0].get_content()
    assert ["sync failed" in request.body.decode() for request in slack.requests] == [True, False]
    assert "sync recovered" in slack.requests[1].body.decode()
    assert not pager.incidents


class RateLimited(PagerDuty):
    """It answers its fourth event with 429."""

    def __init__(self, tls):
        super().__init__(tls)
        self._events = itertools.count(1)

    def answer(self, request):
        return (429, "Too many requests") if next(self._events) == 4 else super().answer(request)


def test_after_a_429_only_the_incidents_that_were_not_taken_are_sent_again(tmp_path):
    with hosted(RateLimited, tmp_path) as pager, Monitor(tmp_path, alerts=[pager.url], env=pager.env) as monitor:
        uuids = add_checks(monitor.database, 8, period=1.0, grace=1.0, counted_from=time.time() - 2)
        monitor.api("POST", f"checks/{uuids[0]}")
        wait_for(lambda: len(pager.incidents) == 8)
        monitor.wait_until_delivered()
    assert (len(pager.attempts), len(pager.requests)) == (9, 8)


def test_tests_to_a_failing_channel_neither_delay_nor_bury_the_real_alert(tmp_path):
    real = select(deliveries.c.attempts, deliveries.c.tried_at, deliveries.c.backoff).where(deliveries.c.alert_id == 1)
    tests = select(deliveries.c.attempts).join(alerts).where(alerts.c.kind == "test", deliveries.c.sent_at.is_(None))
    with Webhook() as hook, Monitor(tmp_path, alerts=[hook.url]) as monitor, Reader(monitor) as reader:
        hook.mode = "down"
        reader.log_in()
        monitor.ping(monitor.create(name="sync"), "/fail")
        before = wait_for(lambda: monitor.sql(real.where(deliveries.c.attempts == 2)))
        for _ in range(6):
            reader.submit("/alerts/test", "/alerts")
        wait_for(lambda: monitor.sql(tests) == [(2,)])
        assert monitor.sql(real) == before
        assert "it was outdated" in reader.read("/alerts")
        hook.mode = "up"
        reader.submit("/alerts/test", "/alerts")
        monitor.wait_until_delivered()
    assert [alert["type"] for alert in hook.alerts] == ["info", "failure"]


def test_a_check_that_went_down_with_no_channel_is_told_once_there_is_one(tmp_path):
    with Webhook() as hook, Monitor(tmp_path) as monitor:
        down, well = monitor.create(name="down"), monitor.create(name="well")
        for check, suffix in ((down, "/fail"), (well, "/fail"), (well, "")):
            monitor.ping(check, suffix)
        monitor.args = ["--alert", hook.url]
        for _ in range(2):
            monitor.stop()
            monitor.start()
            monitor.wait_until_delivered()
    assert hook.titles == ["down failed: It reported a failure."]


def test_a_deleted_checks_reminders_are_not_sent_nor_does_a_clock_step_hold_up_its_alert(tmp_path, database):
    with Webhook() as hook, Monitor(tmp_path, database, alerts=[hook.url]) as monitor:
        hook.mode = "down"
        check = monitor.create(name="sync")
        monitor.sql(update(checks).values(remind_every=1.0))
        monitor.ping(check, "/fail")
        monitor.wait_for_alerts(check, 2)
        monitor.api("DELETE", f"checks/{check['uuid']}")
        first = select(deliveries.c.backoff).where(deliveries.c.alert_id == 1)
        wait_for(lambda: monitor.sql(first) != [(0,)] and monitor.sql(select(channel_turns.c.holder)) == [(None,)])
        hook.mode = "up"
        # All that was stored before the clock stepped back by an hour now lies in the future.
        monitor.sql(update(deliveries).values(tried_at=time.time() + 3600))
        monitor.sql(update(channel_turns).values(holder="another", free_at=time.time() + 3600))
        monitor.ping(monitor.create(name="other"), "/fail")
        monitor.wait_until_delivered()
    assert [title.split(":")[0] for title in hook.titles] == ["sync failed", "other failed"]
