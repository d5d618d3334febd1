"""What the list and a check's page show, in real Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from cronward.monitor.storage.schema import checks, pings
from tests.support.command import CRONWARD
from tests.support.monitor import add_checks

PHONE = {"width": 320, "height": 640}


def test_clicks_on_a_host_and_a_tag_narrow_the_filters_in_use(site, open_page):
    add_checks(site.database, 20, host=lambda n: f"web-{n // 2 + 1}", tags=lambda n: "prod db" if n % 2 else "prod")
    page = open_page(site, "/?q=job&tag=prod&state=new")
    page.get_by_role("link", name="web-1", exact=True).first.click()
    expect(page.locator("a.name")).to_have_text(["job-000000", "job-000001"])
    page.locator("tbody").get_by_role("link", name="db").click()
    expect(page).to_have_url("/?q=job&tag=prod&tag=db&host=web-1&state=new")
    expect(page.locator("a.name")).to_have_text(["job-000001"])
    page.get_by_role("link", name="on web-1").click()
    expect(page.locator("a.name")).to_have_count(10)


def test_the_most_used_tags_are_offered_and_a_phone_shows_the_filters_in_use(site, open_page):
    add_checks(site.database, 40, tags=lambda n: f"client-{n:02} zone-a-with-a-long-name zulu", host="web-1")
    down, up, paused = (site.create(tags="zulu") for _ in range(3))
    site.ping(down, "/fail")
    site.ping(up)
    site.api("POST", f"checks/{paused['uuid']}/pause")
    page = open_page(site, viewport=PHONE)
    expect(page.locator("#offered a").last).to_have_text("zulu")
    for query, count in [
        ("tag=zulu&state=paused", 2),
        ("tag=zulu&tag=zone-a-with-a-long-name&tag=client-39&host=web-1", 5),
    ]:
        page.goto(f"/?{query}")
        in_use = page.locator("main [aria-current]")
        expect(in_use).to_have_count(count)
        for chosen in in_use.all():
            expect(chosen).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("earlier", ["", "/fail"])
def test_a_miss_for_a_held_lock_names_the_holder_and_search_finds_it(site, open_page, earlier):
    check, _ = site.create(name="backup", timeout=600, grace=60), site.create(name="other")
    site.ping(check, earlier)
    site.ping(check, "/log", "Held by pid 4711, ÜBER an hour.".encode(), event="blocked")
    site.age(check, 661)
    site.ping(check, "/log")
    page = open_page(site, "/?q=über+4711")
    expect(page.locator("tbody .why")).to_have_text([site.check(check)["reason"]])
    expect(page.locator("tbody .why")).to_contain_text("Held by pid 4711")


def test_the_list_counts_due_checks_with_open_runs_as_the_api_does(monitor, open_page):
    for details in ({}, {"limit": 7200}, {"limit": "never", "host": "web-1"}):
        check = monitor.create(timeout=600, grace=3600)
        monitor.ping(check)
        monitor.ping(check, "/start", **details)
        monitor.age(check, 700)
    assert [check["status"] for check in monitor.checks()] == ["grace", "up", "grace"]
    page = open_page(monitor)
    expect(page.locator("#states a")).to_have_text(["All 3", "Late 2", "Up 1"])
    expect(page.locator("tbody .state")).to_have_text(["Late", "Late", "Running"])


def test_the_cronward_snippet_keeps_the_jobs_name_and_run_limit(site, open_page, cronward):
    cronward("run", "Example.com:backup", "--monitor", site.base, "--timeout", "7m", "--", "true")
    page = open_page(site, site.reader.page_of("backup"))
    snippet = page.locator(".snippet", has_text="With cronward").locator("pre").inner_text()
    assert snippet.startswith("cronward run Example.com:backup ")
    (cronward.folder / "job.php").write_text("<?php exit(0);")
    env = cronward.env | {"PATH": f"{CRONWARD.rpartition('/')[0]}:/usr/bin:/bin"}
    subprocess.run(["sh", "-c", snippet], cwd=cronward.folder, env=env, check=True)
    assert site.sql(select(checks.c.recent, checks.c.run_limit)) == [("ss", 420)]


def test_a_cut_output_says_so_and_names_a_command_that_shows_more(site, open_page, cronward):
    script = r"printf '\033(B\033[mline %s %090d\n' $(seq -f '%g 0' 600) >&2; exit 1"
    cronward("run", "noisy", "--monitor", site.base, "--shell", script)
    page = open_page(site, site.reader.page_of("noisy"))
    page.get_by_role("link", name="See the whole output").click()
    notice = page.locator(".notice", has_text="the end of the output")
    command = notice.locator("code").inner_text().split()
    output = page.locator("#output").inner_text()
    assert ("line 1 " in output, "\nline 600 " in output, "(B" in output) == (False, True, False)
    assert "line 1 " in cronward(*command[1:]).stdout


def test_one_hung_run_does_not_flatten_the_chart(site, open_page):
    check = site.create(name="backup")
    for _ in range(11):
        site.ping(check)
    site.sql(update(pings).values(duration=pings.c.n * 10, at=1577880000 + pings.c.n * 86400))
    site.sql(update(pings).where(pings.c.n == 4).values(outcome="hung", duration=7200))
    page = open_page(site, site.reader.page_of("backup"), timezone_id="UTC")
    heights = [bar.bounding_box()["height"] for bar in page.locator(".chart .success .bar").all()]
    assert heights == sorted(set(heights))
    assert heights[-1] > 100
    expect(page.locator(".chart time")).to_contain_text(["2 Jan 2020", "7 Jan 2020", "12 Jan 2020"])
    expect(page.locator("#chart")).to_contain_text("that run took 2h")
