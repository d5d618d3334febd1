"""A run's memory and CPU time, the notice near a limit, and `history --since`."""

import json
import sys

import pytest

from cronward.core.php.report import ending_of
from tests.support.clock import epoch, set_to
from tests.support.system import need

MB = 2**20


def test_the_figures_are_those_of_the_whole_job(cronward):
    work = "import time; held = b'x' * (80 * 2**20)\nwhile time.process_time() < 0.3: pass"
    cronward("run", "job", "--", "sh", "-c", '"$0" -S -c "$1"; "$0" -S -c "$1"; true', sys.executable, work)
    run = cronward.last("job")
    assert 80 * MB < run["peak_memory"] < 110 * MB
    assert 0.6 <= run["cpu_time"] < 3
    assert f"{run['peak_memory'] / MB:.0f} MB" in cronward("history", "job").stdout


def test_processes_that_run_together_add_up(cronward):
    code = "import os, time; held = b'x' * (60 * 2**20); open(f'{os.getpid()}.held', 'w')\n"
    code += "while sum(name.endswith('.held') for name in os.listdir()) < 2: time.sleep(0.05)\ntime.sleep(3)"
    cronward("run", "job", "--", "sh", "-c", '"$0" -S -c "$1" | "$0" -S -c "$1"', sys.executable, code)
    assert 120 * MB < cronward.last("job")["peak_memory"] < 160 * MB


@pytest.mark.parametrize("seconds", ["0", "1"])
def test_cronwards_own_memory_is_left_out(cronward, seconds):
    cronward("run", "job", "--", "sleep", seconds)
    assert 0 < cronward.last("job")["peak_memory"] < 8 * MB


def alerts(cronward):
    path = cronward.folder / "alerts"
    return path.read_text() if path.exists() else ""


def test_one_notice_near_the_timeout(cronward):
    options = ["--timeout", "4s", "--remind-every", "1s", "--alert-command", "cat >> alerts"]
    cronward("run", "job", *options, "--", "true")
    assert alerts(cronward) == ""
    for _ in range(2):
        assert cronward("run", "job", *options, "--", "sleep", "3.2").returncode == 0
    assert alerts(cronward).count("Make the job faster, or raise --timeout.") == 1


def test_one_notice_for_each_memory_limit_that_php_comes_near(cronward):
    (cronward.folder / "job.php").write_text("<?php $held = str_repeat('x', 26 << 20);")
    told = []
    for limit in ("-1", "64M", "32M", "32M", "34M"):
        command = [need("php"), "-n", "-d", f"memory_limit={limit}", "job.php"]
        result = cronward("run", "job", "--alert-command", "cat >> alerts", "--", *command)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        told.append(alerts(cronward).count("Make the job use less"))
    assert told == [0, 0, 1, 1, 2]
    assert "used 28 MB, 88% of PHP's memory_limit of 32 MB" in alerts(cronward)


def test_a_notice_that_a_window_kept_quiet_comes_with_a_later_run(cronward):
    (cronward.folder / "job.php").write_text("<?php $held = str_repeat('x', 26 << 20);")
    command, told = [need("php"), "-n", "-d", "memory_limit=32M", "job.php"], []
    for config in ('[maintenance.always]\nschedule = "* * * * *"\nduration = "1h"\n', ""):
        cronward.config.write_text(config)
        cronward("run", "job", "--alert-command", "cat >> alerts", "--", *command)
        told.append(alerts(cronward).count("Make the job use less"))
    assert told == [0, 1]


@pytest.mark.parametrize(
    ("said", "memory"),
    [("5 1g", (5, 2**30)), ("5 64K", (5, 65536)), ("5 100", (5, 100)), ("5 -1", None), ("5 lots", None), ("", None)],
)
def test_a_memory_limit_is_read_as_php_writes_it(said, memory):
    assert ending_of({"memory": said}).memory == memory


def test_history_since(cronward):
    for at in ("2026-03-01T12:00Z", "2026-03-28T23:30Z"):
        cronward("run", "job", "--", "true", env=set_to(epoch(at)))
    now = set_to(epoch("2026-03-29T12:00Z"))

    def count(since, zone="UTC"):
        return len(json.loads(cronward("history", "job", "--json", "--since", since, env=now | {"TZ": zone}).stdout))

    assert [count("1d"), count("2026-03-01"), count("2026-03-29"), count("2026-03-29", "Europe/Berlin")] == [1, 2, 0, 1]
    refused = cronward("history", "job", "--since", "2026")
    assert (refused.returncode, "such as 12h or 7d" in refused.stderr) == (2, True)
