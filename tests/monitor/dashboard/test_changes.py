import html
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from cronward.monitor.storage.schema import checks
from tests.support.command import CRONWARD
from tests.support.dashboard import text_of
from tests.support.system import need

VALID = {"name": "backup", "kind": "period", "period": "1h", "grace": "5m", "alert_after": "1", "remind_every": "1d"}


def stored(monitor):
    (row,) = monitor.sql(select(checks))
    return row


def test_create_pause_resume_and_delete(monitor, reader):
    fields = VALID | {"kind": "schedule", "schedule": " @daily ", "tz": "Asia/Tokyo", "run_limit": "Never"}
    path = reader.submit("/checks/new", **fields).headers["Location"].partition("?")[0]
    check = stored(monitor)
    assert (check.schedule, check.tz, check.grace, check.run_limit) == ("@daily", "Asia/Tokyo", 300, float("inf"))

    reader.submit(f"{path}/pause", kind="open")
    assert (stored(monitor).status, stored(monitor).paused_until) == ("paused", None)
    for _ in range(2):
        assert reader.submit(f"{path}/resume", page=path).status_code == 303
    assert stored(monitor).status == "new"

    assert "Delete backup?" in reader.read(f"{path}/delete")
    assert len(monitor.checks()) == 1
    reader.submit(f"{path}/delete")
    assert monitor.checks() == []


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [
        ("name", " ", "Give the check a name"),
        ("name", "x" * 999, "999 characters, and the limit is"),
        ("slug", "Not A Slug", "lower-case letters"),
        ("period", "", "Enter a duration"),
        ("period", "5 mins", "Did you mean 5m?"),
        ("period", "400d", "at most 366d"),
        ("grace", "0", "at least 1s"),
        ("alert_after", "-1", "a whole number"),
        ("schedule", "61 * * * *", "61"),
        ("tz", "Europe/Berlim", "Europe/Berlin"),
    ],
)
def test_a_bad_field_is_named_and_the_input_is_kept(site, field, typed, message):
    cron = {"kind": "schedule", "schedule": "@daily"} if field in ("schedule", "tz") else {}
    response = site.reader.submit("/checks/new", **VALID | cron | {"description": "Ask <ops>", field: typed})
    assert response.status_code == 422
    assert message in html.unescape(re.search(rf'<p class="error" id="{field}-note">(.*)</p>', response.text)[1])
    assert re.search(rf'value="{re.escape(typed)}"[^>]* id="{field}"[^>]* aria-invalid="true"', response.text)
    assert "Ask <ops>" in text_of(response)
    assert site.checks() == []


def test_a_schedule_can_become_a_period_and_name_its_channels(site):
    site.create(name="backup", schedule="@daily")
    channel = site.api("GET", "channels/").json()["channels"][0]["id"]
    site.reader.submit(site.reader.page_of("backup") + "/edit", **VALID, channels=[channel, "no such channel"])
    check = stored(site)
    assert (check.schedule, check.period, check.channels) == (None, 3600, channel)


def test_a_pause_until_a_time_is_read_in_the_zone_given(site):
    site.create(name="backup")
    path = site.reader.page_of("backup") + "/pause"
    until = (datetime.now(UTC) + timedelta(days=2)).replace(hour=3, minute=0, second=0, microsecond=0)
    for fields, message in [
        ({"until": "2001-01-01T00:00"}, "must end in the future"),
        ({"until": "9999-12-31T23:59"}, "more than ten years"),
        ({"until": "2001-01-01T00:00", "tz": ""}, "Enter a time zone"),
        ({"until": "soon"}, "Enter a date and a time"),
        ({"until": "2001-01-01T00:00", "tz": "Mars/Base"}, "Mars/Base"),
    ]:
        assert message in text_of(site.reader.submit(path, kind="until", **{"tz": "UTC"} | fields))
    assert stored(site).status == "new"

    site.reader.submit(path, kind="until", until=f"{until:%Y-%m-%d}T12:00", tz="Asia/Tokyo")
    assert stored(site).paused_until == until.timestamp()


def test_every_snippet_reports_a_run_when_pasted(site, tmp_path):
    check = site.create(name="it's $(touch made) 100%", schedule="*/5 * * * *", tz="Asia/Tokyo", grace=3661)
    page = site.reader.get(site.reader.page_of("touch")).text
    url, php, wrapped, curl = map(html.unescape, re.findall(r"<pre>(.*?)</pre>", page))
    (tmp_path / "job.php").write_text("<?php exit(0);")
    need("curl")
    env = site.cronward.env | {"PATH": f"{CRONWARD.rpartition('/')[0]}:/usr/bin:/bin"}
    for command in [need("php"), "-r", php], ["sh", "-c", wrapped], ["sh", "-c", curl]:
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
    (tmp_path / "job.php").write_text("<?php exit(7);")
    assert subprocess.run(["sh", "-c", curl], cwd=tmp_path, env=env).returncode == 7
    assert "'timeout' => 10" in php

    assert url == check["ping_url"]
    after = stored(site)
    assert (after.recent, after.schedule, after.tz, after.grace) == ("sssf", "*/5 * * * *", "Asia/Tokyo", 3661)
    assert not (tmp_path / "made").exists()
