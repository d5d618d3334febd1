"""What a run tells a dead man's switch, and that the network is never in its way."""

import re
import subprocess
import time

import pytest

from tests.support.command import CRONWARD
from tests.support.receivers import PingEndpoint, hosted
from tests.support.system import wait_for


def test_a_heartbeat_is_one_get_after_a_success_only(cronward, pings):
    options = ("--heartbeat", pings.url + "?status=up&msg=OK")
    cronward("run", "sync", *options, "--", "false")
    cronward("run", "sync", *options, "--expect-output", "done", "--", "true")
    holder = cronward.hold("sync", *options)
    cronward("run", "sync", *options, "--", "true")
    assert not pings.attempts
    cronward.release("sync")
    holder.wait()
    assert [(request.method, request.query) for request in pings.attempts] == [("GET", {"status": "up", "msg": "OK"})]


@pytest.mark.parametrize(
    ("script", "options", "suffix", "body"),
    [
        ("echo all done", [], "0", "all done"),
        ("exit 24", ["--ok-exit-codes", "0,24"], "0", ""),
        ("echo first; echo Error: refused; exit 3", [], "3", "Error: refused\n\nfirst\nError: refused"),
        ("true", ["--expect-output", "done"], "1", "No output matched .*\n\n"),
        ("sleep 60", ["--timeout", "0.2s"], "124", "Timed out .*\n\n"),
    ],
)
def test_the_monitor_hears_the_start_and_the_outcome(cronward, pings, script, options, suffix, body):
    cronward("run", "sync", "--monitor", pings.url, *options, "--", "sh", "-c", script, stderr=subprocess.STDOUT)
    assert pings.suffixes == ["start", suffix]
    assert {request.query["rid"] for request in pings.requests} == {cronward.last("sync")["id"]}
    assert re.fullmatch(body, pings.requests[1].body.decode())


def test_a_run_that_cannot_start_is_a_failure(cronward, pings):
    cronward("run", "sync", "--monitor", pings.url, "--timeuot", "5m", "--", "true")
    assert pings.suffixes == ["125"]


def test_a_skip_is_neither_a_start_nor_a_success(cronward, pings):
    cronward.hold("sync")
    cronward("run", "sync", "--monitor", pings.url, "--", "true")
    cronward("pause", "sync")
    cronward("run", "sync", "--monitor", pings.url, "--", "true")
    assert set(pings.suffixes) == {"log"}


def test_the_end_never_overtakes_a_start_that_has_to_be_retried(cronward, pings):
    pings.replies = [(503,), (502,)]
    cronward("run", "sync", "--monitor", pings.url, "--", "true")
    assert [request.path.rpartition("/")[2] for request in pings.attempts] == ["start", "start", "start", "0"]


def test_a_base_url_creates_one_check_for_each_job(cronward, pings):
    for job in ("a.b", "a-b", "A-b"):
        cronward("run", job, "--", "true", env={"CRONWARD_MONITOR": pings.base})
    slugs = {request.path.split("/")[3] for request in pings.requests}
    assert [bool(re.fullmatch(r"[\w-]+--[\w-]+--a-b[0-9a-f-]*", slug)) for slug in slugs] == [True] * 3
    assert {request.query["create"] for request in pings.requests} == {"1"}


def test_a_job_inside_a_job_pings_its_own_check_or_none(cronward, pings):
    nested = ("run", "outer", "--", "sh", "-c", f"{CRONWARD} run inner -- true; exit 5")
    cronward(*nested, env={"CRONWARD_MONITOR": pings.url})
    assert pings.suffixes == ["start", "5"]
    cronward(*nested, env={"CRONWARD_MONITOR": pings.base + "{job}"})
    checks = sorted(request.path.split("/", 3)[3] for request in pings.requests[2:])
    assert checks == ["inner/0", "inner/start", "outer/5", "outer/start"]


def test_a_ping_that_failed_is_a_warning_and_is_never_replayed(cronward, pings):
    pings.replies = [(404,)]
    assert cronward("run", "sync", "--heartbeat", pings.url, "--", "true").returncode == 0
    assert re.search(r"\[WARNING\].*heartbeat.*404", cronward.log())
    cronward("run", "sync", "--heartbeat", pings.url, "--", "false")
    cronward("watch")
    assert len(pings.attempts) == 1


def test_pings_go_through_the_proxy_to_a_trusted_server_only(cronward, tmp_path):
    with hosted(PingEndpoint, tmp_path, "pings.test") as pings:
        line = ("run", "sync", "--heartbeat", "https://pings.test/x", "--", "true")
        cronward(*line, env={"https_proxy": pings.env["https_proxy"]})
        assert not pings.attempts
        assert "certificate is not trusted" in cronward.log()
        cronward(*line, env=pings.env)
    assert len(pings.requests) == 1


def test_the_network_is_never_in_the_way(cronward, webhook):
    """A black hole and a drip, at each of the three places at once, behind an alert that waits from earlier."""
    webhook.mode = "down"
    cronward("run", "earlier", "--alert", webhook.url, "--", "false")
    webhook.mode = "drip"
    with PingEndpoint() as hole, PingEndpoint() as drip:
        hole.mode, drip.mode = "black hole", "drip"
        guards = {}
        for job, code, monitor in (("good", 0, hole), ("bad", 7, drip)):
            channels = ["--alert", webhook.url, "--alert", hole.url.replace("http", "json")]
            urls = ["--monitor", monitor.url, "--heartbeat", hole.url, "--heartbeat", drip.url, *channels]
            script = f"until [ -e go ]; do sleep 0.05; done; exit {code}"
            guards[job] = cronward.start("run", job, *urls, "--", "sh", "-c", f"touch {job}.started; {script}")
            wait_for((cronward.folder / f"{job}.started").exists)
            assert f"[{job}] Could not send the start" not in cronward.log()
        (cronward.folder / "go").touch()
        wait_for(lambda: cronward.last("good")["outcome"] == "success")
        cronward("run", "good", "--trial", "--", "touch", "unlocked")  # A real run would stay to send what waits.
        assert (cronward.folder / "unlocked").exists()
        assert guards["bad"].poll() is None
        assert (guards["good"].wait(), guards["bad"].wait()) == (0, 7)
        assert time.time() - (cronward.folder / "go").stat().st_mtime < 15
