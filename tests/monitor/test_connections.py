"""Idle, slow and oversized requests, poolers, and a clock that steps."""

import contextlib
import resource
import socket
import sqlite3
import struct
import time

import pytest
from sqlalchemy import select

from cronward.core.errors import CronwardError
from cronward.core.times import DAY
from cronward.monitor import clock
from cronward.monitor.connections import HEADERS_PATIENCE
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import alerts
from tests.support.clock import shifted
from tests.support.monitor import Monitor
from tests.support.system import wait_for

SHORT = {"connections.HEADERS_PATIENCE": 1, "connections.REQUEST_PATIENCE": 2}


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Monitor(tmp_path_factory.mktemp("impatient"), waits=SHORT) as running:
        yield running
        assert "Traceback" not in running.log()


def connect(monitor, first=b""):
    client = socket.create_connection(("127.0.0.1", monitor.port), timeout=30)
    client.sendall(first)
    return client


def test_idle_and_slow_connections_are_closed(impatient):
    beginnings = [
        b"",
        b"GET /health HTTP/1.1\r\nX-Slow: ",
        b"GET /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nX-Slow: ",
        b"POST /api/v3/checks/ HTTP/1.1\r\nContent-Length: 9000\r\n\r\n",
        b"GET /health HTTP/1.1\r\n\r\nPOST /api/v3/checks/ HTTP/1.1\r\nContent-Length: 9000\r\n\r\n",
    ]
    clients = [connect(impatient, first) for first in beginnings]

    def is_closed(client, first):
        try:
            client.sendall(b"a" if first else b"")
            client.setblocking(False)
            return client.recv(9000) == b""
        except BlockingIOError:
            return False
        except ConnectionError:
            return True

    wait_for(lambda: all(list(map(is_closed, clients, beginnings))))
    for client in clients:
        client.close()


def test_an_early_answer_gives_a_slow_body_no_more_time(tmp_path):
    waits = {"web.pings.BODY_PATIENCE": 0.2, "connections.REQUEST_PATIENCE": 1}
    with Monitor(tmp_path, waits=waits) as monitor:
        head = f"POST /ping/{monitor.create(name='j')['uuid']} HTTP/1.1\r\nContent-Length: 9000\r\n\r\na"
        with connect(monitor, head.encode()) as client, contextlib.suppress(ConnectionError):
            assert client.recv(9000).startswith(b"HTTP/1.1 200 ")
            client.sendall(b"a")
            client.settimeout(HEADERS_PATIENCE - 1)
            while client.recv(9000):
                pass


@pytest.mark.parametrize(
    "head", [b"/ HTTP/1.1\r\nX: " + b"a" * 900_000, b"/ HTTP/1.1\r\n" + b"X: a\r\n" * 9000, b"/" + b"a" * 40_000],
    ids=["one", "many", "address"],
)  # fmt: skip
def test_large_headers_are_refused(impatient, head):
    with connect(impatient, b"GET " + head) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 431 ")


def test_large_bodies_and_ordinary_headers_are_taken(impatient):
    address = f"/ping/{impatient.create(name='large')['uuid']}"
    assert impatient.http.post(address, content=b"a" * 900_000, headers={"Cookie": "a" * 30_000}).status_code == 200


def test_silent_connections_make_way_for_pings(tmp_path):
    waits = {"connections.MOST_CONNECTIONS": 20}
    with Monitor(tmp_path, waits=waits) as monitor, contextlib.ExitStack() as stack:
        check = monitor.create(name="j")
        for _ in range(60):
            stack.enter_context(connect(monitor))
        monitor.ping(check)
        monitor.wait_until_healthy()


def test_time_without_room_for_connections_is_downtime(tmp_path):
    with Monitor(tmp_path) as monitor:
        check = monitor.create(name="j", timeout=3600, grace=4)
        monitor.ping(check)
        monitor.age(check, 3600)
        limits = resource.prlimit(monitor.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(monitor.process.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
        wait_for(lambda: "no room for more connections" in monitor.log())
        time.sleep(4.5)  # Its deadline passes.
        resource.prlimit(monitor.process.pid, resource.RLIMIT_NOFILE, limits)
        wait_for(lambda: "checks excused: 1" in monitor.log())
        assert (monitor.check(check)["status"], monitor.raised(check)) == ("up", [])


def test_two_instances_work_through_a_pooler(tmp_path, pgbouncer):
    with Monitor(tmp_path, pgbouncer.url) as first, Monitor(tmp_path, pgbouncer.url) as second:
        check = first.create(name="j")
        for monitor in [first, second] * 15:
            monitor.ping(check)
        assert second.check(check)["n_pings"] == 30
        assert "cannot be used" not in first.log() + second.log()


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CronwardError, match=r"needs SQLite 3\.35"):
        Database(str(tmp_path / "monitor.db"))


@pytest.mark.parametrize("step", [DAY, -DAY])
def test_a_step_of_the_clock_is_followed_only_if_it_lasts(monkeypatch, step):
    def at(uptime, shift):
        monkeypatch.setattr(clock, "_uptime", lambda: uptime)
        monkeypatch.setattr(time, "time", lambda: 10 * DAY + uptime + shift)

    at(100, 0)
    steady, seen = clock.SteadyClock(), []
    for uptime, shift in [(101, step), (103, step), (104, 0), (200, step), (209, step), (211, step), (212, step)]:
        at(uptime, shift)
        seen.append(steady.now() - 10 * DAY - uptime)
    assert (seen, steady.steps) == ([0, 0, 0, 0, 0, step, step], 2)


def test_a_step_forward_that_lasts_is_not_called_downtime(tmp_path):
    (step := tmp_path / "step").write_bytes(bytes(8))
    env = shifted(0) | {"TEST_CLOCK_STEP_FILE": str(step)}
    with Monitor(tmp_path, env=env, waits={"clock.SETTLES_AFTER": 1}) as monitor:
        with step.open("r+b") as file:
            file.write(struct.pack("q", int(DAY)))
        [(notice,)] = wait_for(lambda: monitor.sql(select(alerts.c.summary)))
    assert "Its clock stepped forward by 1d" in notice


def test_a_start_with_the_clock_a_day_ahead_puts_off_no_deadline(tmp_path):
    with Monitor(tmp_path) as monitor:
        check = monitor.create(name="dead", timeout=3600, grace=60)
        monitor.ping(check)
        monitor.stop()
        right, monitor.env = monitor.env, monitor.env | shifted(DAY)
        monitor.start()
        monitor.stop()
        monitor.env = right
        monitor.start()
        monitor.age(check, 3661)
        monitor.wait_for_status(check, "down")
