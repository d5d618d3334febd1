"""A monitor or a heartbeat that cannot tell of a job's silence is itself reported."""

import pytest

from tests.support.clock import shifted
from tests.support.monitor import Monitor
from tests.support.receivers import PingEndpoint

NOT_FOUND = [(404, "not found")]
BOT = "tgram://123456789:abcdefg_hijklmnop"


def test_refused_pings_send_one_notice_and_show_until_they_pass(cronward, run, webhook, pings):
    pings.replies = NOT_FOUND * 6
    for job in ("sync", "sync", "backup"):
        assert run("true", "--monitor", pings.base, job=job).returncode == 0
    (title,) = webhook.titles
    assert "needs attention" in title
    assert "refuses pings: it answered HTTP 404" in title
    for result in (cronward("status", "sync"), cronward("watch")):
        assert (result.returncode, "refuses pings" in result.stdout) == (1, True)
        assert pings.key not in result.stdout + str(webhook.alerts)
    run("true", "--monitor", pings.base)
    assert cronward("status", "sync").returncode == 0


def test_a_corrected_url_ends_the_trouble_before_the_next_run(cronward, pings):
    pings.replies = NOT_FOUND[:]
    cronward.config.write_text(f'[jobs.sync]\nheartbeat = ["{pings.url}x"]\n')
    cronward("run", "sync", "--", "true")
    assert "The heartbeat URL" in cronward.status("sync")["ping_error"]
    cronward.config.write_text(f'[jobs.sync]\nheartbeat = ["{pings.url}"]\n')
    assert cronward("status").returncode == 0


def test_an_outage_is_reported_only_once_it_has_lasted(cronward, run, webhook, pings):
    pings.mode = "down"
    run("true", "--heartbeat", pings.url)
    assert (cronward("status").returncode, webhook.titles) == (0, [])
    run("true", "--heartbeat", pings.url, env=shifted(20 * 60))
    (title,) = webhook.titles
    assert "has taken no ping for 15m or more: it answered HTTP 503" in title
    assert "clock has stepped forward by 20m" in cronward.status("sync")["ping_error"]
    assert cronward("status").returncode == 1
    pings.mode = "up"
    run("true", "--heartbeat", pings.url + "-corrected")
    assert cronward("status").returncode == 0


def test_a_server_that_never_answers_leaves_the_time_to_say_so(run, webhook, pings):
    pings.mode = "down"
    run("true", "--heartbeat", pings.url)
    pings.mode = "black hole"
    run("true", "--heartbeat", pings.url, env=shifted(20 * 60))
    (title,) = webhook.titles
    assert "has taken no ping for 15m or more: it did not answer" in title


@pytest.mark.parametrize("flag", ["--heartbeat", "--monitor"])
def test_jobs_that_share_a_url_send_one_notice(run, webhook, pings, flag):
    for job in ("a", "b", "c"):
        run("true", flag, pings.url, job=job)
    (title,) = webhook.titles
    assert "b and a share one" in title


def test_a_heartbeat_that_moved_to_another_job_is_not_shared(cronward, webhook, pings):
    for job in ("a", "b"):
        cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\n[jobs.{job}]\nheartbeat = ["{pings.url}"]')
        cronward("run", job, "--", "true")
    assert (len(pings.requests), webhook.titles) == (2, [])


def test_the_real_monitor_is_tried_without_a_trace_and_needs_no_closing_slash(cronward, webhook, tmp_path):
    with Monitor(tmp_path) as monitor:
        cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\nmonitor = "{monitor.base[:-1]}"')
        assert cronward("test-alert").returncode == 0
        result = cronward("test-alert", env={"CRONWARD_MONITOR": f"{monitor.url}/ping/mistyped/"})
        assert (result.returncode, "FAILED: it answered HTTP 404" in result.stdout) == (1, True)
        assert "Healthchecks" not in result.stdout
        for suffix in ("start", "3"):  # as version 0.1.0 sends them, when the closing slash is missing
            assert monitor.http.post(monitor.base + suffix, params={"create": 1, "host": "web1"}).status_code == 400
        assert monitor.checks() == []
        cronward("run", "sync", "--", "sh", "-c", "exit 3")
        assert cronward("test-alert", "sync").returncode == 0
        (check,) = monitor.checks()
    assert (check["slug"].rpartition("--")[2], check["status"], check["n_pings"]) == ("sync", "down", 2)


def test_healthchecks_is_tried_through_the_check_of_a_named_job(cronward):
    class Healthchecks(PingEndpoint):
        def answer(self, request):
            return (201, "Created") if request.query.get("create") == "1" else NOT_FOUND[0]

    with Healthchecks() as server:
        cronward.config.write_text(f'[jobs.sync]\nmonitor = "{server.base}"')
        result = cronward("test-alert")
        assert (result.returncode, "test-alert NAME" in result.stdout, server.requests) == (1, True, [])
        assert cronward("test-alert", "sync").returncode == 0
    assert [request.path.rpartition("--")[2] for request in server.requests] == ["sync/log"]


def test_telegram_with_no_chat_id_fails_the_checks_and_stops_nothing(cronward, webhook, slack, tmp_path):
    cronward.env |= slack.env  # Its proxy refuses Telegram's host.
    cronward.config.write_text(f'[defaults]\nalert = ["{BOT}", "{webhook.url}"]')
    (tmp_path / "crontab").write_text("0 * * * * /usr/local/bin/cronward run sync -- /bin/true\n")
    for result in (
        cronward("test-alert", "--alert", BOT),
        cronward("check", "--config", cronward.config, tmp_path / "crontab"),
    ):
        assert (result.returncode, "tgram://BOT_TOKEN/CHAT_ID" in result.stdout) == (1, True)
        assert "abcdefg" not in result.stdout
    assert cronward("run", "sync", "--", "true").returncode == 0
    with Monitor(tmp_path, alerts=[BOT, webhook.url], env=slack.env):
        notices = webhook.wait(2)
    assert ["no chat id" in notice["title"] for notice in notices] == [True, True]
