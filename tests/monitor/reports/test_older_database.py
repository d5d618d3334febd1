"""What an older monitor's pings and flips show is counted into the totals."""

import contextlib
import dataclasses
from datetime import UTC, date, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, insert, select

from cronward.core.times import DAY, HOUR
from cronward.monitor.reports.formats import as_items
from cronward.monitor.reports.reading import read_report
from cronward.monitor.storage import schema, setup
from cronward.monitor.storage.check_transaction import new_check
from cronward.monitor.storage.database import Database
from tests.support.clock import epoch

FIRST = epoch("2026-09-01T23:00Z")  # The 2nd in Berlin.
FLIPS = [(0, "up", ""), (1, "down", "Error: long ago"), (2, "down", "Late."), (2, "missed", "Late."), (5, "down", "x")]
PINGS = [
    (4, {"kind": "success", "outcome": "success", "rid": "a", "duration": 10, "host": "web1"}),
    (4, {"kind": "success", "outcome": "success", "rid": "a", "host": "web1"}),
    (5, {"kind": "fail", "outcome": "failed", "reason": "Error: full", "body": b"\0password=hunter2hunter2 \xff"}),
    (6, {"kind": "start", "outcome": "hung", "rid": "b", "reason": "It has not ended."}),
    (6, {"kind": "log", "reason": "Its lock is held."}),
    (7, {"kind": "start", "outcome": "hung", "rid": "c", "reason": "It has not ended."}),
    (7, {"kind": "success", "outcome": "success", "rid": "c"}),
]


def fill(connection):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(setup.__file__).with_name("migrations")))
    command.upgrade(config, "0001")
    checks, pings, flips = (Table(name, MetaData(), autoload_with=connection) for name in ("checks", "pings", "flips"))
    check = dataclasses.asdict(new_check({"name": "old", "tz": "Europe/Berlin", "grace": HOUR / 2}, FIRST))
    connection.execute(insert(checks), {name: check[name] for name in checks.c.keys()[1:]})
    for day, status, reason in FLIPS:
        connection.execute(insert(flips), {"check_id": 1, "at": FIRST + day * DAY, "status": status, "reason": reason})
    request = dict.fromkeys(("scheme", "remote_addr", "method", "user_agent"), "")
    for n, (day, fields) in enumerate(PINGS, 200):
        connection.execute(insert(pings), {"check_id": 1, "n": n, "at": FIRST + day * DAY, **request, **fields})


def test_a_report_counts_it_and_leaves_the_database_as_it_is(database):
    with contextlib.closing(Database(str(database))) as opened:
        opened.write_now(fill)
        [item] = as_items(read_report(opened, date(2026, 9, 1), "", datetime(2026, 10, 5, tzinfo=UTC)))
        assert not opened.read_now(setup.is_current)
        opened.write_now(setup.migrate)
        outputs = opened.read_now(lambda c: c.scalars(select(schema.failures.c.output)).all())
    assert [item[name] for name in ("succeeded", "failed", "missed", "skipped", "longest_duration")] == [3, 3, 1, 1, 10]
    assert [(failure["date"], failure["outcome"], failure["reason"]) for failure in item["failures"]] == [
        ("2026-09-03", "failed", "Error: long ago"),
        ("2026-09-04", "missed", "No run was reported in time."),
        ("2026-09-07", "failed", "Error: full"),
        ("2026-09-08", "hung", "It has not ended."),
    ]
    assert "may be too low" in item["notes"][0]
    [output] = filter(None, outputs)
    assert "password=" in output
    assert "hunter2" not in output
