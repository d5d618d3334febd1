"""`cronward user`, and logging in as one."""

import contextlib
import hashlib
import json
import os
import pty
import re
import subprocess

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from cronward.core.errors import CronwardError
from cronward.monitor.dashboard import sessions
from cronward.monitor.rules.account import read_name, read_password, read_tags
from cronward.monitor.storage import credentials, schema, setup
from cronward.monitor.storage.database import Database
from cronward.monitor.users import Users
from tests.support.accounts import PASSWORD, USERS, add_user, logged_in
from tests.support.command import CRONWARD
from tests.support.dashboard import Reader, text_of


def user(monitor, *words, **options):
    return monitor.cronward("user", *words, "--database", monitor.database, **options)


def can_log_in(monitor, name, password):
    with Reader(monitor) as reader:
        return reader.log_in(password, username=name).status_code == 303


def test_a_script_gives_a_password_or_gets_one(site):
    given = user(site, "add", "Dana@Example.com", "--role", "admin", input="\ufeffpa\u0308ss wo\u0308rd \r\n\r\n")
    assert (given.returncode, given.stdout) == (0, "Added dana@example.com: admin of all checks.\n")
    assert can_log_in(site, " DANA@example.com", "päss wörd ")
    made = user(site, "add", "acme", "--tag", "acme")
    assert "No check has the tag acme" in made.stderr
    assert can_log_in(site, "acme", re.search(r"Password: (\w{32})\n", made.stdout)[1])
    assert json.loads(user(site, "list", "--json").stdout) == [
        {"name": "acme", "role": "viewer", "tags": ["acme"]},
        {"name": "dana@example.com", "role": "admin", "tags": []},
    ]
    assert all(row.password_hash.startswith("$argon2id$") for row in site.sql(select(schema.accounts)))
    assert can_log_in(site, "", site.password)
    assert can_log_in(site, "admin", site.password)
    assert not can_log_in(site, "acme", site.password)


def test_a_terminal_is_asked_twice_and_shows_nothing(site):
    ours, theirs = pty.openpty()
    command = [CRONWARD, "user", "add", "dana", "--database", site.database]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        shown = b""
        for prompt, typed in [(b"made): ", f"{PASSWORD}\n"), (b"Again: ", f"{PASSWORD}\n"), (b"checks.", "")]:
            while prompt not in shown:
                shown += os.read(ours, 1000)
            os.write(ours, typed.encode())
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert PASSWORD.encode() not in shown
    assert can_log_in(site, "dana", PASSWORD)


@pytest.mark.parametrize(
    ("words", "typed", "message"),
    [
        (["add", "vera"], "", "There is a user vera already"),
        (["add", "dana"], "ada-lovelace\nalan-turing\n", "several lines"),
        (["remove", "vero"], "", "There is no user vero. Did you mean"),
        (["remove", "vera", "--tag", "acme"], "", "--tag does not go with remove"),
        (["add", "dana", "--password=hunter2hunter2"], "", "Unexpected '--password'"),
    ],
)
def test_a_mistake_changes_nothing(site, words, typed, message):
    add_user(site, "vera")
    before = site.sql(select(schema.accounts))
    refused = user(site, *words, input=typed)
    assert (refused.returncode, site.sql(select(schema.accounts))) == (2, before)
    assert message in refused.stderr
    assert "hunter2" not in refused.stderr


@pytest.mark.parametrize(
    ("read", "typed"),
    [
        *((read_name, name) for name in ("Admin", "a b", "-a", "a\x1b", "a" * 101)),
        *((read_tags, [tag]) for tag in ("", " ", "a b", "\x1b")),
        *((read_password, password) for password in ("1234567", "x" * 1001, "a\0bcdefgh", "abcdefgh\udcff")),
    ],
)
def test_what_cannot_be_a_name_a_tag_or_a_password(read, typed):
    with pytest.raises(CronwardError):
        read(typed)


@pytest.mark.parametrize(
    ("words", "old_password_works"),
    [(["remove"], False), (["password"], False), (["change", "--all-checks"], True)],
)
def test_a_change_of_a_user_ends_their_sessions_and_no_others(site, words, old_password_works):
    with logged_in(site, "acme-admin") as changed, logged_in(site, "vera") as other:
        assert user(site, *words, "acme-admin").returncode == 0
        assert [reader.get("/").status_code for reader in (changed, other, site.reader)] == [303, 200, 200]
        assert can_log_in(site, "acme-admin", PASSWORD) == old_password_works


def test_a_new_role_keeps_the_limit_to_tags_and_a_token_is_good_for_its_own_account_only(monitor):
    with logged_in(monitor, "acme-viewer") as viewer, contextlib.closing(Database(monitor.database)) as database:
        token = viewer.cookies["cronward_session"].partition(".")[2]
        for altered in (token, f"0.{token}"):
            with Reader(monitor, cookies={"cronward_session": altered}) as reader:
                assert reader.get("/").status_code == 303
        assert Users(database).change("acme-viewer", "admin", None)[2:4] == ("admin", ("acme", "acme-shop"))
        assert viewer.get("/").status_code == 303


def test_a_login_of_one_s_own_buys_no_more_guesses_at_another_s(site):
    add_user(site, "vera")
    with Reader(site) as reader:
        unknown, wrong = (text_of(reader.log_in("a guess", username=name)) for name in ("nobody\0", "vera"))
        assert unknown == wrong
        for _ in range(sessions.MOST_ATTEMPTS - 1):
            assert reader.log_in(PASSWORD, username="vera").status_code == 303
            assert reader.log_in("a guess").status_code == 403
        assert reader.log_in("a guess").status_code == 429


def test_the_admin_password_of_the_release_still_matches():
    digest = hashlib.pbkdf2_hmac("sha256", "sésame".encode(), b"salt", 600_000).hex()
    stored = f"pbkdf2-sha256-600000$salt${digest}"
    assert (credentials.matches("sésame", stored), credentials.matches("sesame", stored)) == (True, False)


def test_a_command_does_not_migrate_the_database_under_an_older_monitor(tmp_path):
    with contextlib.closing(Database(str(tmp_path / "m.db"))) as database:
        with setup.sole_use(database, ""), pytest.raises(CronwardError, match="Restart it with this version"):
            Users(database)
        assert Users(database).load_all() == []


@pytest.mark.parametrize("name", USERS)
def test_each_role_in_a_browser(site, browser, name):
    role, tags = USERS[name]
    own = site.create(name="acme-backup", tags="acme")
    site.ping(own, "/fail", body=f"Cannot reach {own['ping_url']}".encode())
    site.create(name="globex-dump", tags="globex")
    add_user(site, name)
    with browser.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.clock.install()
        page.goto("/")
        page.get_by_label("User name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator("#account")).to_have_text(name)
        expect(page.locator("a.name")).to_have_text(["acme-backup"] if tags else ["acme-backup", "globex-dump"])
        expect(page.get_by_role("link", name="New check")).to_have_count(int(name == "ada"))
        page.get_by_role("link", name="acme-backup").click()
        expect(page.get_by_role("heading", name="acme-backup")).to_be_visible()
        assert (own["uuid"] in page.content()) == (role == "admin")
        if role == "admin":
            page.get_by_role("link", name="Pause").click()
            page.get_by_role("button", name="Pause check").click()
            expect(page.locator("#changes")).to_contain_text(f"Paused by {name}")
        else:
            expect(page.locator("main").get_by_role("button")).to_have_count(0)

        with contextlib.closing(Database(site.database)) as database:
            Users(database).remove(name)
        page.clock.fast_forward(11_000)
        expect(page.get_by_text("Your session has ended")).to_be_visible()
        expect(page.get_by_text("acme-backup")).to_have_count(0)


def test_an_open_page_does_not_outlast_a_login_as_someone_else(site, open_page):
    check = site.create(name="backup")
    page = open_page(site, site.reader.page_of("backup"))
    assert check["uuid"] in page.content()
    with logged_in(site, "vera") as vera:
        page.context.add_cookies(
            [{"name": name, "value": value, "url": site.url} for name, value in vera.cookies.items()]
        )
    page.clock.fast_forward(11_000)
    expect(page.locator("#account")).to_have_text("vera")
    assert check["uuid"] not in page.content()
