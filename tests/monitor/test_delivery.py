"""Alerts reach their channels."""

import time

from sqlalchemy import select, update

from cronward.monitor.storage.schema import channel_turns, deliveries
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor, add_checks
from tests.support.receivers import PagerDuty, Smtp, Webhook, hosted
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

            turn = channel_turns.c.channel_id == ids[1]
            [(free_at,)] = wait_for(
                lambda: monitor.sql(select(channel_turns.c.free_at).where(turn, channel_turns.c.failures == 2))
            )
            assert free_at > time.time()
            [(error,)] = monitor.sql(select(deliveries.c.error).where(deliveries.c.attempts == 2))
            assert "503" in error

            broken.mode = "up"
            monitor.api("DELETE", f"checks/{check['uuid']}")
            monitor.sql(update(channel_turns).where(turn).values(free_at=0))  # The backoff is over.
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
        assert monitor.sql(select(channel_turns.c.failures)) == [(0,)]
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
