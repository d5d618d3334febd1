import contextlib
import time
import tomllib

import pytest
from sqlalchemy import select

from cronward.core.errors import CronwardError
from cronward.core.times import DAY, HOUR, MINUTE
from cronward.monitor.importing.copying import copy_project
from cronward.monitor.importing.healthchecks import Project, fetch_project
from cronward.monitor.importing.translation import read_integrations
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.deadlines import missed_at
from cronward.monitor.storage import schema
from cronward.monitor.storage.database import Database
from tests.support.healthchecks import HealthchecksApi
from tests.support.monitor import Monitor


@pytest.fixture
def source():
    with HealthchecksApi() as api:
        yield api


def copy(location, source, write=True):
    with contextlib.closing(Database(str(location))) as database:
        return copy_project(database, Project(source.checks, source.channels), write=write)


def effects(location, source, write=True):
    return [result.effect for result in copy(location, source, write)]


def stored(location):
    with contextlib.closing(Database(str(location))) as database:
        return {row.name: Check(*row) for row in database.read_now(lambda c: c.execute(select(schema.checks)).all())}


def test_a_running_monitor_takes_over_a_project_and_pages_nobody(monitor, source, cronward):
    ops, acme = source.add_channel("Ops Slack", "slack"), source.add_channel("", "email")
    up = source.add_check(
        "up", tags="prod db", desc="Zwölf", channels=f"{ops},{acme}", last_duration=42, methods="POST"
    )
    late = source.add_check("late", "grace", ago=115 * MINUTE, channels=ops)
    down = source.add_check("down", "down", ago=9 * DAY, channels=acme)
    paused = source.add_check("paused", "paused", ago=9 * DAY, manual_resume=True)
    timer = source.add_check("timer", "new", schedule="Mon..Fri 09:00\nSat 12:00", tz="Europe/Berlin")
    lost = source.add_check("lost \x1b[2J", schedule="0 0 L * *", tz="Mars/Olympus")
    command = ("import-healthchecks", source.address, "--database", monitor.database, "--write")

    done = cronward(*command, env=source.env)
    assert done.returncode == 1
    assert done.stderr.startswith("cronward: Cannot take lost")
    assert "Mars/Olympus" in done.stderr
    assert not [text for text in ("\x1b", source.key, up["uuid"]) if text in done.stdout + done.stderr]
    tables = tomllib.loads("\n".join(part for part in done.stdout.split("\n\n") if part.startswith("[channels")))
    assert {name: table["tags"] for name, table in tables["channels"].items()} == {
        "ops-slack": ["via-ops-slack"],
        "email": ["via-email"],
    }

    taken = [up, late, down, paused, timer]
    here = [monitor.check(check) for check in taken]
    assert [check["status"] for check in here] == ["up", "grace", "down", "paused", "new"]
    assert [check["tags"] for check in here] == [
        "prod db via-email via-ops-slack",
        "via-ops-slack",
        "via-email",
        "",
        "",
    ]
    for there, copied in zip(taken, here, strict=True):
        same = there.keys() - {"status", "tags", "n_pings", "next_ping", "ping_url", "badge_url", "channels"}
        assert {field: copied[field] for field in same} == {field: there[field] for field in same}
    assert monitor.http.get(up["badge_url"].removeprefix(source.address)).status_code == 200
    assert monitor.api("GET", f"checks/{lost['uuid']}").status_code == 404

    monitor.ping(down)
    assert [alert.kind for alert in monitor.wait_for_alerts(down, 1)] == ["recovered"]
    assert [monitor.raised(check) for check in (up, late, paused, timer)] == [[]] * 4
    assert {request.method for request in source.attempts} == {"GET"}


def test_a_repeat_follows_healthchecks_but_undoes_nothing_that_happened_here(monitor, source):
    checks = stale, pinged, edited, resumed = [source.add_check(name, "paused") for name in "abcd"]
    assert effects(monitor.database, source) == ["new"] * 4
    assert effects(monitor.database, source) == ["unchanged"] * 4
    monitor.ping(pinged)
    monitor.api("POST", f"checks/{edited['uuid']}", {"grace": 99})
    monitor.api("POST", f"checks/{resumed['uuid']}/resume")
    for check in checks:
        check |= {"grace": 600, "status": "down"}
    results = copy(monitor.database, source)
    assert [(here["status"], here["grace"]) for here in map(monitor.check, checks)] == [
        ("down", 600),
        ("up", 600),
        ("down", 99),
        ("new", 600),
    ]
    assert "keeps its own grace" in results[2].remark
    assert monitor.raised(stale) == []


def test_a_plan_changes_nothing(database, source):
    source.add_check("first")
    assert effects(database, source, write=False) == effects(database, source) == ["new"]
    before = stored(database)
    source.checks[0]["grace"] = 61
    source.add_check("second")
    assert effects(database, source, write=False) == ["updated", "new"]
    assert stored(database) == before


def test_the_command_only_plans_unless_told_to_write(cronward, source, tmp_path):
    source.add_check("backup")
    planned = cronward("import-healthchecks", source.address, "--database", tmp_path / "m.db", env=source.env)
    assert (planned.returncode, planned.stderr, list(tmp_path.glob("m.db*"))) == (0, "", [])
    assert "add --write" in planned.stdout


@pytest.mark.parametrize(
    ("fields", "missed_in"),
    [
        ({"ago": 300 * DAY, "timeout": 365 * DAY}, 65 * DAY + HOUR),
        ({"ago": 90 * MINUTE, "status": "grace"}, 30 * MINUTE),
        ({"ago": 115 * MINUTE, "status": "grace"}, 5 * MINUTE),
        ({"ago": 59 * MINUTE, "grace": 60}, 15 * MINUTE),
        ({"ago": -DAY}, 2 * HOUR),
        ({"ago": 55 * MINUTE, "status": "grace", "schedule": "*:*:*"}, 5 * MINUTE),
    ],
)
def test_a_deadline_is_kept_unless_it_is_near(tmp_path, source, fields, missed_in):
    source.add_check("job", **fields)
    copy(tmp_path / "m.db", source)
    assert missed_at(stored(tmp_path / "m.db")["job"]) - time.time() == pytest.approx(missed_in, abs=MINUTE)


def test_a_monitor_that_first_starts_after_the_import_reports_no_downtime(tmp_path, source):
    late = source.add_check("late", "grace", ago=90 * MINUTE)
    copy(tmp_path / "monitor.db", source)
    with Monitor(tmp_path, args=["--alert-command", "true"]) as monitor:
        assert monitor.check(late)["status"] != "down"
        assert monitor.sql(select(schema.alerts)) == []


def test_each_check_that_cannot_be_taken_is_named_and_the_rest_go_on(tmp_path, source):
    source.add_check("ours", slug="backup")
    copy(tmp_path / "m.db", source)
    source.checks.clear()
    faults = [
        ({"slug": "backup"}, "ours has its slug"),
        ({"schedule": "0 0 15W * *"}, "15W"),
        ({"desc": "x" * 10_001}, "limit is 10,000"),
        ({"grace": "60"}, "grace is not a number"),
        ({"last_ping": "yesterday"}, "cannot be read"),
        ({"status": "asleep"}, "asleep"),
        ({"uuid": None, "ping_url": None}, "no UUID"),
    ]
    for fields, _ in faults:
        source.add_check("faulty", **fields)
    source.add_check("one", slug="twice", uuid=None)
    source.add_check("two", slug="twice")
    results = copy(tmp_path / "m.db", source)
    assert [result.effect for result in results] == ["refused"] * len(faults) + ["new"] * 2
    for (_, cause), result in zip(faults, results, strict=False):
        assert cause in result.remark
    assert set(stored(tmp_path / "m.db")) == {"ours", "one", "two"}


def test_integrations_of_one_name_stay_apart(source):
    for name, kind in [
        ("Ops", "slack"),
        ("ops", "email"),
        ("", "email"),
        ("", "email"),
        ("运维", "pd"),
        ('a"]\n', "sms"),
    ]:
        source.add_channel(name, kind)
    tags = [integration.tag for integration in read_integrations(source.channels).values()]
    assert len(set(tags)) == 6
    assert tags[4:] == ["via-pd", "via-a"]


@pytest.mark.parametrize("path", ["", "/", "/api/v3/", "/api/v1/checks/", f"/projects/{'a' * 36}/checks/?tag=x"])
@pytest.mark.parametrize("versions", ["123", "1"])
def test_any_address_of_the_server_will_do(source, path, versions):
    source.versions = versions
    check = source.add_check("backup")
    assert fetch_project(source.address + path, source.env).checks == [check]


@pytest.mark.parametrize(
    ("key", "reply", "message"),
    [
        ("", None, "There is no API key"),
        ("x" * 32, None, "does not take the key"),
        (HealthchecksApi.read_key, None, "read-only, so Healthchecks hides the UUIDs"),
        (HealthchecksApi.key, (302, "", {"Location": "/api/v3/checks/"}), "redirects elsewhere"),
        (HealthchecksApi.key, (200, "<html>"), "does not answer as Healthchecks"),
        (HealthchecksApi.key, (200, '{"checks": [1]}'), "does not answer as Healthchecks"),
        (HealthchecksApi.key, (503, ""), "HTTP 503"),
    ],
)
def test_a_project_that_cannot_be_read_says_why(source, key, reply, message):
    source.add_check("backup")
    source.replies += [reply] if reply else []
    with pytest.raises(CronwardError, match=message):
        fetch_project(source.address, {"HEALTHCHECKS_API_KEY": key})
    assert len(source.attempts) <= 1
