"""What the guard does after minutes, with those minutes shortened in the process under test."""

import importlib
import subprocess
import sys

from tests.support.runs import note_alerts, supervisor_of
from tests.support.system import alive, wait_for

JOB = ("--shell", "echo $$ > pid; exec sleep 100")


def start_with(cronward, constant, seconds, *options):
    module, _, name = constant.rpartition(".")
    assert getattr(importlib.import_module(module), name) > seconds  # An assignment would not notice that it is gone.
    code = f"import {module} as m; m.{name} = {seconds}; from cronward.cli.main import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", code, "run", "j", *options, *JOB], env=cronward.env, cwd=cronward.folder
    )


def test_worker_that_stays_up_has_recovered(cronward):
    alerts = note_alerts(cronward)
    cronward("run", "j", "--warn-after", "never", "--", "false")
    guard = start_with(cronward, "cronward.runner.process.watchdog.WORKER_IS_WELL_AFTER", 1, "--warn-after", "never")
    wait_for(lambda: alerts() == ["failed j", "recovered j"])
    wait_for(lambda: cronward.status("j")["state"] == "running")
    guard.terminate()
    assert guard.wait() == 143


def test_timeout_holds_behind_a_frozen_supervisor(cronward):
    alerts = note_alerts(cronward)
    guard = start_with(cronward, "cronward.core.health._TIME_TO_DIE", 0, "--timeout", "4", "--kill-after", "1")
    pid, supervisor = cronward.pid_in("pid"), supervisor_of(guard)
    supervisor.suspend()
    wait_for(lambda: not alive(pid) and alerts() == ["hang j"])
    supervisor.resume()
    assert guard.wait() == 124
