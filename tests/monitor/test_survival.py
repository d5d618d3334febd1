"""Kills, downtime, a database that fails, and two instances."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from sqlalchemy import func, select, text, update

from cronward.core.times import HOUR
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import alerts, checks, pings
from tests.support.clock import shifted
from tests.support.monitor import Monitor, add_checks
from tests.support.receivers import PingEndpoint, Webhook
from tests.support.system import wait_for


def test_a_kill_under_load_loses_no_acknowledged_ping_or_alert_and_the_downtime_blames_nobody(tmp_path, database):
    with Monitor(tmp_path, database) as monitor:
        uuids, acknowledged = add_checks(database, 2000, period=100.0 * HOUR), []
        alive, dead = (monitor.create(name=name, timeout=1800, grace=1) for name in ("alive", "dead"))

        def fail_each(share):
            with contextlib.suppress(httpx.TransportError):
                for uuid in share:
                    monitor.ping({"uuid": uuid}, "/fail")
                    acknowledged.append(uuid)

        with ThreadPoolExecutor(8) as pool:
            senders = [pool.submit(fail_each, uuids[first::8]) for first in range(8)]
            wait_for(lambda: len(acknowledged) > 100)
            monitor.kill()
        assert [sender.result() for sender in senders] == [None] * 8
        monitor.env |= shifted(HOUR)
        monitor.start()

        pinged = {uuid for (uuid,) in monitor.sql(select(checks.c.uuid).join(pings))}
        alerted = [uuid for (uuid,) in monitor.sql(select(checks.c.uuid).join(alerts))]
        assert set(acknowledged) <= pinged
        assert sorted(alerted) == sorted(pinged)
        [(notice,)] = monitor.sql(select(alerts.c.summary).where(alerts.c.check_id.is_(None)))
        assert "It was down for 1h" in notice
        assert "2 checks" in notice

        monitor.ping(alive)
        monitor.api("POST", f"checks/{dead['uuid']}", {"timeout": 1})
        assert [alert.kind for alert in monitor.wait_for_alerts(dead, 1)] == ["missed"]
        assert monitor.raised(alive) == []


def test_while_it_cannot_store_it_answers_503_and_stops_its_heartbeat(tmp_path, database):
    waits = {"storage.database.PATIENCE": 1}
    with (
        PingEndpoint() as outside,
        Monitor(
            tmp_path, database, args=["--heartbeat", outside.url, "--heartbeat-every", "1s"], waits=waits
        ) as monitor,
    ):
        check = monitor.create(timeout=3600, grace=1)
        outside.wait(1)

        def block(connection):
            if connection.dialect.name == "postgresql":
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                connection.execute(text("LOCK TABLE server, pings IN EXCLUSIVE MODE"))
            assert monitor.http.get(check["ping_url"]).status_code == 503
            assert monitor.http.get("/health").status_code == 503
            beats, two_more_due = len(outside.attempts), time.monotonic() + 2.1
            while time.monotonic() < two_more_due:
                assert monitor.http.get(check["ping_url"]).status_code == 503
            assert len(outside.attempts) <= beats + 1  # One may have been on its way.
            # It fell due while its pings were being refused.
            due = time.time() - 2
            connection.execute(update(checks).values(counted_from=due - 3600, due_at=due, wake_at=due + 1))

        with contextlib.closing(Database(monitor.database)) as other_program:
            other_program.write_now(block)
        monitor.wait_until_healthy()
        outside.wait(len(outside.requests) + 1)
        monitor.ping(check)
        assert (monitor.check(check)["n_pings"], monitor.raised(check)) == (1, [])
        assert check["uuid"] not in monitor.log()


def test_a_frozen_database_is_answered_with_503_and_reported_without_it(tmp_path, postgres, postgres_database):
    waits = {"writer_loop.STUCK": 3, "service.OUTAGE_REPORTED_AFTER": 1}
    with Webhook() as hook, Monitor(tmp_path, postgres_database, alerts=[hook.url], waits=waits) as monitor:
        check = monitor.create()
        with postgres.frozen():
            assert monitor.http.get(check["ping_url"]).status_code == monitor.http.get("/health").status_code == 503
            assert "It is refusing pings" in hook.wait(1)[0]["title"]
        monitor.wait_until_healthy()
        monitor.ping(check)


def test_two_instances_send_each_alert_once_and_one_survives_the_other(tmp_path, postgres_database):
    with Webhook() as hook, contextlib.ExitStack() as stack:
        first, second = both = [Monitor(tmp_path, postgres_database, alerts=[hook.url]) for _ in range(2)]
        for monitor in both:
            stack.push(monitor).launch()
        for monitor in both:
            monitor.wait_until_healthy()

        def create(number):
            return both[number % 2].http.get(f"/ping/{first.ping_key}/job-{number // 4}?create=1").status_code

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(create, range(80))) == [200] * 60 + [201] * 20
        assert second.sql(select(func.count(), func.sum(checks.c.n_pings))) == [(20, 80)]

        first.create(name="seen-by-both", timeout=1, grace=1)
        hook.wait(1)
        second.wait_until_delivered()
        first.create(name="left-behind", timeout=1, grace=2)
        first.kill()
        wait_for(lambda: any("left-behind missed" in title for title in hook.titles))
        second.wait_until_delivered()
        assert [title.split()[0] for title in hook.titles if "missed" in title] == ["seen-by-both", "left-behind"]


def test_an_instance_takes_over_the_alert_that_another_died_sending(tmp_path, postgres_database):
    waits = {"storage.channel_turns.TURN": 2}
    with Webhook() as hook, Monitor(tmp_path, postgres_database, alerts=[hook.url], waits=waits) as first:
        hook.mode = "black hole"
        first.ping(first.create(name="sync"), "/fail")
        wait_for(lambda: hook.attempts)
        hook.mode = "up"
        with Monitor(tmp_path, postgres_database, alerts=[hook.url]) as second:
            first.kill()
            second.wait_until_delivered()
        assert hook.titles == ["sync failed: It reported a failure."]
