"""The management API, badges and metrics, against both databases."""

import hashlib
import json
import time
import uuid
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from cronward.monitor.limits import MOST_CHECKS
from cronward.monitor.storage.queries import PAGE
from cronward.monitor.storage.schema import server
from tests.support.monitor import add_checks


def word():
    return uuid.uuid4().hex


def test_fields_read_back_as_they_were_sent(monitor):
    sent = {
        "name": "Nightly dump",
        "slug": word(),
        "tags": "prod db  a",
        "desc": "Two\nlines",
        "grace": 1,
        "schedule": "@daily",
        "tz": "Europe/Berlin",
        "methods": "POST",
        "channels": "",
        "manual_resume": True,
        "start_kw": "a",
        "success_kw": "b",
        "failure_kw": "c",
        "filter_subject": True,
        "filter_body": True,
        "run_limit": 600,
        "alert_after": 2,
        "remind_every": "never",
    }
    check = monitor.check(monitor.create(**sent, timeout=60, unknown=None))
    assert {key: check[key] for key in sent} == sent
    assert (check["status"], check["n_pings"], check["last_ping"], check["next_ping"]) == ("new", 0, None, None)
    assert "timeout" not in check
    assert check["update_url"] == f"{monitor.url}/api/v3/checks/{check['uuid']}"

    edited = monitor.api("POST", f"checks/{check['uuid']}", {"timeout": 90}).json()
    assert (edited["timeout"], edited["name"], "schedule" in edited, "tz" in edited) == (90, sent["name"], False, False)


def test_invalid_input_is_refused_in_healthchecks_words(monitor):
    cases = [
        ({"timeout": 0}, "timeout is too small"),
        ({"grace": 10**400}, "grace is too large"),
        *[({"timeout": value}, "timeout is not a number") for value in (None, 60.5, "60", True)],
        ({"name": "x" * 101}, "name is too long"),
        ({"desc": "x" * 10_001}, "desc is too long"),
        ({"name": 5}, "name is not a string"),
        ({"slug": "A b"}, "slug does not match pattern"),
        ({"tz": "europe/berlin"}, "tz is not a valid timezone"),
        ({"tz": "../\0"}, "tz is not a valid timezone"),
        ({"manual_resume": 1}, "manual_resume is not a boolean"),
        ({"methods": "GET"}, "methods has unexpected value"),
        ({"unique": "name"}, "unique is not an array"),
        ({"unique": ["desc"]}, "an item in 'unique' has unexpected value"),
        ({"schedule": ""}, "schedule is not a valid cron or OnCalendar expression"),
        ({"schedule": "Mon *-*-* 33:00"}, "schedule is not a valid cron or OnCalendar expression. 'Mon"),
        ([], "value is not an object"),
    ]
    for body, problem in cases:
        response = monitor.api("POST", "checks/", body)
        assert response.status_code == 400
        assert response.json()["error"].startswith(f"json validation error: {problem}")
    for content in (b"{", b"\xff", b"[" * 50_000):
        assert monitor.api("POST", "checks/", content=content).json() == {"error": "could not parse request body"}
    assert monitor.api("POST", "checks/", content=b" " * 200_000).status_code == 413


def test_text_that_a_database_cannot_hold_is_replaced(monitor):
    response = monitor.api("POST", "checks/", content=json.dumps({"name": "a\0b\ud800"}))
    assert response.json()["name"] == "a\ufffdb\ufffd"
    assert monitor.checks(tag="\0", slug="\0") == []
    assert monitor.api("GET", "checks/%00").status_code == monitor.api("DELETE", "checks/%00").status_code == 404
    assert monitor.api("GET", f"checks/{response.json()['uuid']}/pings/{'9' * 5000}/body").status_code == 404


def test_unique_updates_in_place_of_creating(monitor):
    name = word()
    first = monitor.create(name=name, unique=["name"])
    again = monitor.api("POST", "checks/", {"name": name, "grace": 5, "unique": ["name"]})
    assert (again.status_code, again.json()["uuid"], again.json()["grace"]) == (200, first["uuid"], 5)
    assert monitor.create(name=name, unique=["name", "tags"])["uuid"] != first["uuid"]


def test_a_check_can_keep_the_uuid_that_it_had_elsewhere(monitor):
    exported = monitor.create(name="dump", schedule="0 3 * * *", tz="Asia/Tokyo", success_kw="DONE", grace=90)
    old = exported["uuid"]
    monitor.api("DELETE", f"checks/{old}")
    imported = monitor.create(**exported, keep_uuid=old)
    assert imported | {"badge_url": ""} == exported | {"badge_url": ""}
    assert monitor.api("POST", "checks/", {"keep_uuid": old}).json()["error"].endswith("keep_uuid is taken")


def test_older_versions_derive_the_slug_and_the_first_says_started(monitor):
    made = [monitor.api("POST", "checks/", {"name": "My Job.v2"}, version=version).json() for version in (1, 2, 3)]
    assert [check["slug"] for check in made] == ["my-jobv2", "my-jobv2", ""]
    monitor.ping(made[0], "/start")
    seen = [monitor.api("GET", f"checks/{made[0]['uuid']}", version=version).json() for version in (1, 2, 3)]
    assert [check["status"] for check in seen] == ["started", "new", "new"]


def test_listing_filters_by_whole_tags_and_spans_pages(monitor):
    tag, other = word(), word()
    add_checks(monitor.database, PAGE + 1, tags=tag)
    both = monitor.create(tags=f"{other} {tag}")
    assert len(monitor.checks(tag=tag)) == PAGE + 2
    assert [check["uuid"] for check in monitor.checks(tag=[tag, other])] == [both["uuid"]]
    assert monitor.checks(tag=tag[:-1]) == []
    monitor.api("POST", f"checks/{both['uuid']}", {"tags": tag})
    assert monitor.checks(tag=other) == []


def test_pause_resume_flips_and_delete(monitor):
    check = monitor.create()
    path = f"checks/{check['uuid']}"
    monitor.ping(check)
    refused = monitor.api("POST", f"{path}/resume")
    assert (refused.status_code, refused.text) == (409, "check is not paused")
    assert [monitor.api("POST", f"{path}/pause").json()["status"] for _ in range(2)] == ["paused"] * 2
    resumed = monitor.api("POST", f"{path}/resume").json()
    assert (resumed["status"], resumed["last_ping"]) == ("new", None)
    assert [flip["up"] for flip in monitor.flips(check)] == [0, 0, 1]
    later = int(time.time()) + 100
    queries = [{"seconds": 600}, {"start": later}, {"end": later}, {"end": 5}]
    assert [len(monitor.api("GET", f"{path}/flips/", params=q).json()["flips"]) for q in queries] == [3, 0, 3, 0]
    assert monitor.api("GET", f"{path}/flips/?start=yesterday").status_code == 400
    assert monitor.api("POST", f"{path}/pause", {"until": 5}).status_code == 400
    assert monitor.api("POST", f"{path}/pause", {"until": later}).json()["paused_until"]
    assert monitor.api("DELETE", path).json()["uuid"] == check["uuid"]
    assert monitor.api("GET", path).status_code == monitor.http.get(check["ping_url"]).status_code == 404


def test_channels_are_chosen_by_id_or_name(monitor):
    first, second = monitor.api("GET", "channels/").json()["channels"]
    assert uuid.UUID(first["id"]) != uuid.UUID(second["id"])
    both = ",".join(sorted([first["id"], second["id"]]))
    for asked, shown in (("*", both), (second["name"], second["id"]), (f"{second['id']},{first['name']}", both)):
        assert monitor.create(channels=asked)["channels"] == shown
    assert monitor.api("POST", "checks/", {"channels": "x"}).json() == {"error": "invalid channel identifier: x"}


def test_each_key_opens_only_its_own_doors(monitor):
    slug = word()
    check = monitor.create(slug=slug)
    monitor.ping(check, "/fail", check["ping_url"])
    unique_key = hashlib.sha1(check["uuid"].replace("-", "")[:16].encode()).hexdigest()
    for path in (f"checks/?slug={slug}", f"checks/{unique_key}", f"checks/{unique_key}/flips/", "badges/"):
        response = monitor.api("GET", path, key=monitor.read_key)
        assert response.status_code == 200
        assert check["uuid"] not in response.text
        assert monitor.api("GET", path, key=monitor.ping_key).json() == {"error": "wrong api key"}
        assert monitor.api("GET", path, key="").json() == {"error": "missing api key"}
    own = f"checks/{check['uuid']}"
    for request in (
        "POST checks/",
        f"POST {own}",
        f"DELETE {own}",
        f"POST {own}/pause",
        f"GET {own}/pings/",
        "GET channels/",
    ):
        assert monitor.api(*request.split(), key=monitor.read_key).status_code == 401
    assert monitor.http.post("/api/v3/checks/", json={"api_key": monitor.api_key}).status_code == 201
    assert monitor.http.get(f"/ping/{unique_key}").status_code == 404


def test_slashes_methods_and_cors(monitor):
    moved = monitor.api("GET", "checks?tag=a")
    assert (moved.status_code, moved.headers["Location"]) == (301, "/api/v3/checks/?tag=a")
    assert monitor.api("GET", f"checks/{monitor.create()['uuid']}/").status_code == 404
    assert monitor.api("PUT", "checks/").status_code == 405
    preflight = monitor.http.options("/api/v1/checks/")
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Headers"]) == (204, "X-Api-Key")
    assert monitor.http.get("/api/v3/status/").text == "OK"


def test_no_more_checks_are_made_past_the_limit(monitor):
    monitor.sql(update(server).values(n_checks=server.c.n_checks + MOST_CHECKS))
    try:
        assert monitor.api("POST", "checks/").status_code == 403
        assert monitor.http.get(f"{monitor.base}{word()}?create=1").status_code == 403
    finally:
        monitor.sql(update(server).values(n_checks=server.c.n_checks - MOST_CHECKS))


def test_badges(monitor):
    tag = f"<b>&/{word()}.x"
    late, other = monitor.create(tags=tag, timeout=1, name="<script>"), monitor.create(tags=tag)
    monitor.ping(late)
    monitor.wait_for_status(late, "grace")
    badges = monitor.api("GET", "badges/").json()["badges"]
    urls, get = badges[tag], monitor.http.get
    assert get(urls["json"]).json() == {"status": "up", "total": 2, "grace": 1, "down": 0}
    assert get(urls["shields3"]).json() == {"schemaVersion": 1, "label": tag, "message": "late", "color": "important"}
    monitor.ping(other, "/fail")
    assert ElementTree.fromstring(get(urls["svg"]).text)[0].text == f"{tag}: down"
    assert ElementTree.fromstring(get(late["badge_url"].replace("/b/2/", "/b/3/")).text)[0].text == "<script>: late"
    assert get(badges["*"]["json3"]).json()["status"] == "down"
    assert get(urls["json"].replace(".x", ".y")).status_code == 404
    for url in (urls["svg"], late["badge_url"]):
        preflight = monitor.http.options(url)
        assert (preflight.status_code, preflight.headers["Access-Control-Allow-Origin"]) == (204, "*")
        assert "no-cache" in get(url).headers["Cache-Control"]
    assert get(f"/b/2/{late['uuid']}.svg").status_code == 404


def test_metrics(monitor):
    name, tag = f'say "\\{word()}"', word()
    check = monitor.create(name=name, tags=tag)
    for suffix in ("/start", "", "/start", "/fail"):
        monitor.ping(check, suffix)
    text = monitor.http.get(f"/projects/{uuid.uuid4()}/metrics/{monitor.read_key}").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    own = {
        sample.name: sample.value
        for sample in samples
        if name in sample.labels.values() or {"tag": tag} == sample.labels
    }
    assert own.pop("cronward_check_last_success_timestamp_seconds") == pytest.approx(time.time(), abs=120)
    assert own.pop("cronward_check_last_duration_seconds") > 0
    assert own == dict.fromkeys(
        ("hc_check_up", "hc_check_started", "hc_check_grace", "hc_check_paused", "hc_tag_up"), 0
    )
    totals = {sample.name: sample.value for sample in samples if not sample.labels}
    assert totals["hc_checks_total"] == sum(sample.name == "hc_check_up" for sample in samples)
    assert check["uuid"] not in text

    keys = ("", "short", monitor.ping_key, monitor.read_key)
    asked = [monitor.http.get("/metrics", headers={"Authorization": f"Bearer {key}".strip()}) for key in keys]
    assert [response.status_code for response in asked] == [401, 400, 403, 200]
    assert monitor.http.get(f"/projects/x/metrics/{monitor.api_key}").status_code == 403
    assert "hc_checks_total" in monitor.http.get(f"/projects/x/checks/metrics/{monitor.read_key}").text
