"""The Python API, in real scripts."""

import subprocess
import sys
import textwrap

import pytest

from cronward.api.keywords import JobKeywords
from cronward.core.settings.options import OPTIONS
from tests.support.clock import shifted
from tests.support.command import CRONWARD
from tests.support.runs import note_alerts
from tests.support.system import wait_for


def script(cronward, code):
    path = cronward.folder / "script.py"
    path.write_text("import cronward, os, sys, time\n" + textwrap.dedent(code))
    return [sys.executable, str(path)]


def python(cronward, code, **options):
    options = {
        "env": cronward.env,
        "cwd": cronward.folder,
        "capture_output": True,
        "text": True,
        "timeout": 60,
    } | options
    return subprocess.run(script(cronward, code), **options)


def as_job(cronward, body, options="", kind="def"):
    return python(cronward, f"@cronward.job('j', {options})\n{kind} main():\n    {body}\nprint('returned', main())")


def test_success_returns_none_and_is_recorded(cronward):
    result = as_job(cronward, "print(os.environ['CRONWARD_JOB'], time.strftime('%z')); return [5]", "tz='Asia/Tokyo'")
    assert (result.returncode, result.stdout, result.stderr) == (0, "j +0900\nreturned None\n", "")
    assert cronward.last("j")["outcome"] == "success"


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_exception_is_the_reason_with_its_traceback_and_alerts(cronward, kind):
    alerts = note_alerts(cronward)
    result = as_job(cronward, "raise ValueError('no such order')", kind=kind)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no such order" in cronward.last("j")["reason"]
    assert 'script.py", line 4, in main' in cronward("logs", "j").stdout
    assert alerts() == ["failed j"]


@pytest.mark.parametrize(("argument", "code"), [("", 0), ("0", 0), ("3", 3), ("'no input'", 1)])
def test_sys_exit(cronward, argument, code):
    assert as_job(cronward, f"sys.exit({argument})").returncode == cronward.last("j")["exit_code"] == code


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(("value", "code"), [(0, 0), (True, 0), (3, 3), (256, 1)])
def test_returned_int_is_the_exit_code(cronward, kind, value, code):
    assert as_job(cronward, f"return {value}", kind=kind).returncode == code


def test_generator_is_refused(cronward):
    assert "would run nothing" in as_job(cronward, "yield").stderr


def test_run_lasts_as_long_as_the_processes_that_the_function_starts(cronward):
    code = """
        import multiprocessing.util
        @cronward.job("j", min_duration=1)
        def main():
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[1]).start()
        main()
    """
    assert python(cronward, code).returncode == 0


def test_timeout_works_inside_a_c_call_that_keeps_the_interpreter(cronward):
    body = "import ctypes, signal; signal.signal(15, print); [ctypes.PyDLL(None).sleep(100) for _ in 'abc']"
    assert as_job(cronward, body, "timeout=0.5, kill_after='0.2s'").returncode == 124


def test_mistyped_keyword_is_a_failed_run(cronward):
    assert as_job(cronward, "pass", "kill_aftr=5").returncode == 125
    assert "Did you mean kill_after?" in cronward.last("j")["reason"]


def test_function_ends_as_a_script_would_and_the_caller_is_left_as_it_was(cronward, tmp_path):
    result = python(
        cronward,
        """
        import atexit, signal, threading
        atexit.register(print, "caller's exit")
        out = open("out", "w")
        out.write("before ")
        print("buffered")
        def state():
            return signal.getsignal(2), signal.getsignal(15), os.listdir("/proc/self/fd"), dict(os.environ)

        @cronward.job("j", retries=1, retry_delay=0)
        def main(word):
            out.write(word)
            if os.environ["CRONWARD_ATTEMPT"] == "1":
                sys.exit(1)
            atexit.register(print, "function's exit")
            threading.Timer(0.1, print, ["thread"]).start()

        before = state()
        try:
            main("inside ")
        finally:
            print("finally", state() == before)
        """,
    )
    assert result.stdout.splitlines() == ["buffered", "thread", "function's exit", "finally True", "caller's exit"]
    assert (tmp_path / "out").read_text() == "before inside inside "


def test_both_are_excluded_by_a_run(cronward):
    cronward.hold("j")
    assert as_job(cronward, "print('ran')").stdout == "returned None\n"
    assert cronward.last("j")["outcome"] == "skipped"
    assert "Busy" in python(cronward, "with cronward.lock('j'): print('ran')").stderr


def test_lock_excludes_a_run_and_itself_until_the_block_ends(cronward):
    result = python(
        cronward,
        f"""
        import subprocess
        def run(word):
            subprocess.run([{CRONWARD!r}, "run", "j", "--", "echo", word])
        with cronward.lock("j"):
            if os.fork() == 0:
                sys.exit()
            os.wait()
            run("inside")
            try:
                with cronward.lock("j"):
                    print("twice")
            except cronward.Busy:
                print("busy", flush=True)
        run("after")
        """,
    )
    assert result.stdout.split() == ["busy", "after"]


def test_unusable_lock_is_not_busy(cronward):
    assert "CronwardError" in python(cronward, "with cronward.lock('j', lock_file='/nonexistent/x'): pass").stderr


@pytest.mark.parametrize("between", [[], ["env", "-u", "CRONWARD_JOB"], [CRONWARD, "run", "inner", "--"]])
def test_both_join_a_run_of_the_same_name(cronward, between):
    code = "@cronward.job('j')\ndef main():\n    with cronward.lock('j'): print('ran')\nmain()"
    assert cronward("run", "j", "--", *between, *script(cronward, code)).stdout == "ran\n"
    assert [run["outcome"] for run in cronward.history("j")] == ["success"]


def test_leftover_of_a_finished_run_does_not_join_the_next(cronward, tmp_path):
    code = """
        while not os.path.exists("j.pid"):
            time.sleep(0.02)
        try:
            with cronward.lock("j"):
                print("joined")
        except cronward.Busy:
            print("busy")
    """
    cronward("run", "j", "--", "sh", "-c", '"$@" > said 2>&1 &', "sh", *script(cronward, code))
    cronward.hold("j")
    assert wait_for((tmp_path / "said").read_text) == "busy\n"


def test_import_has_no_side_effects(cronward):
    code = "import sys; before = set(sys.modules); import cronward; print(set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'cronward'}\n"
    python(cronward, "@cronward.job('j')\ndef main(): pass")
    assert not cronward.state.exists()


def test_every_option_is_a_keyword():
    assert set(JobKeywords.__annotations__) == set(OPTIONS) - {"command", "shell"}


def test_callers_are_type_checked(tmp_path):
    (tmp_path / "caller.py").write_text(
        "import cronward\n"
        "@cronward.job('j', timeout='20m', alert=['json://x'])\n"
        "async def main(count: int) -> int: return count\n"
        "main(1)\n"
        "main('one')\n"
        "cronward.job('j', timout=5)\n"
        "with cronward.lock('j') as fence: number: int | None = fence\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "--follow-imports=silent", "caller.py"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if ": error" in line] == ["5", "6"]


def test_an_opt_out_holds_between_runs(cronward):
    alerts = note_alerts(cronward)
    as_job(cronward, "pass", "alert_command=False, schedule='* * * * *'")
    assert cronward("watch", env=shifted(3600)).returncode == 1
    assert alerts() == []
    status = cronward.status("j", env=shifted(3600))
    assert (status["state"], status["anyone_told"]) == ("missed", False)


def test_lock_is_busy_while_a_run_that_unlocked_its_descriptor_is_alive(cronward):
    unlock = "for f in /proc/$$/fd/*; do flock -u ${f##*/}; done 2>/dev/null; echo $$ > pid; exec sleep 100"
    cronward.start("run", "j", "--shell", unlock)
    cronward.pid_in("pid")
    take = "with cronward.lock('j'): print('taken')"
    assert f"Busy: j is held by run {cronward.last('j')['id'][:8]}" in python(cronward, take).stderr
    cronward("stop", "j")
    assert python(cronward, take).stdout == "taken\n"
