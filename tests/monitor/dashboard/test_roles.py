"""Every page of the dashboard against every role. A page that is added to PAGES is tested here from then on."""

import re
import uuid

import pytest
from sqlalchemy import select

from cronward.monitor.dashboard.access import UNLIMITED_ADMINS, Page
from cronward.monitor.dashboard.app import PAGES
from cronward.monitor.storage import schema
from tests.support.accounts import USERS, logged_in
from tests.support.dashboard import csrf_token, text_of

QUERIES = [
    *("", "?all", "?page=2", "?undelivered", "?format=csv", "?format=json", "?state=down"),
    *("?q=globex", "?q=e", "?tag=globex", "?tag=prod", "?host=globex1"),
]
FORM = {"name": "changed", "kind": "open", "tags": "globex", "slug": "taken", "grace": "1h"}


def failing_check(monitor, name, tags, output="It broke."):
    """Its key. It has an edit, a failure and an alert."""
    check = monitor.create(name=name, tags=tags, slug=name, timeout=86400)
    text = output.format(uuid=check["uuid"], url=check["ping_url"])
    monitor.api("POST", f"checks/{check['uuid']}", {"desc": text})
    monitor.ping(check, "/fail", body=f"{text}\n\n{text}".encode(), host=f"{tags.split()[0]}1")
    return check | {"key": monitor.reader.page_of(name).rpartition("/")[2]}


def path_of(page, key):
    return re.sub(r"\{\w+\}", lambda name: key if name[0] == "{key}" else "1", page.path)


def ask(reader, page, key, token, query=""):
    form = FORM | {"csrf_token": token} if page.method != "GET" else None
    return reader.request(page.method, path_of(page, key) + query, data=form)


def whole(response):
    """All of an answer but the time."""
    timeless = re.sub(r"<time.*?</time>|\d\d:\d\d(:\d\d)?|just now|\d+s ago", "", response.text)
    return response.status_code, response.headers.get("Location"), timeless


def stored(monitor):
    tables = (schema.checks, schema.alerts, schema.audit, schema.accounts)
    return [monitor.sql(select(table)) for table in tables]


def test_a_page_that_is_not_opened_to_others_is_closed():
    assert Page("GET", "/new", None).open_to is UNLIMITED_ADMINS


@pytest.mark.parametrize("name", USERS)
def test_each_role_is_let_into_its_own_pages_only(site, name):
    role, tags = USERS[name]
    with logged_in(site, name) as reader:
        token, key = csrf_token(reader.get("/")), failing_check(site, "backup", "acme")["key"]
        for page in sorted(PAGES, key=lambda page: page.path.endswith("/delete")):
            changes = any(other.path == page.path and other.method != "GET" for other in PAGES)
            status = ask(reader, page, key, token).status_code
            if role == "admin" and not tags:
                assert status in (200, 303, 422), page
            elif changes:
                assert status in ((200, 303, 422) if role == "admin" and "{key}" in page.path else (403,)), page
            else:
                assert status == (403 if page.open_to is UNLIMITED_ADMINS else 200), page
        assert reader.get("/api/v3/checks/").status_code == reader.get("/metrics").status_code == 401


@pytest.mark.parametrize("name", ["vera", "acme-viewer"])
def test_a_viewer_changes_nothing_and_sees_no_ping_url_or_key(site, name):
    other = site.create(name="other")["uuid"]
    keys = f"{site.base}a-slug {site.api_key} {site.read_key} {site.ping_key}"
    check = failing_check(site, "backup", "acme", f"curl {{url}} or {{uuid}}, {other.upper()}, {other[3:]}, {keys}")
    badge = check["badge_url"].rpartition("/")[2].removesuffix(".svg")
    secrets = [check["uuid"][:13], other[9:], badge, site.api_key, site.read_key, site.ping_key]
    assert all(secret in site.reader.get(f"/checks/{check['key']}").text.lower() for secret in secrets[:3])
    site.wait_until_delivered()
    with logged_in(site, name) as reader:
        token, before = csrf_token(reader.get("/")), stored(site)
        for page in PAGES:
            for query in ("", "?format=csv", "?format=json"):
                response = ask(reader, page, check["key"], token, query)
                said = f"{response.headers} {response.text}".lower()
                assert not [secret for secret in secrets if secret.lower() in said], page
                assert re.findall(r'method="post" action="(.*?)"', response.text) in ([], ["/logout"]), page
        assert stored(site) == before
        assert f"curl {site.url}/ping/[hidden] or [hidden]" in reader.read(f"/checks/{check['key']}/pings/1")
        assert (reader.names(q="curl"), reader.names(q=check["uuid"][:8]), reader.names(q=other[:13])) == (
            ["backup"],
            [],
            [],
        )
        for link in set(
            re.findall(r'<a [^>]*href="(/[^"#]*)', reader.get("/").text + reader.get(f"/checks/{check['key']}").text)
        ):
            assert reader.get(link).status_code == 200, link


@pytest.mark.parametrize(
    ("monitor", "name"), [("sqlite", "acme-admin"), ("postgresql", "acme-viewer")], indirect=["monitor"]
)
def test_other_checks_change_no_page_of_one_who_is_limited_to_tags(monitor, name):
    own = failing_check(monitor, "backup", "acme prod")
    monitor.wait_until_delivered()
    with logged_in(monitor, name) as reader:

        def everything():
            pages = [page for page in PAGES if page.method == "GET"]
            asked = [(page, query) for page in pages for query in (QUERIES if "{key}" not in page.path else [""])]
            return {(page.path, query): whole(ask(reader, page, own["key"], "", query)) for page, query in asked}

        alone = everything()
        monitor.hook.mode = "down"
        other = failing_check(monitor, "globex-dump", "globex prod ACME acme2")
        monitor.api("DELETE", f"checks/{failing_check(monitor, 'globex-old', 'globex')['uuid']}")
        monitor.create(name="globex-untagged")
        monitor.reader.submit("/alerts/test", page="/")
        assert "globex-old on globex1 was deleted" in monitor.reader.read("/changes")
        for asked, answer in everything().items():
            assert answer == alone[asked], asked

        token, before = csrf_token(reader.get("/")), stored(monitor)
        for page in (page for page in PAGES if "{key}" in page.path):
            answers = [whole(ask(reader, page, key, token)) for key in (other["key"], other["uuid"], "0" * 40)]
            assert answers[0] == answers[1] == answers[2], page
            assert answers[0][0] in (403, 404), page
        assert stored(monitor) == before


def test_a_search_neither_spells_out_a_secret_nor_confirms_one(site):
    foreign, unknown = site.create(name="other")["uuid"], str(uuid.uuid4())
    failing_check(site, "backup", "acme", f"Refused {site.api_key} at once")
    assert site.reader.names(q=site.api_key[:9]) == ["backup"]
    with logged_in(site, "acme-viewer") as reader:
        assert (reader.names(q="refused once backup"), reader.names(q=site.api_key[:9])) == (["backup"], [])
        first, second = (whole(reader.get("/", params={"q": word}))[2].replace(word, "") for word in (foreign, unknown))
        assert first == second


def test_no_page_of_a_limited_account_names_a_channel_or_numbers_a_row(site):
    check = failing_check(site, "backup", "acme")
    channel = site.api("GET", "channels/").json()["channels"][0]
    assert channel["name"] in site.reader.read("/alerts")
    with logged_in(site, "acme-admin") as reader:
        for page in (page for page in PAGES if page.method == "GET"):
            text = ask(reader, page, check["key"], "").text
            assert channel["name"] not in text, page
            assert not re.search(rf'{channel["id"]}|id="(check|alert)-\d{{1,9}}"', text), page


def test_a_limited_admin_edits_all_but_what_reaches_other_checks(site):
    foreign, order = site.create(name="other", slug="taken")["uuid"], uuid.uuid4()
    check = failing_check(site, "backup", "acme", f"{foreign} {site.ping_key} order {order}")
    page = f"/checks/{check['key']}"
    with logged_in(site, "acme-admin") as reader:
        said = reader.read(page)
        assert check["ping_url"] in said
        assert f"[hidden] [hidden] order {order}" in said
        fields = FORM | {"kind": "period", "period": "1h", "alert_after": "1", "remind_every": "1d"}
        assert reader.submit(f"{page}/edit", **fields).status_code == 303
    assert [site.check(check)[field] for field in ("name", "tags", "slug")] == ["changed", "acme", "backup"]


def test_changes_say_who_made_them(monitor):
    check = monitor.create(name="backup", grace=60)
    page, address = monitor.reader.page_of("backup"), f"checks/{check['uuid']}"
    with logged_in(monitor, "ada") as ada:
        ada.submit(f"{page}/pause", kind="open")
        assert "Paused by ada." in ada.read(page)
        assert "by ada" in monitor.check(check)["reason"]
        monitor.reader.submit(f"{page}/resume", page=page)
        for _ in range(2):
            monitor.api("POST", address, {"name": "backup", "grace": 120})
        for grace in (120, 60, 120, 60):
            monitor.ping(check, host="web1", grace=grace)
        monitor.ping(check, "/log", host="web1", event="pause", by="dana")
        assert "machine by dana on web1." in ada.read(page)
        ada.submit(f"{page}/delete")
    lines = re.findall(
        r"was (\w+ by .*?) \d{4}-\d\d-\d\d \S+ UTC ?((?:(?!backup).)*)", text_of(monitor.reader.get("/changes"))
    )
    assert [(what, detail.strip()) for what, detail in lines] == [
        ("deleted by ada", ""),
        ("paused by dana on web1", "With no end"),
        ("edited by the job on web1", "Grace"),
        ("edited by the API from 127.0.0.1", "Grace"),
        ("resumed by admin", ""),
        ("paused by ada", "With no end"),
        ("created by the API from 127.0.0.1", ""),
    ]


def test_a_shared_check_does_not_show_one_client_the_tag_of_another(site):
    key = failing_check(site, "cache", "prod acme acme-shop")["key"]
    with logged_in(site, "acme-viewer"), logged_in(site, "acme-admin") as reader:
        for page in (page for page in PAGES if page.method == "GET"):
            assert "acme-shop" not in ask(reader, page, key, "").text, page
        assert reader.names(tag="acme-shop") == reader.names(q="shop") == []
        assert reader.names(tag="prod") == reader.names(q="prod") == ["cache"]
        assert [reader.get("/reports", params={"tag": tag}).status_code for tag in ("ACME-shop", "PROD")] == [400, 200]
