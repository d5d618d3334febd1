"""What counts as success, and retries."""

import subprocess

import pytest

from tests.support.runs import php
from tests.support.system import wait_for

QUIET_DEATHS = [
    "die('cannot connect');",
    "exit(256);",
    "set_exception_handler(fn($e) => error_log('logged')); throw new Exception();",
    "<? touch('never');",
]
FAILS_TWICE = 'echo "attempt $CRONWARD_ATTEMPT"; [ $CRONWARD_ATTEMPT = 3 ]'
RETRY = ("--retries", "5", "--retry-delay", "0")


@pytest.mark.parametrize("rule", [("--expect-output", "^Done"), ("--expect-file", "out"), ("--min-duration", "1m")])
@pytest.mark.parametrize("code", QUIET_DEATHS)
def test_php_that_exits_0_midway_breaks_each_rule(cronward, tmp_path, code, rule):
    result = php(cronward, code, *rule, "--heartbeat-file", "beat", php_options=("-d", "short_open_tag=0"))
    assert result.returncode == 1
    assert rule[0] in cronward.last("j")["reason"]
    assert not (tmp_path / "beat").exists()


def test_rules_that_are_met(cronward):
    rules = ["--expect-output", "^Done$", "--expect-output", "12 rows", "--expect-file", "dump-*", "--fail-on-stderr"]
    script = r"printf 'Do'; sleep 0.1; printf 'ne\r\n12 rows'; echo x > dump-1"
    assert (
        cronward("run", "j", *rules, "--min-duration", "0.1", "--fail-on-output", "Error", "--shell", script).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("script", "cause"), [("chmod 600 out", "was not written by this run"), (": > out", "is empty")]
)
def test_last_nights_file_and_an_empty_one_do_not_count(cronward, tmp_path, script, cause):
    (tmp_path / "out").write_text("old")
    assert cronward("run", "j", "--expect-file", "out", "--shell", script).returncode == 1
    assert cause in cronward.last("j")["reason"]


@pytest.mark.parametrize(("rule", "code"), [((), 0), (("--fail-on-stderr",), 1), (("--fail-on-output", "Warning:"), 1)])
@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT])
def test_php_warning(cronward, rule, code, stderr):
    assert php(cronward, "file_get_contents('gone');", *rule, stderr=stderr).returncode == code
    assert "Failed to open stream" in cronward("logs", "j").stdout


def test_pattern_is_found_in_the_part_that_is_not_kept(cronward):
    script = "seq 300000; echo Deadlock found; seq 300000"
    assert cronward("run", "j", "--fail-on-output", "(?i)deadlock", "--shell", script).returncode == 1
    assert cronward.last("j")["reason"].endswith("Deadlock found")


def test_last_words_that_pass_through_a_filter_count(cronward):
    script = "exec > >(while read line; do sleep 0.05; echo $line; done); echo Done"
    assert cronward("run", "j", "--expect-output", "Done", "--shell", script).returncode == 0
    assert "left" not in cronward.log()


def test_ok_exit_codes(cronward):
    assert cronward("run", "j", "--ok-exit-codes", "0,24", "--shell", "exit 24").returncode == 0
    assert cronward("run", "j", "--ok-exit-codes", "0,24", "--shell", "exit 23").returncode == 23


def test_retries_are_one_run(cronward):
    result = cronward("run", "j", *RETRY, "--shell", FAILS_TWICE, stderr=subprocess.STDOUT)
    assert (result.returncode, result.stdout) == (0, "attempt 1\nattempt 2\nattempt 3\n")
    assert [(run["outcome"], run["attempts"]) for run in cronward.history("j")] == [("success", 3)]
    assert "attempt 1" in cronward("logs", "j").stdout


def test_retries_run_out(cronward):
    assert cronward("run", "j", "--retries", "1", "--retry-delay", "0", "--shell", "exit 7").returncode == 7
    assert cronward.last("j")["attempts"] == 2


def test_lock_is_held_between_attempts_and_a_signal_ends_the_wait(cronward):
    run = cronward.start("run", "j", "--retries", "1", "--retry-delay", "1h", "--", "false")
    wait_for(lambda: (cronward.state / "cronward.log").exists() and "Trying again" in cronward.log())
    cronward("run", "j", "--", "false")
    run.terminate()
    assert run.wait() == 143
    assert [run["outcome"] for run in cronward.history("j")] == ["skipped", "interrupted"]


def test_timeout_covers_all_attempts(cronward):
    assert (
        cronward("run", "j", "--timeout", "1", "--retries", "1000", "--retry-delay", "0.2", "--", "false").returncode
        == 124
    )


@pytest.mark.parametrize(("path", "mode", "attempts"), [("dump", "w", 1), ("log", "a", 3), ("/dev/null", "w", 3)])
def test_no_retry_after_data_that_a_second_attempt_would_corrupt(cronward, tmp_path, path, mode, attempts):
    with open(tmp_path / path, mode) as stdout:
        cronward("run", "j", *RETRY, "--shell", FAILS_TWICE, stdout=stdout)
    assert cronward.last("j")["attempts"] == attempts


def test_no_retry_after_125(cronward):
    cronward("run", "j", *RETRY, "--shell", "exit 125")
    assert cronward.last("j")["attempts"] == 1


def test_each_attempt_gets_the_same_input(cronward, tmp_path):
    script = "cat >> seen; [ $CRONWARD_ATTEMPT = 2 ]"
    (tmp_path / "input").write_text("file ")
    with open(tmp_path / "input") as stdin:
        cronward("run", "j", *RETRY, "--shell", script, stdin=stdin)
    cronward("run", "j", *RETRY, "--shell", script, input="pipe ")
    assert (tmp_path / "seen").read_text() == "file file pipe pipe "


def test_no_retry_after_input_that_cannot_be_given_again(cronward):
    cronward("run", "j", *RETRY, "--shell", "cat > /dev/null; false", input="x" * 5_000_000)
    assert cronward.last("j")["attempts"] == 1
