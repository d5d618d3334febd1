import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from sqlalchemy import insert, select, update

from cronward.monitor.dashboard import sessions
from cronward.monitor.dashboard.app import PAGES
from cronward.monitor.storage.schema import login_attempts, login_sessions
from tests.support.dashboard import Reader, csrf_token, text_of
from tests.support.monitor import Monitor


def routes(monitor):
    """Every route behind the login, for a check named `nightly`."""
    monitor.ping(monitor.create(name="nightly"), body=b"private output")
    key = monitor.reader.page_of("nightly").rpartition("/")[2]
    return [(page.method, page.path.format(key=key, n=1, number=1)) for page in PAGES]


def fail_logins(monitor, address, count):
    monitor.sql(insert(login_attempts).values([{"address": address, "at": time.time()}] * count))


@pytest.mark.parametrize("credential", ["", "made-up", Monitor.ping_key, Monitor.api_key])
def test_every_page_needs_a_login(site, credential):
    with Reader(site, cookies={"cronward_session": credential}, headers={"X-Api-Key": credential}) as stranger:
        for method, path in routes(site):
            response = stranger.request(method, path)
            assert (response.status_code, response.text) == (303, ""), path
            assert response.headers["Location"].startswith("/login")


def test_every_change_needs_the_token_of_its_own_session(site):
    changes = [path for method, path in routes(site) if method == "POST"]
    before, own = site.checks(), csrf_token(site.reader.get("/"))
    with Reader(site) as other:
        other.log_in()
        foreign = csrf_token(other.get("/"))
    for path in changes:
        for token, origin in [("", "same-origin"), ("é", "same-origin"), (foreign, "same-origin"), (own, "same-site")]:
            data = {"csrf_token": token, "name": "changed", "kind": "open"}
            assert site.reader.post(path, data=data, headers={"Sec-Fetch-Site": origin}).status_code == 403, path
    assert site.checks() == before


def test_the_login_form_needs_its_token_too(site):
    with Reader(site) as visitor:
        assert visitor.post("/login", data={"password": site.password, "csrf_token": ""}).status_code == 403
        assert visitor.get("/").status_code == 303


def test_every_answer_carries_the_policy_and_no_page_is_cached(site):
    for path in ["/login", "/nowhere", "/checks/gone", *(path for method, path in routes(site) if method == "GET")]:
        response = site.reader.get(path)
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"
        assert not re.search(r"<script(?![^>]* src=)| style=| on[a-z]+=", response.text), path
        assert "<style" not in response.text or "attachment" in response.headers["Content-Disposition"], path


def test_a_login_leads_back_to_the_page_that_was_asked_for(site):
    with Reader(site) as visitor:
        form = visitor.get("/?q=a b&tag=é", follow_redirects=True)
        wanted = form.url.params["next"]
        assert visitor.log_in(next=wanted).headers["Location"] == "/?q=a+b&tag=%C3%A9"


@pytest.mark.parametrize("elsewhere", ["//example.invalid", "/\\example.invalid", "https://example.invalid"])
def test_a_login_never_leads_to_another_site(site, elsewhere):
    with Reader(site) as visitor:
        assert visitor.log_in(next=elsewhere).headers["Location"] == "/"


def test_logging_out_ends_the_session_on_the_server(monitor):
    with Reader(monitor) as visitor:
        visitor.log_in()
        token = visitor.cookies["cronward_session"]
        assert token not in str(monitor.sql(select(login_sessions)))
        visitor.submit("/logout", page="/")
    with Reader(monitor, cookies={"cronward_session": token}) as thief:
        assert thief.get("/").status_code == 303


def test_a_session_expires(site):
    with Reader(site) as visitor:
        visitor.log_in()
        its_own = login_sessions.c.csrf_token == csrf_token(visitor.get("/"))
        site.sql(update(login_sessions).where(its_own).values(expires_at=time.time()))
        assert visitor.get("/").status_code == 303


def test_guesses_sent_together_are_all_counted(monitor):
    fail_logins(monitor, "127.0.0.1", sessions.MOST_ATTEMPTS - 2)
    with Reader(monitor) as visitor, ThreadPoolExecutor(6) as pool:
        form = {"csrf_token": csrf_token(visitor.get("/login")), "password": "a guess"}
        answers = pool.map(lambda _: visitor.post("/login", data=form).status_code, range(6))
        assert sorted(answers) == [403, 403, 429, 429, 429, 429]

        refused = visitor.log_in()
        assert "Too many wrong passwords. Try again in 10 minutes." in text_of(refused)
        assert 0 < int(refused.headers["Retry-After"]) <= 600

        monitor.sql(update(login_attempts).values(at=time.time() - sessions.ATTEMPTS_WINDOW))
        assert visitor.log_in().status_code == 303


def test_behind_a_proxy_each_network_is_throttled_by_itself(site):
    fail_logins(site, "2001:db8::/64", sessions.MOST_ATTEMPTS)
    for address, status in [("2001:db8::77", 429), ("2001:db8:0:1::77", 303)]:
        with Reader(site, headers={"X-Forwarded-For": address}) as visitor:
            assert visitor.log_in().status_code == status


def test_behind_a_tls_proxy_the_cookie_is_secure_and_addresses_are_public(site):
    site.create(name="nightly")
    proxied = {"Host": "cron.example.com", "X-Forwarded-Proto": "https"}
    token = csrf_token(httpx.get(f"{site.url}/login", trust_env=False))
    with Reader(site, headers=proxied | {"Cookie": f"cronward_login={token}"}) as visitor:
        response = visitor.log_in()
        cookie, *attributes = response.headers["Set-Cookie"].split("; ")
        assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(attributes)
        assert response.headers["Location"] == "/"
        visitor.headers["Cookie"] = cookie
        assert "https://cron.example.com/ping/" in visitor.read(visitor.page_of("nightly"))


def test_a_session_works_on_every_instance_until_the_password_is_rotated(tmp_path, postgres):
    database = postgres.new_database()
    with Monitor(tmp_path, database) as first, Reader(first) as visitor:
        visitor.log_in()
        token = csrf_token(visitor.get("/"))
        with Monitor(tmp_path, database) as second, Reader(second, cookies=visitor.cookies) as elsewhere:
            assert elsewhere.post("/alerts/test", data={"csrf_token": token}).headers["Location"].startswith("/alerts")

            rotated = first.cronward("serve", "--rotate", "admin-password", "--database", database)
            assert visitor.get("/").status_code == elsewhere.get("/").status_code == 303
            assert elsewhere.log_in().status_code == 403
            assert elsewhere.log_in(re.search(r"\b[A-Za-z0-9]{32}\b", rotated.stdout)[0]).status_code == 303


def test_a_form_that_breaks_off_leaves_no_traceback(site):
    with socket.create_connection(("127.0.0.1", site.port)) as link:
        kind = "Content-Type: application/x-www-form-urlencoded"
        link.sendall(f"POST /login HTTP/1.1\r\nHost: x\r\n{kind}\r\nContent-Length: 99\r\n\r\nhalf".encode())
        site.reader.read("/")
    site.reader.read("/")
    assert "Traceback" not in site.log()


def test_an_oversized_form_is_refused(site):
    assert site.http.post("/login", data={"password": "x" * 200_000}).status_code == 413
