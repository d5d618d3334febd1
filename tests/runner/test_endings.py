"""Every ending is known, and has a reason that a person can act on."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.runs import php, supervisor_of
from tests.support.system import alive, need, wait_for

# A child that ignores TERM, one in its own session, and one that has been orphaned.
STUBBORN_TREE = """
(trap '' TERM; echo $BASHPID > deaf; exec sleep 100) &
setsid sh -c 'trap "" TERM; echo $$ > escaped; exec sleep 100' &
(sleep 100 & echo $! > orphan)
wait
"""


def start_tree(cronward, *options):
    run = cronward.start("run", "j", "--kill-after", "0.3", *options, "--shell", STUBBORN_TREE)
    return run, [cronward.pid_in(name) for name in ("deaf", "escaped", "orphan")]


def test_timeout_ends_the_whole_tree(cronward):
    run, pids = start_tree(cronward, "--timeout", "3")
    assert run.wait() == 124
    assert not any(map(alive, pids))
    assert cronward.last("j")["outcome"] == "timeout"


def test_timeout_ends_php_that_its_own_limit_does_not(cronward):
    assert php(cronward, "set_time_limit(1); sleep(100);", "--timeout", "0.5").returncode == 124


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1])
def test_fatal_signal_ends_the_whole_tree(cronward, number):
    run, pids = start_tree(cronward)
    run.send_signal(number)
    assert run.wait() == 128 + number
    assert not any(map(alive, pids))
    assert cronward.last("j")["outcome"] == "interrupted"
    assert number.name in cronward.last("j")["reason"]


def test_job_gets_term_first_and_time_to_tidy_up(cronward, tmp_path):
    script = "trap 'sleep 0.3; touch tidy; exit 0' TERM; echo $$ > pid; while :; do sleep 0.05; done"
    run = cronward.start("run", "j", "--shell", script)
    os.kill(cronward.pid_in("pid"), signal.SIGSTOP)
    run.terminate()
    assert run.wait() == 143
    assert (tmp_path / "tidy").exists()


def test_stop_returns_once_the_tree_is_gone_even_behind_a_frozen_supervisor(cronward):
    run, pids = start_tree(cronward)
    supervisor_of(run).suspend()
    assert cronward("stop", "j").returncode == 0
    assert not any(map(alive, pids))
    assert run.wait() == 143
    assert cronward.last("j")["outcome"] == "interrupted"
    assert cronward("stop", "j").returncode == 1


def test_kill_0_does_not_reach_cronward(cronward):
    assert cronward("run", "j", "--shell", "trap '' TERM; kill 0").returncode == 0


def test_leftovers_kill(cronward):
    assert cronward("run", "j", "--leftovers", "kill", "--shell", "setsid sleep 100 & echo $! > pid").returncode == 0
    assert not alive(cronward.pid_in("pid"))


def test_leftovers_wait(cronward):
    assert cronward("run", "j", "--leftovers", "wait", "--shell", "(sleep 0.3; echo late) &").stdout == "late\n"
    assert "late" in cronward("logs", "j").stdout
    assert cronward("run", "j", "--leftovers", "wait", "--timeout", "0.5", "--shell", "sleep 100 &").returncode == 124


def test_leftover_that_floods_does_not_keep_the_run_open(cronward):
    assert (
        cronward("run", "j", "--shell", "yes &", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode == 0
    )


@pytest.mark.parametrize("code", [1, 2, 124, 125, 126, 127, 128, 255])
def test_exit_code_is_the_jobs(cronward, code):
    assert cronward("run", "j", "--shell", f"exit {code}").returncode == code
    assert (cronward.last("j")["outcome"], cronward.last("j")["exit_code"]) == ("failed", code)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_job_killed_by_a_signal(cronward, number):
    assert cronward("run", "j", "--shell", f"ulimit -c 0; echo working; kill -{number} $$").returncode == 128 + number
    assert number.name in cronward.last("j")["reason"]


@pytest.mark.parametrize("php_options", [(), ("-n",), ("-d", "display_errors=1")])
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("throw new RuntimeException('API returned a 500.');", "API returned a 500."),
        ("throw new Exception('Sync failed', 0, new LogicException('No connection'));", "Sync failed"),
        ("ini_set('memory_limit', '8M'); str_repeat('x', 99999999);", "Allowed memory size"),
        ("echo 1 +;", "syntax error"),
    ],
)
def test_php_error_is_the_reason_on_either_stream(cronward, code, reason, php_options):
    assert php(cronward, code, php_options=php_options).returncode == 255
    assert reason in cronward.last("j")["reason"]


def test_missing_php_script(cronward):
    assert cronward("run", "j", "--", need("php"), "gone.php").returncode == 1
    assert "Could not open input file: gone.php" in cronward.last("j")["reason"]


def test_silent_php_without_the_probe_points_to_its_error_log(cronward):
    options = ("-d", "error_log=errors", "-d", "open_basedir=.")
    php(cronward, "echo 'working'; throw new Exception();", php_options=options)
    assert "error_log" in cronward.last("j")["reason"]


def test_python_exception_is_the_reason_and_its_trace_is_kept(cronward):
    cronward("run", "j", "--", sys.executable, "-c", "raise ValueError('no such order')")
    assert "no such order" in cronward.last("j")["reason"]
    assert "Traceback (most recent call last):\n" in cronward("logs", "j").stdout
    assert "Traceback" in cronward.log()


@pytest.mark.parametrize(
    ("command", "content", "mode", "code", "reason"),
    [
        ("nowhere", None, 0, 127, "PATH=/usr/bin:/bin"),
        ("php job.php", None, 0, 127, "--shell"),
        ("./script", None, 0, 127, "./script"),
        ("./script", b"#!/bin/sh\n", 0o644, 126, "chmod +x"),
        ("./script", b"#!/bin/sh\r\n", 0o755, 126, "carriage return"),
        ("./script", b"#!/usr/bin/php5\n", 0o755, 126, "/usr/bin/php5"),
        ("./script", b"\x7fELF\0\0", 0o755, 126, "Exec format error"),
        ("/tmp", None, 0, 126, "directory"),
    ],
)
def test_command_that_cannot_start(cronward, tmp_path, command, content, mode, code, reason):
    if content:
        (tmp_path / "script").write_bytes(content)
        (tmp_path / "script").chmod(mode)
    assert cronward("run", "j", "--", command).returncode == code
    assert reason in cronward.last("j")["reason"]


def test_signal_before_the_start_is_recorded_and_starts_nothing(cronward, tmp_path):
    run = cronward.start("run", "j", "--jitter", "3650d", "--", "touch", "ran")
    wait_for(lambda: (cronward.state / "history.db").exists())
    run.terminate()
    assert run.wait() == 143
    assert cronward.last("j")["outcome"] == "interrupted"
    assert not (tmp_path / "ran").exists()
