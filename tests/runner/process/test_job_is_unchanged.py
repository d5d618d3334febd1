"""Wrapping a job does not change what it is given."""

import os
import signal
import subprocess

import pytest

from tests.support.command import CRONWARD
from tests.support.runs import php
from tests.support.system import need


def both_ways(cronward, *command, **options):
    options = {"capture_output": True, "env": cronward.env, "cwd": cronward.folder, "check": True} | options
    return [subprocess.run([*prefix, *command], **options).stdout for prefix in ([], [CRONWARD, "run", "j", "--"])]


def test_arguments_arrive_as_typed(cronward):
    plain, wrapped = both_ways(cronward, "printf", r"[%s]", "--", "", "a b", "--help", "$HOME", "*", b"\xff\n")
    assert wrapped == plain == b"[--][][a b][--help][$HOME][*][\xff\n]"


def test_environment_gains_only_cronward_variables(cronward):
    env = cronward.env | {"ODD": os.fsdecode(b"\xff=\n"), "EMPTY": ""}
    plain, wrapped = (set(out.split(b"\0")) for out in both_ways(cronward, "env", "-0", env=env))
    added = dict(entry.decode().split("=") for entry in wrapped - plain)
    run = cronward.last("j")
    assert plain <= wrapped
    assert added == {
        "CRONWARD_JOB": "j",
        "CRONWARD_RUN_ID": run["id"],
        "CRONWARD_SLOT": run["slot"],
        "CRONWARD_ATTEMPT": "1",
        "CRONWARD_TASKS": added["CRONWARD_TASKS"],
    }
    assert added["CRONWARD_TASKS"].startswith(f"{cronward.state}/jobs/j/")


def test_stdin_directory_and_umask(cronward):
    plain, wrapped = both_ways(cronward, "sh", "-c", "pwd; umask; cat", input=b"\0fed\xff", umask=0o027)
    assert wrapped == plain == f"{cronward.folder}\n0027\n".encode() + b"\0fed\xff"


@pytest.mark.parametrize("ignored", [(), (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD)])
def test_signal_dispositions_and_mask(cronward, ignored):
    def prepare():
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1] if ignored else [])
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)

    plain, wrapped = both_ways(cronward, "grep", "^Sig[IB]", "/proc/self/status", preexec_fn=prepare)
    assert wrapped == plain


def test_inherited_descriptor_stays_open(cronward, tmp_path):
    with open(tmp_path / "extra", "w") as extra:
        fd = extra.fileno()
        assert cronward("run", "j", "--shell", f"echo hello >&{fd}", pass_fds=[fd]).returncode == 0
    assert (tmp_path / "extra").read_text() == "hello\n"


def test_closed_streams_stay_closed(cronward, tmp_path):
    probe = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && exit 9; done; exit 0"
    result = subprocess.run(["sh", "-c", '"$0" run j -- sh -c "$1" <&- >&- 2>&-', CRONWARD, probe], env=cronward.env)
    assert result.returncode == 0
    assert cronward.last("j")["outcome"] == "success"


def test_script_without_interpreter_line_runs_as_under_a_shell(cronward, tmp_path):
    (tmp_path / "old").write_text('echo "got $1"\n')
    (tmp_path / "old").chmod(0o755)
    assert cronward("run", "j", "--", "./old", "x").stdout == "got x\n"


def test_shell_has_pipefail(cronward):
    assert cronward("run", "j", "--shell", "(exit 3) | cat").returncode == 3


def test_cwd_env_and_env_file(cronward, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/.env").write_bytes(b'\xef\xbb\xbfA="from file"\r\nB=file\r\nC=$(touch ran)\r\n')
    options = ["--cwd", "app", "--env-file", ".env", "--env", "B=flag"]
    result = cronward("run", "j", *options, "--shell", 'echo "$(pwd)|$A|$B"')
    assert result.stdout == f"{tmp_path}/app|from file|flag\n"
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(("content", "named"), [(None, "No such file"), ('A=1\nB="hunter2\n', "2")])
def test_unusable_env_file_fails_the_run(cronward, tmp_path, content, named):
    if content:
        (tmp_path / ".env").write_text(content)
    result = cronward("run", "j", "--env-file", ".env", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert named in cronward.last("j")["reason"]
    assert "hunter2" not in result.stderr + cronward.log()


ZONE_REPORT = """
echo date_default_timezone_get(), ' ', trim(`date +%z`), ' ', shell_exec(PHP_BINARY . ' -r "echo date(\\"e\\");"'), ' ';
echo count(get_loaded_extensions()), ' ', ini_get('precision');
"""


def test_tz_reaches_php_its_children_and_keeps_extensions(cronward):
    *_, extensions, precision = php(cronward, ZONE_REPORT).stdout.split()
    result = php(cronward, ZONE_REPORT, "--tz", "Asia/Tokyo")
    assert result.stdout.split() == ["Asia/Tokyo", "+0900", "Asia/Tokyo", extensions, precision]


def test_tz_keeps_the_users_own_ini_folder(cronward, tmp_path):
    (tmp_path / "own.ini").write_text("precision = 7\ndate.timezone = Europe/Paris\n")
    result = php(cronward, ZONE_REPORT, "--tz", "Asia/Tokyo", env={"PHP_INI_SCAN_DIR": str(tmp_path)})
    assert result.stdout.split()[::4] == ["Asia/Tokyo", "7"]


def test_bad_tz_is_refused(cronward):
    need("php")
    result = cronward("run", "j", "--tz", "europe/berlin", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "Did you mean Europe/Berlin?" in result.stderr
