"""The ping API, against both databases."""

import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from cronward.monitor.limits import BODY_KEPT, PINGS_KEPT
from cronward.monitor.storage.schema import checks, pings
from tests.support.system import need


def new_slug():
    return f"job-{uuid.uuid4().hex}"


@pytest.mark.parametrize(
    ("suffix", "kind", "status"),
    [
        *[(suffix, "success", "up") for suffix in ("", "/", "/0")],
        *[(suffix, "fail", "down") for suffix in ("/fail", "/1", "/255", "/TERM", "/SIGKILL")],
        ("/start", "start", "new"),
        ("/log", "log", "new"),
    ],
)
def test_suffixes(monitor, suffix, kind, status):
    check = monitor.create()
    response = monitor.ping(check, suffix)
    assert response.text == "OK"
    assert response.headers["Ping-Body-Limit"] == str(BODY_KEPT)
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    assert (response.headers["Cache-Control"], response.headers["Content-Type"]) == ("no-cache, no-store", "text/plain")
    assert [ping["type"] for ping in monitor.pings(check)] == [kind]
    assert monitor.check(check)["status"] == status


def test_every_method_counts_but_a_preflight(monitor):
    check = monitor.create()
    methods = ["HEAD", "GET", "POST", "PUT", "DELETE"]
    assert [monitor.http.request(m, check["ping_url"]).status_code for m in [*methods, "OPTIONS"]] == [200] * 5 + [204]
    assert [ping["method"] for ping in reversed(monitor.pings(check))] == methods


def test_bad_addresses_are_refused_and_record_nothing(monitor):
    slug = new_slug()
    check = monitor.create(slug=slug)
    url, base = check["ping_url"], monitor.base
    expected = {
        f"{url}/256": (400, "invalid url format"),
        f"{url}/{'9' * 5000}": (400, "invalid url format"),
        f"{base}{slug.upper()}": (400, "invalid url format"),
        f"{base}{'a' * 101}?create=1": (400, "invalid url format"),
        f"{url}?rid=": (400, "invalid uuid format"),
        f"{url}?rid=12%00": (400, "invalid uuid format"),
        **dict.fromkeys(
            [
                *(f"{url}/start/", f"{url}/term", f"{base}{slug}/", f"{base}web.example?create=1", f"{base}a%00b"),
                *(f"/ping/{uuid.uuid4()}?create=1", f"{base}{new_slug()}", f"{base}{new_slug()}?create=true"),
                *(f"/ping/wrongKey/{slug}", f"/ping/{monitor.api_key}/{slug}?create=1", "/ping/"),
            ],
            (404, "not found"),
        ),
    }
    assert {url: ((r := monitor.http.get(url)).status_code, r.text) for url in expected} == expected
    assert monitor.pings(check) == []


def test_a_slug_must_name_one_check(monitor):
    slug = new_slug()
    monitor.create(slug=slug)
    assert monitor.http.get(monitor.base + slug).text == "OK"
    monitor.create(slug=slug)
    response = monitor.http.get(monitor.base + slug)
    assert (response.status_code, response.text) == (409, "ambiguous slug")


def test_pings_that_race_to_create_a_check_make_one(monitor):
    slug = new_slug()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: monitor.http.get(f"{monitor.base}{slug}?create=1"), range(8)))
    assert sorted((r.status_code, r.text) for r in replies) == [(200, "OK")] * 7 + [(201, "Created")]
    [check] = monitor.checks(slug=slug)
    assert [check[key] for key in ("name", "timeout", "grace", "n_pings", "period_known")] == [
        slug,
        86400,
        3600,
        8,
        False,
    ]


def test_a_ping_can_carry_its_schedule_but_never_a_channel(monitor):
    slug = new_slug()
    query = {"create": 1, "schedule": "@hourly", "tz": "Asia/Tokyo", "grace": 30, "channels": "*", "limit": "nan"}
    monitor.http.get(monitor.base + slug, params=query)
    [check] = monitor.checks(slug=slug)
    said = [check[key] for key in ("schedule", "tz", "grace", "channels", "run_limit", "status")]
    assert said == ["@hourly", "Asia/Tokyo", 30, "", "", "up"]


def test_run_ids_pair_starts_with_ends(monitor):
    check, first, second = monitor.create(), str(uuid.uuid4()), str(uuid.uuid4())
    monitor.ping(check, "/start", rid=first.upper())
    monitor.ping(check, "/start", rid=second)
    monitor.ping(check, rid=second)
    assert monitor.check(check)["started"]
    monitor.ping(check, rid=first)
    last, before, *_ = monitor.pings(check)
    assert (last["rid"], before["rid"]) == (first, second)
    assert last["duration"] > before["duration"] > 0
    assert not monitor.check(check)["started"]


def test_the_end_of_a_huge_body_is_kept_byte_for_byte(monitor):
    check, body = monitor.create(), bytes(range(256)) * 16_000 + b"\nthe disk is full\n"
    monitor.ping(check, "/fail", body)
    kept = monitor.api("GET", f"checks/{check['uuid']}/pings/1/body")
    assert kept.content == body[-BODY_KEPT:]
    assert kept.headers["Content-Type"] == "text/plain"
    assert monitor.raised(check)[0].reason == "the disk is full"


def test_a_failure_whose_body_breaks_off_is_recorded(monitor):
    check = monitor.create()
    with socket.create_connection(("127.0.0.1", monitor.port)) as link:
        link.sendall(f"POST /ping/{check['uuid']}/fail HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\nhalf".encode())
    monitor.wait_for_status(check, "down")


def test_a_secret_in_another_clients_output_stays_out_of_the_alert(monitor):
    check = monitor.create()
    monitor.ping(check, "/1", b"cannot reach postgresql://app:hunter2secret@db/shop")
    [alert] = monitor.raised(check)
    assert "cannot reach" in alert.reason
    assert "hunter2secret" not in alert.to_json()


@pytest.mark.parametrize(
    ("suffix", "body", "default_fail", "kind"),
    [
        ("", b"all DONE", False, "success"),
        ("", b"DONE, with an ERROR", False, "fail"),
        ("", b"BEGIN", False, "start"),
        ("", b"done", False, "ign"),
        ("", b"done", True, "fail"),
        ("/fail", b"nothing", False, "fail"),
        ("/1", b"DONE", False, "fail"),
        ("", b"\xff\xc3 DONE \xe2\x82", False, "success"),
        pytest.param("", b"FATAL" + b"." * 3 * BODY_KEPT + b"DONE", False, "fail", id="past the limit"),
    ],
)
def test_keywords(monitor, suffix, body, default_fail, kind):
    words = {"failure_kw": "ERROR, FATAL", "success_kw": "DONE", "start_kw": "BEGIN"}
    check = monitor.create(filter_http_body=True, filter_default_fail=default_fail, **words)
    monitor.ping(check, suffix, body)
    assert monitor.pings(check)[0]["type"] == kind


def test_ignored_pings_are_stored_and_change_nothing(monitor):
    post_only, held, paused = monitor.create(methods="POST"), monitor.create(manual_resume=True), monitor.create()
    for check in (held, paused):
        monitor.api("POST", f"checks/{check['uuid']}/pause")
    seen = []
    for check in (post_only, held, paused):
        assert monitor.http.get(check["ping_url"]).text == "OK"
        seen.append((monitor.pings(check)[0]["type"], monitor.check(check)["status"]))
    assert seen == [("ign", "new"), ("ign", "paused"), ("success", "up")]


def test_old_pings_are_pruned(monitor):
    check = monitor.create()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: monitor.ping(check, body=b"x"), range(PINGS_KEPT + 25)))
    assert [ping["n"] for ping in monitor.pings(check)] == list(range(PINGS_KEPT + 25, 25, -1))
    assert monitor.api("GET", f"checks/{check['uuid']}/pings/25/body").status_code == 404
    oldest = select(func.min(pings.c.n)).join(checks).where(checks.c.uuid == check["uuid"])
    assert monitor.sql(oldest) == [(21,)]


def test_each_deadline_alerts_on_the_monitors_own_clock(monitor):
    never, silent, hung = (monitor.create(timeout=timeout, grace=1) for timeout in (1, 1, 3600))
    monitor.ping(silent)
    started = time.time()
    monitor.ping(hung, "/start")
    alerts = [monitor.wait_for_alerts(check, 1)[-1] for check in (never, silent, hung)]
    assert [alert.kind for alert in alerts] == ["missed", "missed", "hang"]
    assert alerts[2].raised_at >= started + 1
    monitor.ping(hung)
    assert [alert.kind for alert in monitor.raised(hung)] == ["hang", "recovered"]
    assert [flip["up"] for flip in monitor.flips(hung)] == [1, 0]


def test_a_check_that_two_hosts_ping_is_not_paused_by_one(monitor):
    check = monitor.create()
    for host in ("web1", "web2"):
        monitor.ping(check, host=host)
    monitor.ping(check, "/log", host="web2", event="pause")
    assert monitor.check(check)["status"] == "up"


def test_the_curl_recipe(monitor):
    check = monitor.create()
    curl = f"{need('curl')} -fsS -m 10 --retry 5 --noproxy '*'"
    script = f'{curl} $0/start; out=$(sh -c "echo no space left; exit 3"); {curl} --data-raw "$out" $0/$?'
    assert subprocess.run(["sh", "-c", script, check["ping_url"]], capture_output=True, text=True).stdout == "OKOK"
    [alert] = monitor.raised(check)
    assert (alert.kind, alert.reason, alert.exit_code) == ("failed", "no space left", 3)
    assert monitor.pings(check)[0]["ua"].startswith("curl/")
