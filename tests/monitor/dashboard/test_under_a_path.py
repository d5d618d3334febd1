"""The monitor on PostgreSQL, behind real nginx with TLS, under a path."""

import re

from playwright.sync_api import expect

from cronward.monitor.dashboard.app import PAGES
from tests.support.monitor import Monitor
from tests.support.nginx import nginx
from tests.support.system import free_port

ADDRESSES = """() => [...document.querySelectorAll("a[href], link, script, form")].map(
  (element) => new URL(["href", "src", "action"].map((name) => element.getAttribute(name)).join(""), location).href
)"""


def test_jobs_people_and_alerts_all_stay_under_the_path(tmp_path, postgres, browser, cronward):
    port = free_port()
    base = f"https://127.0.0.1:{port}/ops/cron"
    monitor = Monitor(tmp_path, postgres.new_database(), args=["--base-url", f"{base}/", "--alert-command", "true"])
    location = f"location /ops/cron {{ proxy_pass {monitor.url}; }}"
    with (
        monitor,
        nginx(tmp_path / "nginx", port, location) as authority,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page, refused = context.new_page(), []
        page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
        page.goto(base)
        expect(page).to_have_url(f"{base}/login")

        url = f"{base}/ping/{monitor.ping_key}/"
        cronward("run", "sync", "--monitor", url, "--shell", "echo oops; exit 3", env={"SSL_CERT_FILE": str(authority)})
        [check] = monitor.checks()  # Asked without the path, as by a proxy that takes it off.
        assert (check["status"], check["ping_url"]) == ("down", f"{base}/ping/{check['uuid']}")
        assert monitor.pings(check)[0]["scheme"] == "https"
        assert monitor.http.get("/ops/cron/api/v3/checks").headers["Location"] == "/ops/cron/api/v3/checks/"
        monitor.api("POST", f"checks/{check['uuid']}", {"tags": "shop"})

        link = monitor.raised(check)[0].more
        page.goto(link)
        page.get_by_label(re.compile("password", re.IGNORECASE)).fill(monitor.password)
        page.keyboard.press("Enter")
        expect(page).to_have_url(link)
        assert {(cookie["path"], cookie["secure"]) for cookie in context.cookies()} == {("/ops/cron", True)}

        page.get_by_role("link", name="Pause").click()
        page.get_by_role("button", name="Pause check").click()
        expect(page.get_by_text("Paused until")).to_be_visible()
        shown = [path for method, path, *_ in PAGES if method == "GET" and not path.endswith("/download")]
        for path in ["/?tag=shop&host=web&state=up", *shown]:
            page.goto(base + path.format(key=link.rpartition("/")[2], n=2, number=1))
            assert [url for url in page.evaluate(ADDRESSES) if not url.startswith(f"{base}/")] == [], path

        page.get_by_role("button", name="Log out").click()
        expect(page).to_have_url(f"{base}/login")
        assert refused == []
