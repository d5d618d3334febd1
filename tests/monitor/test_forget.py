"""What `cronward forget` does to a job's check."""

import uuid

import pytest

from tests.support.receivers import PingEndpoint
from tests.support.system import free_port


@pytest.fixture
def job():
    return f"job-{uuid.uuid4().hex[:8]}"


def check_of(monitor, job):
    [check] = [check for check in monitor.checks() if job in check["slug"]]
    return check


def test_the_check_is_retired_until_the_job_runs_again(monitor, cronward, job):
    line = ("run", job, "--monitor", monitor.base, "--schedule", "* * * * *", "--")
    cronward(*line, "false")
    assert "Its check at the monitor is retired" in cronward("forget", job).stdout
    check = check_of(monitor, job)
    assert check["status"] == "paused"
    assert "retired by" in check["reason"]
    assert [alert.kind for alert in monitor.raised(check)] == ["failed", "recovered"]
    cronward(*line, "true")
    assert monitor.check(check)["status"] == "up"


def test_the_check_is_found_after_the_jobs_table_has_left_the_config(monitor, cronward, job):
    defaults = f'[defaults]\nmonitor = "{monitor.base}"\n'
    cronward.config.write_text(f'{defaults}[jobs.{job}]\nmonitor = "{monitor.base}shop-{{job}}"\n')
    cronward("run", job, "--", "true")
    cronward.config.write_text(defaults)
    cronward("forget", job)
    assert check_of(monitor, job)["status"] == "paused"


def test_a_check_that_another_host_pings_stays(monitor, cronward, job):
    monitor.http.post(f"{monitor.base}{job}", params={"create": 1, "host": "other", "job": job})
    cronward("run", job, "--monitor", monitor.base + "{job}", "--", "true")
    assert "stays at the monitor: others share it" in cronward("forget", job).stdout
    assert check_of(monitor, job)["status"] == "up"


def test_a_check_that_was_deleted_is_not_made_again(monitor, cronward, job):
    cronward("run", job, "--monitor", monitor.base, "--", "true")
    monitor.api("DELETE", f"checks/{check_of(monitor, job)['uuid']}")
    assert cronward("forget", job).stdout == f"Forgot {job}.\n"
    assert not [check for check in monitor.checks() if job in check["slug"]]


def test_a_ping_key_cannot_delete_a_check_by_calling_it_a_task(monitor, job):
    check = monitor.create(slug=job)
    monitor.http.post(f"{monitor.base}{job}/log", params={"host": "web1", "job": "shop/task"})
    batch = {"format": 1, "pings": [[f"{job}/log?event=retire&job=shop/task&host=web1", "", 0]], "waiting": []}
    assert monitor.http.post(f"{monitor.base}shop/tasks", json=batch).status_code == 200
    assert monitor.check(check)["slug"] == job


def test_another_service_gets_only_a_log_entry_and_the_rest_is_said(cronward):
    with PingEndpoint() as endpoint:
        cronward("run", "j", "--monitor", endpoint.base, "--heartbeat", endpoint.url, "--", "true")
        before = len(endpoint.requests)
        said = cronward("forget", "j").stdout
        assert endpoint.suffixes[before:] == ["log"]
        assert "create" not in endpoint.requests[-1].query
    assert "Delete it there" in said
    assert "heartbeat" in said


def test_a_check_of_a_lock_key_is_not_touched(cronward):
    with PingEndpoint() as endpoint:
        lock = ("--lock", f"redis://127.0.0.1:{free_port()}", "--lock-key", "shop/{job}")
        cronward("run", "j", "--monitor", endpoint.base, *lock, "--", "true")
        before = len(endpoint.requests)
        assert "others share it" in cronward("forget", "j").stdout
        assert len(endpoint.requests) == before


def test_a_monitor_that_is_down_does_not_stop_it(cronward):
    with PingEndpoint() as endpoint:
        cronward("run", "j", "--monitor", endpoint.base, "--", "true")
    result = cronward("forget", "j")
    assert result.returncode == 0
    assert "the ping failed" in result.stdout
