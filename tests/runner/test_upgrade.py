"""An upgrade in place, as pip makes it, while a job runs. `tests/end_to_end/test_packages.py` has the packages'."""

import ast
import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cronward as package
from cronward.runner import preload
from tests.support.clock import shifted
from tests.support.runs import note_alerts
from tests.support.system import need, wait_for

SOURCE = Path(package.__file__).parent
WAIT = "while (!file_exists('go')) { usleep(20000); clearstatcache(); }"
ENDINGS = {
    "hidden": ("die('Could not connect to the database');", "Could not connect"),
    "fatal": ("throw new Exception('No orders, password=hunter2hunter2');", "No orders"),
}


def copy_of_cronward(cronward):
    """A copy of the package, and how to start it."""
    copy = shutil.copytree(SOURCE, cronward.folder / "lib/cronward")

    def start(*arguments):
        environment = cronward.env | {"PYTHONPATH": str(copy.parent)}
        command = [sys.executable, "-m", "cronward", *arguments]
        return subprocess.Popen(command, cwd=cronward.folder, env=environment, stderr=subprocess.PIPE, text=True)

    return copy, start


def test_a_run_whose_files_are_gone_keeps_its_result_and_its_alert(cronward):
    need("php")
    alerts = note_alerts(cronward)
    copy, start = copy_of_cronward(cronward)
    with (copy / "runner/preload.py").open("a") as file:
        file.write("\nreal = preload_the_end\npreload_the_end = lambda job: (real(job), open(job.name, 'w'))\n")
    for name, (ending, _) in ENDINGS.items():
        (cronward.folder / f"{name}.php").write_text(f"<?php {WAIT} {ending}")
    runs = [start("run", name, "--", "php", f"{name}.php") for name in ENDINGS]
    try:
        wait_for(lambda: all((cronward.folder / name).exists() for name in ENDINGS))
        for module in copy.rglob("*.py"):
            module.write_text("raise ImportError('of another version')")
        shutil.rmtree(copy / "php")
    finally:
        (cronward.folder / "go").touch()
        for run in runs:
            run.communicate(timeout=60)
    for name, (_, reason) in ENDINGS.items():
        assert cronward.last(name)["outcome"] == "failed"
        assert reason in cronward.last(name)["reason"]
    assert "hunter2" not in json.dumps(cronward.history("fatal"))
    cronward("watch", env=shifted(120))
    assert sorted(alerts()) == ["failed fatal", "failed hidden"]


@pytest.mark.parametrize(("code", "outcome", "heard"), [(0, "success", []), (3, "failed", ["failed j"])])
def test_a_history_that_is_migrated_under_a_run_gets_its_result(cronward, code, outcome, heard):
    alerts = note_alerts(cronward)
    copy, start = copy_of_cronward(cronward)
    with (copy / "records/schema.py").open("a") as file:
        file.write("\nMIGRATIONS += ('ALTER TABLE runs ADD COLUMN later TEXT',)\nFORMAT += 1\n")
    script = f"echo $$ > pid; until [ -e go ]; do sleep 0.05; done; exit {code}"
    run = cronward.start("run", "j", "--", "sh", "-c", script)
    cronward.pid_in("pid")
    assert start("run", "other", "--", "true").communicate(timeout=60)[1].count("newer") == 0
    (cronward.folder / "go").touch()
    assert run.wait(60) == code
    assert alerts() == heard
    start("watch").communicate(timeout=60)
    assert alerts() == heard
    newer = [sys.executable, "-m", "cronward", "history", "j", "--json"]
    listed = subprocess.check_output(newer, env=cronward.env | {"PYTHONPATH": str(copy.parent)})
    assert [(each["outcome"], each["exit_code"]) for each in json.loads(listed)] == [(outcome, code)]


def test_every_preloaded_module_exists():
    texts = [
        node.value for node in ast.walk(ast.parse(Path(preload.__file__).read_text())) if type(node) is ast.Constant
    ]
    names = [text for text in texts if str(text).startswith("cronward.")]
    assert names
    assert [name for name in names if not importlib.util.find_spec(name)] == []
