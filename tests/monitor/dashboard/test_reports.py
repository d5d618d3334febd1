"""Totals, kept failures and reports, through a real monitor, its pages and the command."""

import csv
import io
import json
import re
import time
import uuid
from datetime import UTC, date, datetime
from functools import partial

import pytest
from sqlalchemy import insert, select, update

from cronward.core.times import HOUR
from cronward.monitor.limits import FAILURES_KEPT, OUTPUTS_KEPT, PINGS_KEPT
from cronward.monitor.rules.totals import FIELDS, add_months
from cronward.monitor.storage import schema, totals
from cronward.monitor.storage.database import Database
from tests.support.dashboard import text_of
from tests.support.system import need, wait_for


def items(monitor, **query):
    response = monitor.reader.get("/reports/download", params={"format": "json", **query})
    assert response.status_code == 200, response.text
    return {item["job"]: item for item in response.json()}


def counts(monitor, name):
    item = items(monitor)[name]
    return item["succeeded"], item["failed"], item["missed"]


def command(monitor, *arguments):
    return monitor.cronward("report", "--database", monitor.database, *arguments)


def test_a_failure_outlives_its_ping(monitor, reader):
    check = monitor.create(name="sync")
    page = reader.page_of("sync")
    monitor.ping(check, "/3", "Connecting with password=hunter2hunter2\nError: the disk is full\n")
    monitor.sql(update(schema.checks).values(n_pings=PINGS_KEPT + 19))  # The next ping prunes.
    monitor.ping(check)
    assert len(monitor.sql(select(schema.pings))) == 1

    assert "Error: the disk is full" in reader.read(page)
    assert "Error: the disk is full" in reader.read(f"{page}/failures")
    assert reader.get(f"{page}/pings/1").headers["location"] == f"{page}/failures/1"
    shown = reader.read(f"{page}/failures/1")
    assert "Connecting with password=" in shown
    assert "hunter2" not in shown
    assert "Month 1 1 0" in reader.read(f"{page}/months")
    assert "Error: the disk is full" in reader.read("/reports")
    for path in ("failures/2", "failures/x", f"failures/{10**17}"):
        assert reader.get(f"{page}/{path}").status_code == 404


def test_the_bounds_hold_and_the_pages_say_so(monitor, reader):
    check = monitor.create(name="sync")
    page = reader.page_of("sync")
    for number in (1, 2, 2 + OUTPUTS_KEPT, 1 + FAILURES_KEPT):
        monitor.sql(update(schema.checks).values(n_failures=number - 1))
        monitor.ping(check, "/fail", f"Error: number {number}")
    assert "No longer kept: 1 earlier failure." in reader.read(f"{page}/failures")
    assert "Its output is no longer kept" in reader.read(f"{page}/failures/2")
    assert counts(monitor, "sync") == (0, 4, 0)
    assert "The reason of 1 failure is no longer kept" in reader.read("/reports")


def test_a_hung_run_that_ends_counts_once(monitor, reader):
    check, rid = monitor.create(name="slow", grace=HOUR), str(uuid.uuid4())
    monitor.ping(check, "/start", rid=rid)
    monitor.age(check, HOUR + 1)
    monitor.wait_for_status(check, "down")
    assert counts(monitor, "slow") == (0, 1, 0)
    monitor.ping(check, rid=rid)
    monitor.ping(check, rid=rid)
    assert counts(monitor, "slow") == (1, 0, 0)
    assert items(monitor)["slow"]["failures"] == []
    assert "Overran" in reader.read(f"{reader.page_of('slow')}/failures")


def test_a_clients_report_holds_only_what_is_theirs(monitor):
    ours = monitor.create(name="=cmd|<b>backup</b>", tags="acme internal-tag", desc="A private note")
    theirs = monitor.create(name="globex-billing", tags="globex")
    monitor.ping(ours, peak_memory=50 * 2**20, cpu_time=1.5)
    monitor.ping(ours, "/fail", f"private output\nError: no answer from {monitor.base}backup or {ours['uuid']}")
    monitor.ping(theirs, "/fail", "Error: the ledger is locked")

    files = {
        form: monitor.reader.get("/reports/download", params={"tag": "acme", "format": form}).text
        for form in ("html", "csv", "json")
    }
    files["text"] = command(monitor, "--tag", "acme").stdout
    for text in files.values():
        assert "Error: no answer from *** or ***" in text
        assert not re.search(f"globex|ledger|internal-tag|private|{monitor.ping_key}|{ours['uuid']}|/ping/", text)
    assert not re.search(r"<b>|<script|<link|src=|href=\"[^#]|url\(", files["html"])
    assert {row["job"] for row in csv.DictReader(io.StringIO(files["csv"]))} == {"'=cmd|<b>backup</b>"}
    [item] = json.loads(files["json"])
    assert [item[name] for name in ("succeeded", "failed", "peak_memory", "cpu_time")] == [1, 1, 50 * 2**20, 1.5]


def test_old_months_are_shown_and_then_pruned(monitor, reader):
    monitor.create(name="backup")
    [(check_id,)] = monitor.sql(select(schema.checks.c.id))
    oldest = add_months(datetime.now(UTC).date(), -13)
    for day in (oldest.toordinal() - 1, oldest.toordinal()):
        row = dict.fromkeys(FIELDS, 0) | {"check_id": check_id, "day": day, "succeeded": 7}
        monitor.sql(insert(schema.daily_totals).values(row))
        failure = {"check_id": check_id, "number": day, "day": day, "at": 0, "outcome": "failed", "reason": "x"}
        monitor.sql(insert(schema.failures).values(failure))
    assert items(monitor, month=f"{oldest:%Y-%m}")["backup"]["succeeded"] == 7
    assert "kept for 13 months" in reader.read(f"/reports?month={add_months(oldest, -1):%Y-%m}")

    database, midnight = Database(monitor.database), time.time() // 86400 * 86400
    for hour in range(totals.PRUNING_ROUND):
        database.write_now(partial(totals.prune, now=midnight + hour * HOUR))
    database.close()
    for table in (schema.daily_totals, schema.failures):
        assert [date.fromordinal(day) for (day,) in monitor.sql(select(table.c.day))] == [oldest]


def test_a_running_monitor_counts_every_missed_slot(site):
    site.age(site.create(name="dead", timeout=60, grace=60), 6 * 60 + 1)
    wait_for(lambda: site.sql(select(schema.daily_totals)))
    assert sum(row.missed for row in site.sql(select(schema.daily_totals))) == 5


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/reports?month=november", "is not a month"),
        ("/reports?tag=nobody%00", "No check has the tag"),
        ("/reports/download?tag=nobody", "No check has the tag"),
        ("/reports/download?format=pdf", "html, csv, json"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(site, path, said):
    response = site.reader.get(path)
    assert response.status_code == 400
    assert said in text_of(response)


def test_the_command_refuses_what_is_no_monitor(cronward, tmp_path):
    (empty := tmp_path / "empty.db").touch()
    for database in (empty, tmp_path / "missing.db"):
        result = cronward("report", "--database", str(database))
        assert (result.returncode, result.stdout) == (2, "")
        assert "There is no monitor" in result.stderr
    assert empty.read_bytes() == b""


def test_a_job_with_no_channel_gives_its_notice_to_the_monitor(site, cronward):
    (cronward.folder / "job.php").write_text("<?php $held = str_repeat('x', 26 << 20);")
    for _ in range(2):
        cronward("run", "big", "--monitor", site.base, "--", need("php"), "-n", "-d", "memory_limit=32M", "job.php")
    [check] = site.checks()
    [notice] = site.raised(check)
    assert (notice.kind, "88% of PHP's memory_limit" in notice.reason) == ("notice", True)
    assert counts(site, "big") == (2, 0, 0)
    assert items(site)["big"]["peak_memory"] > 26 * 2**20
