"""Output passes through as it comes, and trouble with it never stops the job."""

import random
import subprocess
import sys

import psutil

from tests.support.runs import php, supervisor_of
from tests.support.system import alive, wait_for


def test_bytes_pass_unchanged_on_each_stream(cronward, tmp_path):
    data = random.Random(1).randbytes(3_000_000)
    (tmp_path / "data").write_bytes(data)
    result = cronward("run", "j", "--shell", "cat data; head -c 999 data >&2", text=False)
    assert (result.stdout, result.stderr) == (data, data[:999])


def test_order_is_kept_when_both_go_to_one_place(cronward, tmp_path):
    with open(tmp_path / "log", "a") as log:
        cronward("run", "j", "--shell", "for n in {1..500}; do echo o$n; echo e$n >&2; done", stdout=log, stderr=log)
    assert (tmp_path / "log").read_text().split() == [f"{kind}{n}" for n in range(1, 501) for kind in "oe"]


def test_output_arrives_before_the_job_ends(cronward):
    run = cronward.start("run", "j", "--shell", "printf early; read", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert run.stdout.read(5) == b"early"
    run.communicate(b"\n")
    assert run.returncode == 0


def test_quiet_holds_output_unless_the_run_fails(cronward):
    good = cronward("run", "j", "--quiet", "--shell", "echo out; echo err >&2")
    assert (good.stdout, good.stderr) == ("", "")
    assert cronward("logs", "j").stdout == "out\nerr\n"
    bad = cronward("run", "j", "--quiet", "--shell", "echo out; echo err >&2; exit 3")
    assert (bad.returncode, bad.stdout, bad.stderr.splitlines()[0]) == (3, "out\n", "err")


def test_quiet_keeps_both_ends_of_a_flood(cronward):
    result = cronward("run", "j", "--quiet", "--shell", "seq 2000000; false")
    assert result.stdout.startswith("1\n2\n")
    assert result.stdout.endswith("\n2000000\n")
    assert "bytes left out" in result.stdout


def test_full_disk_on_stdout_lets_php_finish_and_fails_with_125(cronward, tmp_path):
    with open("/dev/full", "w") as full:
        result = php(cronward, "echo str_repeat('x', 500000); touch('finished');", "--retries", "2", stdout=full)
    assert result.returncode == 125
    assert (tmp_path / "finished").exists()
    run = cronward.last("j")
    assert (run["outcome"], run["attempts"]) == ("failed", 1)
    assert "/dev/full: No space left on device" in run["reason"]


def test_job_finishes_when_its_reader_leaves(cronward, tmp_path):
    run = cronward.start("run", "j", "--shell", "seq 500000; touch finished", stdout=subprocess.PIPE)
    run.stdout.close()
    assert run.wait() == 125
    assert (tmp_path / "finished").exists()


def test_endless_writer_still_ends_when_its_reader_leaves(cronward):
    run = cronward.start("run", "j", "--", "yes", stdout=subprocess.PIPE)
    run.stdout.close()
    assert run.wait(timeout=60) == 125


def test_timeout_works_behind_a_stuck_reader(cronward):
    run = cronward.start("run", "j", "--timeout", "2", "--shell", "echo $$ > pid; exec yes", stdout=subprocess.PIPE)
    pid = cronward.pid_in("pid")
    assert run.wait(timeout=60) == 124
    assert not alive(pid)
    run.stdout.close()


def test_history_keeps_the_start_and_the_end_of_one_endless_line(cronward):
    script = "import sys; sys.stdout.write('START' + 'x' * 30_000_000 + 'END')"
    cronward("run", "j", "--", sys.executable, "-c", script, stdout=subprocess.DEVNULL)
    kept = cronward("logs", "j").stdout
    assert kept.startswith("STARTx")
    assert kept.endswith("xEND\n")
    assert sum(path.stat().st_size for path in cronward.state.rglob("*")) < 500_000


def test_no_wake_ups_while_the_job_is_silent(cronward):
    guard = cronward.hold("j")
    processes = [psutil.Process(guard.pid), supervisor_of(guard)]

    def switches():
        return [psutil.Process(thread.id).num_ctx_switches() for process in processes for thread in process.threads()]

    def sleeps_through_a_second():
        before = switches()
        psutil.wait_procs([psutil.Process(guard.job_pid)], timeout=1.2)
        return switches() == before

    assert wait_for(sleeps_through_a_second, timeout=10)
