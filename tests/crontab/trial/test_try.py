"""`try` on crontab files. test_real_cron.py holds its surroundings against the daemon's."""

import os
import pty
import signal
import subprocess

import pytest

from tests.support.command import CRONWARD
from tests.support.system import alive, wait_for


@pytest.fixture
def try_in(cronward):
    def run(lines, *args, **options):
        places = f"CRONWARD_STATE_DIR={cronward.state}\nCRONWARD_CONFIG={cronward.config}\nHOME={cronward.folder}\n"
        (cronward.folder / "tab").write_text(f"{places}{lines}\n")
        return cronward("try", "--crontab", "tab", *args, **options)

    return run


def test_it_runs_the_crontabs_line_and_shows_the_output_that_the_line_discards(try_in):
    line = f"@yearly {CRONWARD} run a -- sh -c 'echo $WHO $MINE; cat' > /dev/null 2>&1%input"
    result = try_in(f"WHO=bob\n{line}\nWHO=ann", "a", env={"MINE": "mine"})
    assert result.returncode == 0
    assert "bob\ninput\n" in result.stdout
    assert "line 5 of tab" in result.stderr


def test_a_command_is_found_in_the_crontab_or_else_gets_its_last_variables(try_in):
    lines = "WHO=bob\n@yearly printenv WHO\nWHO=ann"
    assert try_in(lines, "--", "printenv", "WHO").stdout == "bob\n"
    assert try_in(lines, "--", "echo $WHO | cat").stdout == "ann\n"


def test_a_job_of_the_config_runs_with_no_alert_or_heartbeat(try_in, cronward):
    cronward.config.write_text(
        '[defaults]\nalert-command = "touch alerted"\nheartbeat-file = "beat"\n'
        'schedule = "0 0 1 1 *"\nonly-when-due = true\n'
        '[jobs.good]\nshell = "echo ran"\n[jobs.bad]\nshell = "exit 3"\n'
    )
    good, bad = try_in("", "good"), try_in("", "bad")
    assert (good.returncode, bad.returncode) == (0, 1)
    assert "ran\n" in good.stdout
    assert "exit code 3" in bad.stderr
    assert not {"alerted", "beat"} & set(os.listdir(cronward.folder))
    assert "Did you mean good?" in try_in("", "godo").stderr


def test_a_held_lock_is_respected_and_is_no_success(try_in, cronward):
    cronward.hold("a")
    for args in (["a"], ["--", "touch", "ran"]):
        result = try_in(f"@yearly {CRONWARD} run a -- touch ran", *args)
        assert result.returncode == 1
        assert "skipped" in result.stderr
    assert not (cronward.folder / "ran").exists()


def test_a_failure_shows_what_differs_from_the_callers_shell(try_in, cronward):
    tool = cronward.folder / "tools/my-tool"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    caller = {"PATH": f"{tool.parent}:/usr/bin:/bin", "API_TOKEN": "Hunter22", "LANG": "de_DE.UTF-8"}
    result = try_in("", "--", "my-tool $API_TOKEN", env=caller)
    assert result.returncode == 1
    assert f"my-tool is not on cron's PATH. Yours has {tool}" in result.stderr
    assert "which you have and cron does not: API_TOKEN." in result.stderr
    assert "yours is de_DE.UTF-8" in result.stderr
    assert "Hunter22" not in result.stderr


def test_a_job_that_works_in_a_file_that_cron_ignores_is_no_success(try_in):
    result = try_in("@yearly echo ran\nMAILTO=", "--dialect", "debian", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "ran\n")
    assert "But cron does not start this line. Line 5:" in result.stderr


def test_trying_a_command_does_not_empty_the_file_that_its_line_writes(try_in, cronward):
    assert try_in("@yearly echo data > backup", "--", "echo", "data").stdout == "data\n"
    assert not (cronward.folder / "backup").exists()


def test_the_job_has_no_terminal_though_the_caller_has(try_in):
    ours, theirs = pty.openpty()
    result = try_in("", "--", "! test -t 0 && ! test -t 1 && ! test -t 2", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(ours)
    os.close(theirs)
    assert result.returncode == 0


def test_an_interrupt_reaches_the_job(cronward):
    (cronward.folder / "tab").write_text(f"HOME={cronward.folder}\n")
    process = cronward.start("try", "--crontab", "tab", "--", "echo $$ > pid; exec sleep 100", stderr=subprocess.PIPE)
    pid = cronward.pid_in("pid")
    process.send_signal(signal.SIGTERM)
    assert b"exit code 143" in process.communicate(timeout=30)[1]
    wait_for(lambda: not alive(pid))
