"""In real Chromium. The page's clock is moved on to make it refresh."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from cronward.monitor.storage.schema import checks, pings
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor
from tests.support.system import wait_for

MARKUP = "</pre></title></textarea>\"'><img src=x id=injected>"

# The lowest contrast of any text against what is behind it, by WCAG's formula.
WORST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => channels(colour).slice(0, 3)
    .map((value) => (value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter((element) => [...element.childNodes].some((node) => node.data?.trim()))
    .map((element) => luminance(getComputedStyle(element).color) / luminance(behind(element)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def refresh(page):
    page.clock.fast_forward(10_000)


def test_everything_works_without_javascript(site, open_page):
    page = open_page(site, "/login", java_script_enabled=False)
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_label("Admin password").fill(site.password)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="New check").click()
    page.get_by_label("Name", exact=True).fill("backup")
    page.get_by_label("On a cron schedule").check()
    page.get_by_label("Schedule", exact=True).fill("30 25 * * *")
    page.get_by_role("button", name="Create check").click()
    expect(page.get_by_label("Schedule", exact=True)).to_be_focused()
    page.get_by_label("Schedule", exact=True).fill("30 2 * * *")
    page.keyboard.press("Enter")
    expect(page.get_by_text("At 02:30 every day")).to_be_visible()
    expect(page.get_by_text("02:30:00 UTC")).to_be_visible()
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)

    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("backup sent a test alert")).to_be_visible()
    page.get_by_role("link", name="Pause").click()
    page.get_by_role("button", name="Pause check").click()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete check").click()
    expect(page.get_by_role("heading", name="No checks yet")).to_be_visible()
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Admin password")).to_be_visible()


def test_search_by_keyboard_and_a_refresh_that_keeps_focus_and_typed_text(site, open_page):
    page = open_page(site)
    _, zebra, _ = (site.create(name=name) for name in ("a/aardvark", "a/zebra", "other"))
    refresh(page)
    names, search = page.locator("a.name"), page.get_by_role("searchbox")
    expect(names).to_have_count(3)

    page.keyboard.type("/a/")
    expect(names).to_have_text(["a/aardvark", "a/zebra"])
    expect(search).to_be_focused()
    expect(page).to_have_url(re.compile(r"\?q=a%2F$"))

    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    site.ping(zebra, "/fail")
    refresh(page)
    expect(names).to_have_text(["a/zebra", "a/aardvark"])
    expect(names.first).to_be_focused()
    expect(names.first).to_have_css("outline-style", "solid")
    expect(search).to_have_value("a/")
    expect(page).to_have_title("1 down · cronward")


def test_it_says_when_the_page_is_out_of_date(tmp_path, open_page):
    with Monitor(tmp_path) as monitor, Reader(monitor) as monitor.reader:
        monitor.reader.log_in()
        check = monitor.create(name="backup")
        page = open_page(monitor, monitor.reader.page_of("backup"))
        banner = page.locator("#connection .notice:visible")

        monitor.kill()
        refresh(page)
        expect(banner).to_contain_text("The monitor is not answering")
        expect(page).to_have_title("Out of date · cronward")

        monitor.start()
        refresh(page)
        expect(banner).to_have_count(0)

        monitor.api("DELETE", f"checks/{check['uuid']}")
        refresh(page)
        expect(banner).to_contain_text("This check has been deleted")

        monitor.reader.submit("/logout", page="/")
        refresh(page)
        expect(banner).to_contain_text("Your session has ended")


def test_times_are_in_the_readers_zone_with_utc_at_hand(site, open_page):
    site.ping(site.create(name="backup"))
    site.sql(update(pings).values(at=datetime.fromisoformat("2020-01-31T20:00Z").timestamp()))
    page = open_page(site, site.reader.page_of("backup"), timezone_id="Asia/Kolkata")
    moment = page.locator("#history time")
    expect(moment).to_have_text("1 Feb 2020, 01:30:00")
    expect(moment).to_have_attribute("title", re.compile("2020-01-31 20:00:00 UTC"))

    page.get_by_role("button", name="Local time").click()
    expect(moment).to_have_text("31 Jan 2020, 20:00:00")
    page.reload()
    expect(moment).to_have_text("31 Jan 2020, 20:00:00")

    until = datetime.fromtimestamp(time.time() // 60 * 60 + 7200, ZoneInfo("Asia/Kolkata"))
    page.get_by_role("link", name="Pause").click()
    page.get_by_label("Until a time").check()
    page.get_by_label("Date and time").fill(f"{until:%Y-%m-%dT%H:%M}")
    page.get_by_role("button", name="Pause check").click()
    expect(page.get_by_text("Paused until")).to_be_visible()
    assert site.sql(select(checks.c.paused_until)) == [(until.timestamp(),)]


def test_a_snippet_is_copied(site, open_page):
    check = site.create(name="backup")
    page = open_page(site, site.reader.page_of("backup"), permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").first.click()
    wait_for(lambda: page.evaluate("navigator.clipboard.readText()") == check["ping_url"])


@pytest.mark.parametrize("details", [{}, {"schedule": "5 4 * * *", "tz": "Asia/Tokyo", "grace": 0, "limit": 90061.5}])
def test_saving_a_form_untouched_changes_nothing(site, open_page, details):
    site.http.get(f"{site.base}backup", params={"create": 1, **details})
    site.api("POST", f"checks/{site.checks()[0]['uuid']}", {"desc": "One\n\ntwo", "channels": "*", "tags": "a,b c"})
    before = site.sql(select(checks))[0]._asdict()
    page = open_page(site, site.reader.page_of("backup") + "/edit")
    page.get_by_role("button", name="Save changes").click()
    expect(page.get_by_text("Changes saved")).to_be_visible()
    assert site.sql(select(checks))[0]._asdict() == before


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 320)])
def test_awkward_text_stays_text_fits_the_screen_and_can_be_read(site, open_page, scheme, width):
    text = MARKUP + "W" * 45
    check = site.create(name=text, tags=text, desc=text, schedule="1,7,9 3-5 1,15 1-6 1-5", tz="America/Indiana/Knox")
    site.ping(check, "/fail", text.encode(), host=text)
    here = site.reader.page_of("injected")
    page = open_page(site, color_scheme=scheme, viewport={"width": width, "height": 700})
    expect(page.locator("body")).to_have_css(
        "background-color", re.compile(r"rgb\(2\d\d" if scheme == "light" else r"rgb\(\d\d,")
    )
    for path in ["/", "/alerts", *(here + rest for rest in ("", "/pings/1", "/edit", "/pause", "/delete"))]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("#injected").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert page.evaluate(WORST_CONTRAST) >= 4.5, path
