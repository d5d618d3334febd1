"""`cronward register`."""

import uuid

import pytest

from tests.support.receivers import PingEndpoint


@pytest.fixture
def endpoint():
    with PingEndpoint() as receiver:
        yield receiver


def registered(endpoint):
    return {request.path.split("/")[-2].rpartition("--")[2]: request.query for request in endpoint.requests}


def test_a_registered_job_has_a_deadline_and_its_run_finds_the_same_check(monitor, cronward):
    job = f"job-{uuid.uuid4().hex[:8]}"
    line = f"CRONWARD_MONITOR={monitor.base}\n*/5 * * * * cronward run {job} --timeout 2m -- php sync.php\n"
    (cronward.folder / "crontab").write_text(line)
    assert [cronward("register", "crontab").returncode for _ in range(2)] == [0, 0]
    [check] = [check for check in monitor.checks() if check["name"] == job]
    said = [check[key] for key in ("status", "last_ping", "schedule", "grace", "run_limit")]
    assert said == ["new", None, "*/5 * * * *", 300, 120]
    cronward("run", job, "--monitor", monitor.base, "--", "true")
    assert [monitor.check(check)[key] for key in ("status", "schedule")] == ["up", "*/5 * * * *"]


def test_it_takes_the_schedule_that_the_job_really_keeps(cronward, endpoint):
    (cronward.folder / "crontab").write_text(
        "@daily cd /srv && cronward run plain --jitter 1m -- true\n"
        "* * * * * cronward run gated --schedule '0 9 * * *' --cron-tz America/New_York --only-when-due -- true\n"
        "0 3 * * 1 [ $(date +\\%d) -le 7 ] && cronward run guarded -- true\n"
        "0 3 * * 1 if test -e /primary; then cronward run tested -- true; fi\n"
        "@reboot cronward run boot -- true\n"
        "0 4 * * * unwrapped.sh\n"
    )
    result = cronward("register", "crontab", "--monitor", endpoint.base)
    found = registered(endpoint)
    assert (result.returncode, list(found)) == (0, ["plain", "gated"])
    assert (found["plain"]["schedule"], found["plain"]["grace"]) == ("@daily", "360")
    assert (found["gated"]["schedule"], found["gated"]["tz"]) == ("0 9 * * *", "America/New_York")
    assert set(endpoint.suffixes) == {"log"}
    assert all(f"Left out {name}:" in result.stdout for name in ("guarded", "tested", "boot"))
    assert "do not report to a monitor yet" in result.stderr


def test_a_config_file_and_a_system_crontab(cronward, endpoint):
    cronward.config.write_text(
        f'[defaults]\nmonitor = "{endpoint.base}"\n[jobs.dump]\nschedule = "0 3 * * *"\n[jobs.by-hand]\n'
    )
    (cronward.folder / "shop").write_text("0 4 * * * www-data cronward run sync -- true\n")
    assert cronward("register", cronward.config).returncode == cronward("register", "shop", "--system").returncode == 0
    assert list(registered(endpoint)) == ["dump", "sync"]
    assert endpoint.requests[1].path.endswith("--www-data--sync/log")


def test_a_bad_job_does_not_keep_the_others_out(cronward, endpoint):
    (cronward.folder / "crontab").write_text(
        "0 1 * * * cronward run typo --timout 1m -- true\n"
        "0\N{NO-BREAK SPACE}1 * * *\n"
        "0 2 * * * cronward run first -- true\n"
        "0 3 * * * cronward run second -- true\n"
    )
    result = cronward("register", "crontab", "--monitor", endpoint.url)
    assert (result.returncode, len(endpoint.requests)) == (1, 1)
    assert "Did you mean --timeout?" in result.stderr
    assert "Could not register line 2 of crontab" in result.stderr
    assert "second: it has the same check as first" in result.stderr


def test_a_monitor_that_refuses_is_reported_without_the_key(cronward, endpoint):
    (cronward.folder / "crontab").write_text("".join(f"0 1 * * * cronward run job{n} -- true\n" for n in range(10)))
    endpoint.replies = [(404, "not found")] * 10
    result = cronward("register", "crontab", "--monitor", endpoint.base)
    assert (result.returncode, len(endpoint.attempts)) == (1, 3)
    assert "Registered 0 of 10 jobs" in result.stdout
    assert "404" in result.stderr
    assert endpoint.key not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("text", "advice"),
    [("0 1 * * * backup.sh\n", "cronward adopt"), ("0 1 * * * cronward run a -- true\n", "--monitor URL")],
)
def test_with_nothing_to_do_it_says_what_is_missing(cronward, text, advice):
    (cronward.folder / "crontab").write_text(text)
    result = cronward("register", "crontab")
    assert result.returncode == 2
    assert advice in result.stderr
