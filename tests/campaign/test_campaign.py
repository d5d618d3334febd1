"""The short campaign, and the proof that its checker can fail: each property breaks when its guard is removed."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from campaign.faults import FAULTS
from tests.support.command import ROOT
from tests.support.system import need, need_root

pytestmark = pytest.mark.timeout(600)


def campaign(*args):
    return subprocess.run([sys.executable, "-m", "campaign", *map(str, args)], cwd=ROOT, capture_output=True, text=True)


def play(*args):
    need_root()
    for program in ("php", "gcc", "curl", "ip", "nsenter"):
        need(program)
    if subprocess.run([need("unshare"), "--mount", "--net", "--pid", "--fork", "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    return campaign(*args)


def figure(report, name):
    return int(re.search(rf"^ *([\d,]+)  {name}$", report, re.MULTILINE)[1].replace(",", ""))


def test_the_promises_hold_through_every_kind_of_fault():
    for program in ("redis-server", "pg_lsclusters", "mariadbd"):
        need(program)
    result = play("--runs", 120, "--faults", len(FAULTS))
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(figure(result.stdout, fault.name) == 1 for fault in FAULTS)
    for checked in ("runs alone among the hosts", "spells of failing", "spells of missing", "spells of hanging"):
        assert figure(result.stdout, checked) > 0


# The file, the guard in it, what takes its place, what to play, and what the checker must say.
GUARDS = {
    "the local lock": (
        "runner/checklist.py",
        "locks.take_local(self._run)",
        "pass",
        "--jobs orders --kinds delete-lock --runs 5 --faults 1",
        ["1. Never twice: VIOLATED", "Overlap on one host"],
    ),
    "the claim of the slot": (
        "locks/protocol.py",
        "if held or claimed:",
        "if held:",
        "--jobs newsletter --kinds kill-guard --runs 24 --faults 1",
        ["1. Never twice: VIOLATED", "ran twice"],
    ),
    "the retry of an alert": (
        "records/outbox.py",
        '"tries = tries + 1, ',
        '"sent = 1, ',
        "--jobs orders --kinds channel-down --runs 1 --faults 1",
        ["2. Never silent, never false: VIOLATED", "No alert of the failure reached"],
    ),
    "the burial of a crashed run": (
        "runner/settling.py",
        "if not is_orphaned(run) or",
        "if True or",
        "--jobs invoices --kinds kill-cronward --runs 1 --faults 1 --seed 3",
        ["3. Nothing left over: VIOLATED", "A job is blocked", "A run stays running", "the job is left behind"],
    ),
}


@pytest.mark.parametrize(("path", "guard", "stand_in", "options", "expected"), GUARDS.values(), ids=GUARDS)
def test_the_checker_catches_the_removal_of(tmp_path, path, guard, stand_in, options, expected):
    if "newsletter" in options:
        need("redis-server")
    file = shutil.copytree(ROOT / "src", tmp_path / "src") / "cronward" / path
    source = file.read_text()
    assert source.count(guard) == 1, f"the guard has moved from {path}: bring this test up to date"
    file.write_text(source.replace(guard, stand_in))

    result = play(*options.split(), "--source", tmp_path / "src", "--keep", tmp_path / "kept")
    assert result.returncode == 1, result.stdout + result.stderr
    for words in expected:
        assert words in result.stdout
    assert campaign("--check", tmp_path / "kept/ledger").stdout in result.stdout


def test_the_checker_imports_only_itself_and_the_standard_library():
    nodes = [node for path in ROOT.glob("campaign/checker/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    outside = {name.partition(".")[0] for name in names if not name.startswith("campaign.checker")}
    assert "json" in outside
    assert outside <= sys.stdlib_module_names


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--runs", "many"], "not a number"),
        (["--kinds", "flood"], "'flood' is not one of: kill-job"),
        (["--check", "pyproject.toml"], "is no ledger"),
        (["--check", "nowhere"], "is no ledger"),
    ],
)
def test_a_mistake_is_named(args, words):
    result = campaign(*args)
    assert result.returncode == 2
    assert words in result.stderr
