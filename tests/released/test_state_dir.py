"""A released host's history, marks and fallback database."""

import json
import shutil
import socket

import pytest

from tests.released.stored import (
    CHANNEL,
    FOLDER,
    OPENED_AT,
    WEBHOOK,
    alerts_in,
    assert_kept,
    fallback_folder,
    load_sqlite,
)
from tests.support.clock import set_to

REASON = "Error: the orders API returned a 500"
NIGHTLY = ("--schedule", "0 3 * * *", "--cron-tz", "UTC")


@pytest.fixture
def host(cronward, release, webhook):
    def restore(dump, folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        text = release.text(dump).replace(FOLDER, str(cronward.folder)).replace(WEBHOOK, webhook.url)
        # Only its own host can tell that a run is over.
        text = text.replace("'export','web1'", f"'export','{socket.gethostname()}'")
        load_sqlite(folder / "history.db", text)

    restore("history.sql", cronward.state)
    for name, text in release.json("job-files.json").items():
        (cronward.state / name).parent.mkdir(parents=True, exist_ok=True)
        (cronward.state / name).write_text(text)
    cronward.restore = restore
    cronward.alerts = cronward.folder / "alerts"
    cronward.env |= set_to(OPENED_AT) | {"ALERTS": str(cronward.alerts)}
    yield cronward
    shutil.rmtree(fallback_folder(cronward.state), ignore_errors=True)


def test_every_job_and_run_is_shown_as_the_release_showed_it(host, release):
    shown = release.json("shown.json")
    result = host("status", "--json")
    found = {status["job"]: status for status in json.loads(result.stdout)}
    assert [line for line in result.stderr.splitlines() if "[export]" not in line] == []
    assert set(found) == {*shown["history"], "export"}  # "retired" stays forgotten.
    assert_kept(
        [found[status["job"]] for status in shown["status"]], shown["status"], ("user", "reason", "delivery_error")
    )
    assert "503" in found["sync"]["delivery_error"]
    for job, runs in shown["history"].items():
        assert_kept(host.history(job), runs)
    outcomes = {run["outcome"] for runs in shown["history"].values() for run in runs}
    assert outcomes == {"success", "failed", "timeout", "skipped", "interrupted"}


def test_the_output_is_kept(host):
    assert f"Fetching orders\n{REASON}\n" in host("logs", "sync").stdout
    assert "Synced 12 orders for Zoë\n" in host("logs", "sync", "--run", host.history("sync")[1]["id"]).stdout


def test_a_run_that_was_in_progress_is_found_crashed_with_its_output(host):
    host("watch")
    assert [run["outcome"] for run in host.history("export")] == ["crashed"]
    assert "Exported 7 rows" in host("logs", "export").stdout


def test_the_waiting_alert_goes_once_to_the_channel_that_has_not_had_it(host, webhook):
    host("watch")
    host("watch")
    (alert,) = webhook.alerts
    assert "sync" in alert["title"]
    assert REASON in alert["message"]
    assert alerts_in(host.alerts) == []
    assert host.status("sync")["undelivered_alerts"] == 0


def test_a_trouble_that_was_told_is_not_told_again_and_its_end_is(host, webhook, release):
    options = (*NIGHTLY, "--alert", webhook.url, "--alert-command", CHANNEL)
    assert host("run", "sync", *options, "--shell", f"echo '{REASON}' >&2; exit 3").returncode == 3
    assert (alerts_in(host.alerts), host.status("sync")["failures_in_a_row"]) == ([], 2)
    assert host("run", "sync", *options, "--", "true").returncode == 0
    assert alerts_in(host.alerts) == ["recovered sync"]
    assert len(host.history("sync")) == len(release.json("shown.json")["history"]["sync"]) + 2


def test_watch_uses_the_remembered_schedule_grace_and_channel(host):
    host("watch", env=set_to("2026-09-21T04:50Z"))
    assert alerts_in(host.alerts) == ["missed sync"]
    host("watch", env=set_to("2026-09-21T05:10Z"))
    assert alerts_in(host.alerts) == ["missed sync", "missed backup, sync"]  # No job runs, so cron is taken for dead.


def test_the_pauses_hold_until_their_end(host):
    def runs(job, at):
        result = host("run", job, "--", "echo", "ran", env=set_to(at))
        assert result.returncode == 0, result.stderr
        return result.stdout == "ran\n"

    assert not runs("paused-a-while", "2026-09-20T03:55Z")
    assert runs("paused-a-while", "2026-09-20T04:05Z")
    assert not runs("paused", "2027-09-20T03:00Z")
    assert host("resume", "paused").returncode == 0
    assert runs("paused", "2027-09-20T03:01Z")


def test_the_slot_that_ran_does_not_run_again_even_without_the_history(host):
    (host.state / "history.db").unlink()
    call = ("run", "backup", *NIGHTLY, "--only-when-due", "--catch-up", "2h", "--", "echo", "ran")
    same_slot = host(*call, env=set_to("2026-09-20T03:00:30Z"))
    assert (same_slot.returncode, same_slot.stdout) == (0, "")
    assert host(*call, env=set_to("2026-09-21T04:00Z")).stdout == "ran\n"


def test_the_fallback_database_is_merged_and_its_alert_is_sent(host, webhook, release):
    host.restore("fallback.sql", fallback_folder(host.state))
    host("watch")
    assert sorted("invoices" in title for title in webhook.titles) == [False, True]
    assert all(REASON in alert["message"] for alert in webhook.alerts)
    shutil.rmtree(fallback_folder(host.state), ignore_errors=True)  # As a reboot does.
    assert [(run["outcome"], run["exit_code"], run["reason"]) for run in host.history("invoices")] == [
        ("failed", 3, REASON)
    ]
    assert "Fetching orders" in host("logs", "invoices").stdout
    assert host.status("invoices")["failures_in_a_row"] == 1
    # The fallback has copies of these, without their output.
    assert_kept(host.history("sync"), release.json("shown.json")["history"]["sync"])
    assert "Fetching orders" in host("logs", "sync").stdout
