"""Forms, pauses and logins, in real Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import insert, select

from cronward.monitor.dashboard import sessions
from cronward.monitor.storage.schema import checks, login_attempts
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor


def fill(page, **fields):
    for name, text in fields.items():
        page.locator(f"#{name}").fill(text)


def press(page, name):
    page.get_by_role("button", name=name).click()


def save(page, **fields):
    fill(page, **fields)
    press(page, "Save changes")
    expect(page.get_by_text("Changes saved")).to_be_visible()


def pause(page, choice):
    page.get_by_role("link", name="Pause").click()
    page.get_by_label(choice).check()
    press(page, "Pause check")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def log_in(page, password):
    page.locator("#password").fill(password)
    press(page, "Log in")


def test_an_older_tab_changes_only_what_was_edited_in_it(site, open_page):
    check = site.create(name="backup", schedule="@daily", desc="One\ntwo")
    first, second = (open_page(site, site.reader.page_of("backup") + "/edit") for _ in range(2))
    first.locator("[name=channels]").check()
    first.get_by_label("Ignore pings").check()
    save(first, name="dump", tz="Asia/Tokyo", grace="7m", description="Three")
    saved = site.check(check)
    assert (saved["name"], saved["tz"], saved["grace"], saved["manual_resume"]) == ("dump", "Asia/Tokyo", 420, True)
    assert saved["channels"]
    save(second, tags="prod")
    assert site.check(check) == saved | {"tags": "prod"}


def test_every_error_is_shown_at_once_on_its_field(site, open_page):
    site.create(name="other", slug="taken")
    check = site.create(name="backup", slug="backup", schedule="@daily", tz="Asia/Tokyo")
    page = open_page(site, site.reader.page_of("backup") + "/edit")
    fill(page, name="", tags="x" * 501, slug="taken", tz=" ", grace="0", remind_every="often")
    press(page, "Save changes")
    messages = ["a name", "the limit is 500", "other has this slug", "a time zone", "at least 1s", "often"]
    expect(page.locator(".field .error")).to_contain_text(messages)
    assert site.check(check) == check


def test_a_new_check_cannot_take_a_slug_that_is_in_use(site, open_page):
    site.create(name="backup", slug="backup")
    page = open_page(site, "/checks/new")
    fill(page, name="another", slug="backup")
    press(page, "Create check")
    expect(page.locator("#slug-note")).to_contain_text("backup has this slug")
    assert site.http.get(f"{site.base}backup").status_code == 200


@pytest.mark.parametrize("slug", ["", "backup"])
def test_a_form_that_is_sent_twice_creates_one_check(site, open_page, slug):
    page = open_page(site, "/checks/new")
    fill(page, name="backup", slug=slug)
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.get_by_role("button", name="Create check").dblclick()
    expect(page.get_by_text("Check created")).to_be_visible()
    # Without the script, the second click sends it again.
    assert site.reader.post("/checks/new", data=sent.value.post_data_json).status_code == 303
    assert len(site.checks()) == 1


def test_a_shorter_period_counts_from_the_edit(site, open_page):
    check = site.create(name="backup", schedule="0 0 1 1 *", grace=60)
    site.ping(check)
    site.age(check, 7200)
    page, before = open_page(site, site.reader.page_of("backup") + "/edit"), time.time()
    page.get_by_label("At a steady interval").check()
    save(page, period="10m")
    assert site.sql(select(checks.c.due_at))[0].due_at >= before + 600
    expect(page.locator(".title .state")).to_have_text("Up")


@pytest.mark.parametrize(("trouble", "alert"), [("before", "failed"), ("fails", "failed"), ("hangs", "hang")])
def test_a_pause_is_quiet_and_its_check_is_down_when_it_ends(site, open_page, trouble, alert):
    check = site.create(name="backup", grace=60)
    if trouble == "before":
        site.ping(check, "/fail")
    page = open_page(site, site.reader.page_of("backup"))
    pause(page, "Until I resume it")
    if trouble != "before":
        site.ping(check, "/fail" if trouble == "fails" else "/start")
        site.age(check, 61)
        site.ping(check, "/log")  # Its deadlines are judged first.
        assert site.raised(check) == []
    page.reload()
    expect(page.locator(".notice.paused")).to_contain_text("it is down when the pause ends")
    press(page, "Resume")
    expect(page.locator(".title .state")).to_have_text("Down")
    assert [raised.kind for raised in site.raised(check)] == [alert]


def test_a_pause_that_a_run_ends_says_that_a_failure_alerts(site, open_page):
    check = site.create(name="backup")
    page = open_page(site, site.reader.page_of("backup"))
    pause(page, "If that run fails or hangs, it alerts")
    expect(page.locator(".notice.paused")).to_contain_text("alerts if it fails")
    site.ping(check, "/fail")
    assert [alert.kind for alert in site.raised(check)] == ["failed"]


def test_a_pause_can_be_extended(site, open_page):
    check, until = site.create(name="backup"), int(time.time()) + 9000
    site.api("POST", f"checks/{check['uuid']}/pause", {"until": until})
    page = open_page(site, site.reader.page_of("backup"))
    page.get_by_role("link", name="Extend pause").click()
    fill(page, duration="30m")
    press(page, "Extend pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert site.sql(select(checks.c.paused_until)) == [(until + 1800,)]


def test_a_tab_that_is_older_than_the_session_can_log_out(site, open_page):
    page = open_page(site)
    with Reader(site) as newer:
        newer.log_in()
        page.context.add_cookies([{"name": k, "value": v, "url": site.url} for k, v in newer.cookies.items()])
        assert newer.post("/logout", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
        assert newer.get("/").status_code == 200
        press(page, "Log out")
        expect(page).to_have_url(re.compile("/login$"))
        assert newer.get("/").status_code == 303


@pytest.mark.parametrize("rest", ["", "/edit"])
def test_a_page_is_cleared_when_its_session_ends_and_returns_with_a_login(site, open_page, rest):
    site.create(name="private-job")
    page = open_page(site, site.reader.page_of("private-job") + rest)
    cookies = page.context.cookies()
    page.context.clear_cookies()
    page.clock.fast_forward(10_000)
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    assert "private-job" not in page.content()

    page.context.add_cookies(cookies)
    page.clock.fast_forward(10_000)
    expect(page.locator("main")).to_contain_text("private-job")


def test_a_new_password_works_after_too_many_wrong_ones(tmp_path, open_page):
    with Monitor(tmp_path) as monitor, Reader(monitor) as monitor.reader:
        monitor.sql(
            insert(login_attempts).values([{"address": "127.0.0.1", "at": time.time()}] * sessions.MOST_ATTEMPTS)
        )
        page = open_page(monitor)
        log_in(page, monitor.password)
        expect(page.get_by_text("Too many wrong passwords")).to_be_visible()
        rotated = monitor.cronward("serve", "--rotate", "admin-password", "--database", monitor.database)
        log_in(page, re.search(r"\b[A-Za-z0-9]{32}\b", rotated.stdout)[0])
        expect(page.get_by_role("heading", name="No checks yet")).to_be_visible()
