"""A released monitor's database, and a released host's pings."""

import re

import psycopg
import pytest

from tests.released.stored import (
    BASE_URL,
    CHANNEL,
    MADE_AT,
    OPEN_RUN,
    OPENED_AT,
    alerts_in,
    assert_kept,
    load_sqlite,
    replay,
)
from tests.support.clock import set_to
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor
from tests.support.system import wait_for

REASON = "Error: the orders API returned a 500"


def new_monitor(folder, database, at):
    env = set_to(at) | {"ALERTS": str(folder / "alerts")}
    return Monitor(folder, database, args=["--alert-command", CHANNEL, "--base-url", BASE_URL], env=env)


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def shown(release, kind):
    return release.json(f"monitor-{kind}.json")


@pytest.fixture
def upgraded(request, tmp_path, release, kind, shown):
    """The current monitor on the old database. It is given no credentials, so only the stored ones can work."""
    dump = release.text(f"monitor-{kind}.sql")
    if kind == "sqlite":
        load_sqlite(database := tmp_path / "monitor.db", dump)
    else:
        with psycopg.connect(database := request.getfixturevalue("postgres").new_database()) as connection:
            connection.execute(dump)
    monitor = new_monitor(tmp_path, database, OPENED_AT)
    for variable in ("PING_KEY", "API_KEY", "READ_KEY", "ADMIN_PASSWORD"):
        del monitor.env[f"CRONWARD_{variable}"]
    vars(monitor).update(shown["credentials"])
    with monitor:
        yield monitor
        assert "Traceback" not in monitor.log()


def test_the_monitor_goes_on_from_its_database(upgraded, shown, tmp_path):
    """One test with several steps, because a monitor is slow to start."""
    checks = {item["check"]["name"]: item["check"] for item in shown["checks"]}
    everything_is_shown(upgraded, shown, checks)
    the_credentials_work(upgraded, shown, checks)
    the_alerts_go_on(upgraded, checks["bad"], tmp_path / "alerts")
    the_open_run_ends(upgraded, checks["Open run"])
    assert upgraded.create(name="newcomer")["status"] == "new"


def everything_is_shown(monitor, shown, checks):
    # The time that the monitor was down is added to what is due.
    assert_kept(monitor.checks(), list(checks.values()), changeable=("next_ping",))
    for item in shown["checks"]:
        assert_kept(monitor.pings(item["check"]), item["pings"])
        assert_kept(monitor.flips(item["check"]), item["flips"])
        assert monitor.http.get(item["check"]["badge_url"].removeprefix(BASE_URL)).status_code == 200
    assert monitor.api("GET", f"checks/{checks['bad']['uuid']}/pings/2/body").text.startswith(REASON)
    assert [check["name"] for check in monitor.checks(tag="shop")] == ["Open run"]


def the_credentials_work(monitor, shown, checks):
    assert monitor.http.post(f"/ping/{monitor.ping_key}/{checks['good']['slug']}").status_code == 200
    assert len(monitor.api("GET", "checks/", key=monitor.read_key).json()["checks"]) == len(checks)
    assert monitor.api("POST", "checks/", {}, key=monitor.read_key).status_code == 401
    with Reader(monitor) as newcomer, Reader(monitor, cookies=shown["cookies"]) as still_logged_in:
        assert newcomer.get("/").is_redirect
        newcomer.log_in()
        assert set(newcomer.names()) == set(still_logged_in.names()) == set(checks)


def the_alerts_go_on(monitor, failing, alerts):
    wait_for(lambda: alerts.exists() and REASON in alerts.read_text())
    monitor.ping(failing)
    wait_for(lambda: "recovered bad" in alerts_in(alerts), timeout=60)
    assert [alert for alert in alerts_in(alerts) if alert.endswith(" bad")] == ["failed bad", "recovered bad"]


def the_open_run_ends(monitor, check):
    assert check["started"]
    monitor.ping(check, rid=OPEN_RUN)
    ended = monitor.check(check)
    assert (ended["status"], ended["started"]) == ("up", False)
    assert monitor.pings(check)[0]["duration"] > 9 * 60


def test_the_pings_of_a_released_host_mean_what_they_meant(release, tmp_path):
    with new_monitor(tmp_path, None, MADE_AT) as monitor:
        for ping in release.json("pings.json"):
            assert replay(monitor, ping).status_code in (200, 201), ping["target"]
        checks = {check["slug"].removeprefix("web1--root--"): check for check in monitor.checks()}
        expected = {
            "registered": {"status": "new", "schedule": "30 4 * * 1", "tz": "Asia/Tokyo"},
            "good": {"status": "up", "host": "web1", "schedule": "0 3 * * *", "grace": 7200, "run_limit": 1200},
            "bad": {"status": "down", "reason": REASON},
            "tolerated": {"alert_after": 3, "remind_every": "never"},
            "slow": {"status": "down", "reason": "Timed out after 0.2s, the limit set by --timeout."},
            "stopped": {"started": False, "n_pings": 3},
            "paused": {"status": "paused"},
            "resumed": {"status": "new", "paused_until": None},
            "shop-shared-04d5a48c": {"status": "up"},
        }
        assert set(checks) == set(expected)
        assert_kept([checks[name] for name in expected], list(expected.values()))
        assert checks["paused"]["paused_until"].startswith("2026-09-20T04:00")
        assert [ping["exit_code"] for ping in monitor.pings(checks["bad"])] == [3, None]

        # Alerts go out in order, so when this one has come, all have.
        monitor.ping(monitor.create(name="the-last"), "/fail")
        alerts = tmp_path / "alerts"
        told = wait_for(lambda: alerts.exists() and "the-last" in (text := alerts.read_text()) and text, timeout=60)
        assert [name for name in expected if re.search(rf"\b{name}\b", told)] == ["bad", "slow"]
