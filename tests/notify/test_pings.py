"""The ping protocol, and its delivery over real sockets."""

import base64
import re
import socket
import threading
import uuid
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.alerts.ping import (
    Details,
    PingRequest,
    check_url,
    decode_details,
    end_ping,
    event_ping,
    split_body,
    start_ping,
)
from cronward.core.alerts.urls import ping_url_problem, url_label
from cronward.core.errors import CronwardError
from cronward.core.times import NEVER
from cronward.notify.pings import send_ping
from tests.support.receivers import PingEndpoint, Proxy, hosted
from tests.support.system import free_port, wait_for

pytestmark = pytest.mark.usefixtures("use_env")

OPTIONS = {"alert_after": 10, "remind_every": 0.5}
ID = "5f1c0de5-7a3b-4c2d-9e8f-0123456789ab"
BASE = "https://m.test/ping/key/"


def query(ping):
    return dict(parse_qsl(urlsplit(ping.url).query))


def ended(**facts):
    facts = {"succeeded": False, "exit_code": 1, "reason": "why", "output": ""} | facts
    return end_ping(BASE + "job", ID, Details(), **facts)


@pytest.mark.parametrize(
    ("monitor", "check"),
    [
        (BASE, BASE + "web1--www-data--sync"),
        (BASE + "?a=b#c", BASE + "web1--www-data--sync?a=b"),
        (BASE[:-1], BASE + "web1--www-data--sync"),
        (BASE[:-1] + "?a=b", BASE + "web1--www-data--sync?a=b"),
        ("https://m.test/hc/ping/key", "https://m.test/hc/ping/key/web1--www-data--sync"),
        ("https://hc-ping.com/key", "https://hc-ping.com/key/web1--www-data--sync"),
        (f"https://m.test/{'k' * 22}", f"https://m.test/{'k' * 22}/web1--www-data--sync"),
        ("https://hc-ping.com/key/mine", "https://hc-ping.com/key/mine"),
        (f"https://hc-ping.com/{ID}", f"https://hc-ping.com/{ID}"),
        (f"https://m.test/ping/{ID}", f"https://m.test/ping/{ID}"),
        (BASE + "mine", BASE + "mine"),
        (BASE + "{job}-{host}-{user}", BASE + "sync-web1-www-data"),
        (BASE + "{job}/", BASE + "sync"),
        (f"https://m.test/{ID}/", f"https://m.test/{ID}"),
    ],
)
def test_the_check_of_a_job(monitor, check):
    assert check_url(monitor, host="web1", user="www-data", job="sync") == check


def test_hosts_that_share_a_lock_share_a_check():
    assert len({check_url(BASE, host=host, user=host, job="j", lock_key="shop/j") for host in "ab"}) == 1


NAMES = st.text("aA.-_é", min_size=1, max_size=3) | st.text("ab", min_size=60, max_size=61)


@given(st.sets(st.tuples(NAMES, NAMES, NAMES), max_size=30))
def test_each_host_user_and_job_has_a_valid_slug_of_its_own(jobs):
    slugs = {check_url(BASE, host=host, user=user, job=job).removeprefix(BASE) for host, user, job in jobs}
    assert len(slugs) == len(jobs)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,100}", slug) for slug in slugs)


def test_names_that_differ_only_in_case_or_punctuation_stay_apart():
    names = [("a.b", "c"), ("a-b", "c"), ("A-b", "c"), ("a", "b-c"), ("a-", "c"), ("a", "-c"), ("a--u", "c")]
    assert len({check_url(BASE, host=host, user="u", job=job) for host, job in names}) == len(names)


@pytest.mark.parametrize(
    "monitor",
    ["S3cret", "ftp://m/S3cret", "http:///S3cret", "http://m:x/S3cret", BASE + "S3cret{hots}", "http://m/ping/"],
)
def test_a_malformed_monitor_url_is_refused_without_being_quoted(monitor):
    with pytest.raises(CronwardError) as refusal:
        check_url(monitor, host="h", user="u", job="j")
    assert "S3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("https://u:pw@hc-ping.com:8/key?x=1", "https://hc-ping.com/…"),
        ("mailtos://u:pw@mail.test?to=a@b.test", "mailtos://mail.test/…"),
        ("mailtos://u:p@ss/word@mail.test", "mailtos://…"),
        ("slack://token/b/c", "slack://…"),
        ("token", "a malformed URL"),
    ],
)
def test_a_label_holds_no_secret(url, label):
    assert url_label(url) == label


def test_only_a_slug_is_created_and_the_users_query_is_kept():
    assert query(start_ping(BASE + "job?a=b", ID, Details())) == {"a": "b", "rid": ID, "create": "1"}
    assert query(start_ping(BASE + "job?create=0", ID, Details()))["create"] == "0"
    assert start_ping(f"https://m.test/{ID}", ID, Details()).url == f"https://m.test/{ID}/start?rid={ID}"


def test_any_run_id_becomes_a_uuid():
    rid = query(start_ping(BASE + "job", "run 7", Details()))["rid"]
    assert rid == str(uuid.UUID(rid))


@pytest.mark.parametrize(
    ("succeeded", "exit_code", "suffix"),
    [(True, 0, "0"), (True, 24, "0"), (False, 3, "3"), (False, 0, "fail"), (False, None, "fail"), (False, 256, "fail")],
)
def test_the_outcome_decides_the_suffix(succeeded, exit_code, suffix):
    assert urlsplit(ended(succeeded=succeeded, exit_code=exit_code).url).path == f"/ping/key/job/{suffix}"


def test_a_body_keeps_the_reason_and_the_end_of_the_output():
    body = ended(reason="two\nlines", output="€" * 9000 + "last").body
    reason, output = split_body(body.decode())
    assert 9990 < len(body) <= 10_000
    assert (reason, output[-5:]) == ("two lines", "€last")


def test_details_survive_the_trip():
    details = Details("*/5 * * * *", "Etc/GMT+1", 0, NEVER, 1_790_000_100, "é&b", True, options=OPTIONS)
    assert decode_details(query(start_ping(BASE + "j", ID, details))) == (details, [])
    pause = event_ping(BASE + "j", "pause", Details(), until=2e9)
    assert decode_details(query(pause)) == (Details(event="pause", until=2e9), [])


def test_invalid_details_are_named_and_the_rest_are_kept():
    bad = {"tz": "a\0", "grace": "nan", "limit": "-1", "slot": "1e99", "shared": "x", "alert_after": "0", "event": "x"}
    assert decode_details(bad | {"host": "h", "other": "x"}) == (Details(host="h"), list(bad))


@given(st.text("htps:/[]@%. é1\n", max_size=12))
def test_no_url_makes_the_checks_raise(rest):
    url = "http://" + rest
    assert url_label(url).endswith("…")
    if ping_url_problem(url):
        assert "malformed" in send_ping(PingRequest(url), 1).cause


def test_a_ping_with_no_body_is_a_get_and_credentials_become_a_header(pings):
    assert send_ping(PingRequest(pings.url.replace("://", "://me:p%40ss@") + "?msg=é ok"), 30).arrived
    (request,) = pings.requests
    assert (request.method, request.query) == ("GET", {"msg": "é ok"})
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


def test_transient_errors_are_retried(pings):
    pings.replies = [(503,), (429,)]
    assert send_ping(PingRequest(pings.url, b"body"), 30).arrived
    assert [request.body for request in pings.attempts] == [b"body"] * 3


@pytest.mark.parametrize("reply", [(404, "not found"), (200, "OK (not found)")])
def test_an_unknown_check_is_an_error_and_is_not_retried(pings, reply):
    pings.replies = [reply]
    assert send_ping(PingRequest(pings.url), 30).cause == "it answered HTTP 404 Not Found; check the URL"
    assert len(pings.attempts) == 1


def test_a_refused_connection_is_named():
    assert send_ping(PingRequest(f"http://127.0.0.1:{free_port()}/x"), 1).cause == "connection refused"


@pytest.mark.parametrize("mode", ["black hole", "drip"])
def test_the_deadline_holds_and_leaves_no_thread(pings, mode):
    pings.mode = mode
    assert send_ping(PingRequest(pings.url), 0.7).cause == "it did not answer within 0.7s"
    wait_for(lambda: not any(thread.name == "ping" for thread in threading.enumerate()))


def test_a_ping_that_was_stuck_in_a_name_lookup_is_never_sent_late(pings, monkeypatch):
    resolver_answers, resolve = threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: resolver_answers.wait(30) and resolve(*args))
    assert "did not answer" in send_ping(PingRequest(pings.url), 0.1).cause
    resolver_answers.set()
    wait_for(lambda: not any(thread.name == "ping" for thread in threading.enumerate()))
    assert not pings.attempts


def test_a_certificate_is_verified(authority, use_env):
    with PingEndpoint(authority.context()) as good, PingEndpoint(authority.context("other.test")) as misnamed:
        assert "certificate is not trusted" in send_ping(PingRequest(good.url), 30).cause
        use_env(authority.env)
        assert "certificate is not trusted" in send_ping(PingRequest(misnamed.url), 30).cause
        assert send_ping(PingRequest(good.url), 30).arrived
    assert (len(good.attempts), len(misnamed.attempts)) == (1, 0)


def test_proxies_are_honoured(tmp_path, use_env, pings):
    with hosted(PingEndpoint, tmp_path, "pings.test") as secure, Proxy() as plain:
        use_env(secure.env | {"http_proxy": plain.address})
        for url in ("https://pings.test/a", "http://pings.test/b", pings.address + "/not-proxied"):
            assert send_ping(PingRequest(url), 30).arrived
        assert "the proxy answered HTTP 403" in send_ping(PingRequest("https://unrouted.test/c"), 30).cause
    assert [request.path for r in (secure, plain, pings) for request in r.requests] == ["/a", "/b", "/not-proxied"]


def test_a_redirect_on_the_same_site_keeps_the_method_and_body(pings):
    pings.replies = [(302, "", {"Location": "/moved"})]
    assert send_ping(PingRequest(pings.url, b"output"), 30).arrived
    assert [(r.method, r.path, r.body) for r in pings.requests] == [("POST", "/moved", b"output")]


def test_a_redirect_elsewhere_or_in_a_loop_is_refused(pings, tmp_path):
    with PingEndpoint() as elsewhere:
        for location in (elsewhere.url, tmp_path.as_uri()):
            pings.replies = [(307, "", {"Location": location})]
            assert "another site" in send_ping(PingRequest(pings.url, b"output"), 30).cause
    assert not elsewhere.attempts
    pings.replies = [(301, "", {"Location": "/again"})] * 9
    assert "loop" in send_ping(PingRequest(pings.url), 30).cause
