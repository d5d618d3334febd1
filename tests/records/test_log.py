import calendar
import json
import re
import socket
import subprocess
import time

import pytest

from cronward.records.log import LARGEST_DEFAULT_LOG
from tests.support.runs import at_terminal, in_private_mounts, note_alerts, php
from tests.support.system import need


def test_times_are_utc_whatever_the_zone(cronward, tmp_path):
    before = int(time.time())
    cronward("run", "j", "--tz", "Asia/Tokyo", "--heartbeat-file", "beat", "--", "true", env={"TZ": "America/Lima"})
    for text in (cronward.log()[1:20], (tmp_path / "beat").read_text()[:19]):
        assert before <= calendar.timegm(time.strptime(text, "%Y-%m-%d %H:%M:%S")) <= time.time()


def test_json_lines(cronward, tmp_path):
    cronward("run", "j", "--log-format", "json", "--log-file", "log", "--shell", "echo boom >&2; false")
    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [(line["level"], line["event"]) for line in lines] == [("INFO", "started"), ("ERROR", "failed")]
    assert {(line["job"], line["run_id"]) for line in lines} == {("j", cronward.last("j")["id"])}
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", lines[0]["time"])
    assert lines[1]["message"].startswith("Run failed: boom")


def test_job_text_forges_no_line_and_drives_no_terminal(cronward):
    forged = r"\n[2026-01-01 00:00:00] [INFO] [j] Run completed successfully.\r\u{2028}\e[2J\e]0;title\x07\u{9b}2J"
    php(cronward, f'throw new Exception("first{forged}");')
    assert len(cronward.log().splitlines()) == 2
    for shown in (cronward.log(), *(cronward(command, "j").stdout for command in ("logs", "status", "history"))):
        assert "first" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u2028")


def test_only_errors_reach_stderr_but_a_terminal_shows_all(cronward):
    assert cronward("run", "j", "--", "true").stderr == ""
    assert "[ERROR] [j] Run failed" in cronward("run", "j", "--", "false").stderr
    assert "[INFO] [j] Run started." in at_terminal(cronward, "run", "j", "--", "true")[1]


def test_log_that_is_also_stderr_gets_each_line_once(cronward, tmp_path):
    with open(tmp_path / "log", "a") as log:
        cronward("run", "j", "--log-file", "log", "--", "false", stdout=log, stderr=log)
    assert (tmp_path / "log").read_text().count("Run failed") == 1


def test_log_on_a_standard_stream_is_not_overwritten_by_the_job(cronward, tmp_path):
    with open(tmp_path / "log", "w") as log:
        cronward("run", "j", "--log-file", "/dev/stdout", "--", "echo", "output", stdout=log, stderr=log)
    started, output, completed = (tmp_path / "log").read_text().splitlines()
    assert ("Run started." in started, output, "Run completed" in completed) == (True, "output", True)


def test_trouble_that_jobs_share_is_one_notice(cronward):
    alerts = note_alerts(cronward)
    for job in "abab":
        cronward("run", job, "--log-file", "/dev/full", "--", "true")
    assert alerts() == ["notice a"]


def test_errors_reach_syslog(cronward, tmp_path):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/null").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(tmp_path / "dev/log"))
        syslog.settimeout(5)
        script = """
            set -e; mount --bind /dev/null dev/null; mount --rbind dev /dev
            cronward run j -- true; cronward run j -- false
        """
        in_private_mounts(cronward, script)
        assert re.match(rb"<75>cronward\[\d+\]: \[j\] Run failed", syslog.recv(4096))


@pytest.mark.parametrize("option", ["--log-file", "--heartbeat-file"])
@pytest.mark.parametrize("path", ["/dev/full", "/nonexistent/file"])
def test_lost_write_is_reported_and_the_job_still_runs(cronward, option, path):
    result = cronward("run", "j", option, path, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert result.stderr.count("Cannot write") == 1
    assert "Run completed successfully." in cronward.log()


@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_logrotate_during_a_run(cronward, tmp_path, method):
    run = cronward.hold("j", "--log-file", "log")
    (tmp_path / "rotate").write_text(f"{tmp_path}/log {{\nrotate 1\n{method}\n}}\n")
    (tmp_path / "rotate").chmod(0o644)
    subprocess.run([need("logrotate"), "--force", "--state", tmp_path / "rotated", tmp_path / "rotate"], check=True)
    cronward.release("j")
    run.wait()
    assert "Run started." in (tmp_path / "log.1").read_text()
    assert re.fullmatch(r"\[.*Run completed successfully.*\n", (tmp_path / "log").read_text())


def test_default_log_is_capped(cronward):
    cronward("run", "j", "--", "true")
    (cronward.state / "cronward.log").write_text("x" * LARGEST_DEFAULT_LOG)
    cronward("run", "j", "--", "true")
    assert len(cronward.log()) < 1000
    assert "Run started." in (cronward.state / "cronward.log.1").read_text()
