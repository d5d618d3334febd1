import contextlib
import re
import time
import uuid

import pytest
from sqlalchemy import update

from cronward.monitor.rules.check import RANKS
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import checks
from tests.support.dashboard import Reader, text_of
from tests.support.monitor import Monitor, add_checks
from tests.support.system import wait_for


def make_late(monitor, check):
    monitor.ping(check)
    monitor.sql(update(checks).where(checks.c.uuid == check["uuid"]).values(due_at=time.time() - 90))


def test_the_empty_page_says_what_to_do(monitor, reader):
    page = reader.read("/")
    assert "No checks yet" in page
    assert f"--monitor {monitor.url}/ping/PING_KEY/" in page


@pytest.mark.parametrize("query", [{}, {"q": "job"}, {"tag": "all"}])
def test_trouble_comes_first(monitor, reader, query):
    paused, up, running, _, late, down = (monitor.create(name=f"job-{letter}", tags="all") for letter in "abcdef")
    monitor.api("POST", f"checks/{paused['uuid']}/pause")
    monitor.ping(up)
    make_late(monitor, running)
    monitor.ping(running, "/start", limit=600)
    make_late(monitor, late)
    monitor.ping(down, "/fail", b"The disk is full")

    assert reader.names(**query) == ["job-f", "job-e", "job-d", "job-b", "job-c", "job-a"]
    assert reader.names(state="up", **query) == ["job-b", "job-c"]
    page = text_of(reader.get("/", params=query))
    assert "1 check is down, 1 late" in page
    assert "All 6 Down 1 Late 1 New 1 Up 2 Paused 1" in page
    for row in ["Down job-f all The disk is full", "Late job-e", "New job-d", "Up job-b", "Running job-c"]:
        assert row in page


def test_search_and_tags(monitor, reader):
    monitor.create(name="Größe prüfen", tags="shop prod")
    monitor.create(name="100% done", tags="shopping a&b/c")
    monitor.create(name="backup", slug="db_dump", tags="prod")
    for query, names in [
        ({"q": "PRÜFEN"}, ["Größe prüfen"]),
        ({"q": " prod  back "}, ["backup"]),
        ({"q": "%"}, ["100% done"]),
        ({"q": "_"}, ["backup"]),
        ({"tag": "shop"}, ["Größe prüfen"]),
        ({"tag": "a&b/c"}, ["100% done"]),
        ({"tag": ["prod", "shop"]}, ["Größe prüfen"]),
        ({"tag": "prod", "q": "done"}, []),
        ({"q": "\0'", "tag": "\0", "state": "?", "page": "²"}, []),
    ]:
        assert reader.names(**query) == names, query
    assert "a&b/c prod shop shopping" in reader.read("/")
    assert "No check matches" in reader.read("/?q=nothing")


@pytest.mark.parametrize("query", [{}, {"q": "job"}])
def test_pages_hold_every_check_once(monitor, reader, query):
    add_checks(monitor.database, 120)
    monitor.sql(update(checks).where(checks.c.name >= "job-000060").values(status="down", rank=RANKS["down"]))
    pages = [reader.names(page=page, **query) for page in (1, 2, 3)]
    assert [name for page in pages for name in page] == [f"job-{n % 120:06}" for n in range(60, 180)]
    assert reader.names(page=10**17, **query) == pages[2]
    assert "51 to 100 of 120 Previous Next" in text_of(reader.get("/", params={"page": 2, **query}))


@pytest.mark.parametrize("query", [{"q": "odd"}, {"tag": "odd"}])
def test_a_filter_that_matches_many_is_counted_and_paged(monitor, reader, query):
    add_checks(monitor.database, 1200, tags=lambda number: "odd" if number % 2 else "")
    assert reader.names(page=2, **query) == [f"job-{number:06}" for number in range(101, 200, 2)]
    assert "All 600 New 600" in text_of(reader.get("/", params=query))


def test_a_check_page_tells_its_story(monitor, reader):
    check = monitor.create(name="backup", schedule="30 2 * * 1-5", tz="Europe/Berlin")
    for suffix, body in [("/0", b"Wrote 12 files"), ("/3", b"Dumping\nThe disk is full")]:
        rid = str(uuid.uuid4())
        monitor.ping(check, "/start", rid=rid)
        monitor.ping(check, suffix, body, rid=rid)
    monitor.ping(check, "/log", "Rotated café.log".encode())
    path = reader.page_of("backup")
    page = wait_for(lambda: "Delivered to json://" in (page := reader.read(path)) and page)

    assert "The disk is full. Dumping The disk is full See the whole output" in page
    assert "At 02:30 on Monday to Friday 30 2 * * 1-5 in Europe/Berlin" in page
    assert "Run time 1 succeeded, 1 failed" in page
    assert "Rotated café.log" in page
    assert "backup failed" in page
    assert check["ping_url"] in page
    assert check["uuid"] not in path
    assert monitor.hook.secret not in page
    assert "Wrote 12 files" in reader.read(f"{path}/pings/2")
    assert "Exit code 3" in reader.read(f"{path}/pings/4")
    assert reader.get(re.search(r'href="(/b/.*?)"', reader.get(path).text)[1]).status_code == 200


def test_misses_hangs_and_pauses_are_in_the_history(monitor, reader):
    silent, stuck = monitor.create(name="silent", timeout=1, grace=1), monitor.create(name="stuck", grace=1)
    monitor.ping(stuck, "/start")
    monitor.wait_for_status(silent, "down")
    monitor.wait_for_status(stuck, "down")
    wait_for(lambda: monitor.flips(silent) and monitor.flips(stuck))
    monitor.api("POST", f"checks/{silent['uuid']}/pause")

    def outcomes(name):
        return re.findall(r'<tr id="([a-z]+)-', reader.get(reader.page_of(name)).text)

    assert outcomes("silent") == ["paused", "missed"]
    assert outcomes("stuck") == ["hung"]


def test_a_miss_after_a_failure_is_in_the_history_and_a_row_of_skips_is_one_line(monitor, reader):
    check = monitor.create(name="backup", timeout=600, grace=60)
    monitor.ping(check, "/fail")
    for body in (b"held by 1", b"held by 2"):
        monitor.ping(check, "/log", body, event="skip")
    monitor.age(check, 660)
    monitor.wait_for_alerts(check, 2)
    page = reader.get(reader.page_of("backup")).text
    assert sorted(re.findall(r'<tr id="([a-z]+)-', page)) == ["failed", "missed", "skipped"]
    assert ("held by 1" in page, "held by 2" in page) == (False, True)
    assert len(monitor.flips(check)) == 1


def test_every_page_warns_while_deadlines_are_not_being_judged(site):
    def warning():
        return "The monitor is not watching deadlines" in site.reader.get("/").text

    def ping_in_vain(_):
        assert site.http.get(site.base + "backup").status_code == 503
        assert warning()

    assert not warning()
    with contextlib.closing(Database(site.database)) as other_program:
        other_program.write_now(ping_in_vain)
    wait_for(lambda: not warning())


def test_one_job_on_two_machines_can_be_told_apart(site):
    for host in ("web-1", "web-2"):
        site.http.get(f"{site.base}{host}--www--sync", params={"create": 1, "host": host})
    assert re.findall(r"sync on (web-\d)", site.reader.read("/")) == ["web-1", "web-2"]


def test_a_check_with_no_known_period_says_so(site):
    site.http.get(f"{site.base}mystery?create=1")
    assert "No known period" in site.reader.read("/")
    assert "No known period. The monitor assumes one run a day" in site.reader.read(site.reader.page_of("mystery"))


@pytest.mark.parametrize("seconds", [0.0001, 9e8])
def test_any_duration_that_a_ping_may_carry_can_be_shown(site, seconds):
    details = dict.fromkeys(("grace", "limit", "remind_every"), seconds)
    site.ping(site.create(name="backup"), schedule="@daily", **details)
    assert [site.reader.get(site.reader.page_of("backup") + page).status_code for page in ("", "/edit")] == [200, 200]


def test_output_that_is_not_text_is_shown_without_its_controls(monitor, reader):
    monitor.ping(monitor.create(name="noisy"), "/fail", b"\x1b7\x1b[31mred\x1b(B\x1b[0m\x0f\r\n\xff\x00\xe2\x80\xaeend")
    assert "Copy red \ufffd\ufffd\ufffdend" in reader.read(reader.page_of("noisy") + "/pings/1")


def test_what_is_not_there_is_a_404(monitor, reader):
    monitor.create(name="backup")
    pings = reader.page_of("backup") + "/pings/"
    for path in ["/nowhere", "/checks/%00", "/checks/gone/edit", pings + "1", pings + "9" * 40, "/static/nothing"]:
        response = reader.get(path)
        assert (response.status_code, "All checks" in response.text) == (404, True), path


def test_undelivered_alerts_show_on_every_page_until_they_arrive(monitor, reader):
    monitor.hook.mode = "down"
    reader.submit("/alerts/test", page="/alerts")
    wait_for(lambda: "1 alert has not reached json://" in reader.read("/"))
    assert re.search(r"Not delivered to .* HTTP 503", reader.read("/alerts?undelivered"))

    monitor.hook.mode = "up"
    reader.submit("/alerts/test", page="/alerts")
    wait_for(lambda: reader.read("/alerts").count("Delivered to") == 2)
    assert "not reached" not in reader.read("/")
    assert "No alert is waiting" in reader.read("/alerts?undelivered")


def test_alerts_come_in_pages(site):
    for number in range(55):
        site.ping(site.create(name=f"job-{number:02}"), "/fail")
    first = site.reader.get("/alerts")
    second = site.reader.read(re.search(r'rel="next" href="(.*?)"', first.text)[1])
    assert re.findall(r"job-(\d+) failed", text_of(first) + second) == [f"{n:02}" for n in range(54, -1, -1)]
    assert re.findall(r"job-(\d+) failed", site.reader.read(site.reader.page_of("job-07") + "/alerts")) == ["07"]


def test_it_warns_when_there_is_no_channel_and_when_there_is_no_database(tmp_path, postgres):
    database = postgres.new_database()
    with Monitor(tmp_path, database) as monitor, Reader(monitor) as reader:
        reader.log_in()
        monitor.ping(monitor.create(name="backup"), "/fail")
        assert "Nobody will be told when a job fails" in reader.read("/")
        assert "Not sent There was no channel" in reader.read("/alerts")

        postgres.admin("ALTER TABLE login_sessions RENAME TO lost", database.rpartition("/")[2])
        response = reader.get("/")
        assert (response.status_code, "The database is unavailable" in response.text) == (503, True)


def test_secrets_in_another_clients_output_are_masked(monitor, reader):
    check = monitor.create(name="dump")
    monitor.ping(check, "/log", b"password=Tulip7731x")
    monitor.ping(check, "/fail", b"Connecting to mysql://app:Tulip7731x@db/shop\nIt went wrong")
    page = f"/checks/{monitor.api('GET', 'checks/', key=monitor.read_key).json()['checks'][0]['unique_key']}"
    for path in (page, f"{page}/pings/2"):
        shown = reader.read(path)
        assert "mysql://app:***@db/shop" in shown
        assert "Tulip7731x" not in shown
