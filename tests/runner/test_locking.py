"""Never twice, on one machine."""

import os
import signal
import subprocess

import pytest

from tests.support.runs import in_private_mounts, kill_cronward, php, sql, supervisor_of
from tests.support.system import alive, need, wait_for


def outcomes(cronward):
    return [run["outcome"] for run in reversed(cronward.history("j"))]


def test_second_run_is_skipped_and_names_the_holder(cronward):
    first = cronward.hold("j")
    second = cronward("run", "j", "--", *first.args[-3:])
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")
    assert "[WARNING] [j] Skipped: previous run still holds the lock." in cronward.log()
    assert f"pid {first.job_pid}" in cronward.last("j")["reason"]
    assert cronward("run", "j", "--skip-exit-code", "75", "--", *first.args[-3:]).returncode == 75
    cronward.release("j")
    assert first.wait() == 0
    assert outcomes(cronward) == ["success", "skipped", "skipped"]


def test_of_many_at_once_exactly_one_runs(cronward, tmp_path):
    runs = [
        cronward.start("run", "j", "--shell", "echo x >> ran; until [ -e j.go ]; do sleep .05; done") for _ in range(8)
    ]
    wait_for(lambda: sum(run.poll() is None for run in runs) == 1, timeout=60)
    cronward.release("j")
    assert [run.wait() for run in runs] == [0] * 8
    assert (tmp_path / "ran").read_text() == "x\n"
    assert sorted(outcomes(cronward)) == ["skipped"] * 7 + ["success"]


def test_another_command_under_the_same_name_is_an_error(cronward):
    cronward.hold("j")
    result = cronward("run", "j", "--", "other-app")
    assert result.returncode == 0
    assert all(part in result.stderr for part in ("[ERROR]", "other-app", "j.go"))


def test_no_lock_lets_runs_overlap(cronward):
    cronward.hold("j", "--no-lock")
    assert cronward("run", "j", "--no-lock", "--", "echo", "ran").stdout == "ran\n"
    assert outcomes(cronward) == ["running", "success"]


def test_lock_file_excludes_flock_and_php_and_is_not_truncated(cronward, tmp_path):
    (tmp_path / "lock").write_text("kept")
    run = cronward.hold("j", "--lock-file", "lock")
    assert subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 1
    assert php(cronward, "var_dump(flock(fopen('lock', 'c'), LOCK_EX | LOCK_NB));", job="p").stdout == "bool(false)\n"
    cronward.release("j")
    run.wait()
    assert subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 0
    assert (tmp_path / "lock").read_text() == "kept"


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("holder", ["flock", "php"])
def test_lock_file_held_by_another_program_is_a_skip(cronward, tmp_path, holder, deleted):
    commands = {
        "flock": ["flock", "lock", "sh", "-c", "echo; read x"],
        "php": [need("php"), "-r", "flock($f = fopen('lock', 'c'), LOCK_EX); echo \"\\n\"; fgets(STDIN);"],
    }
    with subprocess.Popen(commands[holder], cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        if deleted:
            (tmp_path / "lock").unlink()
        assert cronward("run", "j", "--lock-file", "lock", "--", "echo", "ran").stdout == ""
        assert f"pid {other.pid} ({holder})" in cronward.last("j")["reason"]
    assert cronward("run", "j", "--lock-file", "lock", "--", "echo", "ran").stdout == "ran\n"


def test_lock_file_may_be_a_directory(cronward, tmp_path):
    cronward.hold("j", "--lock-file", tmp_path)
    assert subprocess.run(["flock", "-n", tmp_path, "true"]).returncode == 1


def test_lock_that_cannot_be_opened_is_a_failure(cronward):
    result = cronward("run", "j", "--lock-file", "/nonexistent/lock", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "/nonexistent/lock: No such file or directory" in cronward.last("j")["reason"]


@pytest.mark.parametrize("lost", ["jobs/j/lock", "."])
def test_deleted_lock_admits_no_second_run(cronward, lost):
    cronward.hold("j")
    subprocess.run(["rm", "-r", os.path.normpath(cronward.state / lost)], check=True)
    for _ in range(2):
        assert cronward("run", "j", "--", "echo", "ran").stdout == ""
        assert cronward.last("j")["outcome"] == "skipped"


def test_job_that_unlocks_its_inherited_lock_admits_no_second_run(cronward):
    unlock = "for f in /proc/$$/fd/*; do flock -u ${f##*/}; done 2>/dev/null; echo $$ > pid; exec sleep 100"
    cronward.start("run", "j", "--shell", unlock)
    cronward.pid_in("pid")
    assert subprocess.run(["flock", "-n", cronward.state / "jobs/j/lock", "true"]).returncode == 0
    assert cronward("run", "j", "--", "echo", "ran").stdout == ""


def test_php_fork_that_unlocks_its_own_lock_admits_no_second_run(cronward, tmp_path):
    (tmp_path / "fork.php").write_text(
        """<?php flock($own = fopen('own', 'c'), LOCK_EX);
        try {
            if (!pcntl_fork()) throw new Exception();
            pcntl_wait($status); file_put_contents('pid', getmypid()); sleep(99);
        } finally { flock($own, LOCK_UN); }"""
    )
    cronward.start("run", "j", "--", need("php"), "fork.php")
    cronward.pid_in("pid")
    assert cronward("run", "j", "--", "echo", "ran").stdout == ""


def test_killed_supervisor_is_a_crash_and_ends_the_job(cronward):
    guard = cronward.hold("j")
    supervisor_of(guard).kill()
    assert guard.wait() == 125
    assert not alive(guard.job_pid)
    cronward("run", "j", "--", "true")
    assert outcomes(cronward) == ["crashed", "success"]


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_killed_guard_ends_the_job(cronward, kill):
    guard = cronward.hold("j", start_new_session=True)
    supervisor = supervisor_of(guard)
    kill(guard.pid, signal.SIGKILL)
    wait_for(lambda: not alive(supervisor.pid))
    assert not alive(guard.job_pid)
    cronward("run", "j", "--", "true")
    assert outcomes(cronward) == ["interrupted", "success"]


@pytest.mark.parametrize(
    "orphan",
    [
        "echo $$ > pid; exec sleep 100",
        "trap '' TERM; setsid sleep 100 & echo $! > pid; wait",
        "exec env -i /usr/bin/perl -MPOSIX -e 'POSIX::close($_) for 3..99; `echo $$ > pid`; sleep 100'",
        "(env -i sleep 100 & echo $! > pid); sleep 100",
    ],
)
def test_next_run_ends_a_job_whose_cronward_is_dead(cronward, orphan):
    guard = cronward.start("run", "j", "--shell", f"echo last words >&2; {orphan}")
    pid = cronward.pid_in("pid")
    wait_for(lambda: "last words" in cronward("logs", "j").stdout)
    kill_cronward(guard)
    assert alive(pid)
    assert cronward.status("j")["state"] == "failing"
    check = f"! grep -qs 'State:.[RS]' /proc/{pid}/status"
    assert cronward("run", "j", "--kill-after", "0.2", "--shell", check).returncode == 0
    assert outcomes(cronward) == ["crashed", "success"]
    assert cronward("logs", "j", "--run", cronward.history("j")[1]["id"][:8]).stdout == "last words\n"


def test_whoever_looks_first_records_a_crash(cronward):
    guard = cronward.hold("j")
    kill_cronward(guard)
    os.kill(guard.job_pid, signal.SIGKILL)
    wait_for(lambda: cronward.last("j")["outcome"] == "crashed")
    assert cronward("status").returncode == 1


@pytest.mark.parametrize("change", ["realm = 'another-boot ' || realm", "realm = realm"])
def test_reused_pid_is_neither_a_holder_nor_killed(cronward, change):
    cronward("run", "j", "--", "true")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as innocent:
        reused = f"{innocent.pid}:1"
        sql(cronward, f"UPDATE runs SET outcome = 'running', shelf = 'running', {change}")
        sql(cronward, "UPDATE runs SET guard = ?, supervisor = ?, leader = ?", reused, reused, reused)
        assert cronward("run", "j", "--", "echo", "ran").stdout == "ran\n"
        assert innocent.poll() is None
    assert outcomes(cronward) == ["crashed", "success"]


@pytest.mark.parametrize("options", ["", "--no-lock"])
def test_across_pid_namespaces_the_lock_decides(cronward, options):
    script = f"""
        unshare --pid --fork --kill-child --mount-proc cronward run j {options} --shell 'touch started; sleep 100' &
        until [ -e started ]; do sleep 0.05; done
        cronward run j {options} -- echo beside
        cronward history j --json | grep -c crashed
        kill -KILL $!
        until flock -n state/jobs/j/*lock true; do sleep 0.05; done
        cronward run j {options} -- echo after
    """
    assert in_private_mounts(cronward, script).stdout.split() == ["beside"] * bool(options) + ["0", "after"]
    assert outcomes(cronward)[0] == "crashed"


def test_daemon_left_by_php_lives_on_without_the_lock(cronward, tmp_path):
    worker = "echo \\$\\$ > pid; until [ -e go ]; do sleep .05; done; echo late; touch survived"
    with open(tmp_path / "log", "a") as log:
        code = f"proc_open(['sh', '-c', \"{worker}\"], [], $pipes); exit(0);"
        assert php(cronward, code, stdout=log, stderr=log).returncode == 0
    assert "[WARNING] [j] The job left" in cronward.log()
    assert cronward("run", "j", "--", "echo", "ran").stdout == "ran\n"
    assert alive(cronward.pid_in("pid"))
    (tmp_path / "go").touch()
    wait_for(lambda: (tmp_path / "survived").exists() and (tmp_path / "log").read_text() == "late\n")
