"""The short campaign, and the proof that its checker can fail: each property breaks when its guard is removed."""

import ast
import re
import shutil
import subprocess
import sys
from datetime import UTC

import pytest

from campaign.checker import check
from campaign.checker.messages import read_message
from campaign.faults import FAULTS
from cronward.core.alerts.alert import Alert, merge
from cronward.core.alerts.wording import digest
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


KINDS = [fault.name for fault in FAULTS]


@pytest.fixture(scope="module")
def short_campaign(tmp_path_factory):
    for program in ("redis-server", "pg_lsclusters", "mariadbd"):
        need(program)
    kept = tmp_path_factory.mktemp("campaign") / "kept"
    return play("--runs", 200, "--faults", len(KINDS), "--keep", kept), kept / "ledger"


@pytest.mark.xdist_group("campaign")
def test_the_promises_hold_through_every_kind_of_fault(short_campaign):
    result, ledger = short_campaign
    assert result.returncode == 0, result.stdout + result.stderr
    assert campaign("--check", ledger).stdout == result.stdout.rpartition("The ledger and")[0]
    checks = ("runs alone among the hosts", "spells of failing", "slots of the scheduler that must rise")
    for name in (*KINDS, *checks, "tasks held against the history"):
        assert figure(result.stdout, name) > 0


# What to replace throughout a clean ledger, and what the checker must then say.
FORGERIES = {
    "no hang is told": (r"\n.*([iI]s overdue|[iI]s flapping) on.*", "", "No alert of the hang reached"),
    "no missed slot is told": (
        r'\n.*"command", "text".*([mM]issed a run|web\d is silent).*',
        "",
        "No alert of the missed slot reached",
    ),
    "the monitor is silent": (r'\n.*"channel": "monitor".*', "", "The monitor did not report the silence"),
    "a healthy job alerts": (r'"\w+ (failed|crashed) on', '"steady failed on', "An alert without a cause"),
    "a failure passes for a success": (r'"ok": ?true', '"ok": false', "did not succeed counts as a success"),
    "a failure that exits 0 passes": (
        r'"outcome": "failed", "exit_code": 0',
        '"outcome": "success", "exit_code": 0',
        "did not succeed counts as a success",
    ),
    "a refused alert is lost": (
        r'\n.*"text": "signups.*|- signups \(',
        "",
        "No alert of the failure reached the webhook",
    ),
    "a task's failure is lost": (
        r'(/task1", "outcome": )"\w+"',
        r'\1"skipped"',
        "The failure of task1 is not on record",
    ),
    "a healthy task fails": (r'(/task2", "outcome": )"\w+"', r'\1"failed"', "A healthy task is on record as failed"),
    "no task's failure is told": (r'\n.*"text": "shop/.*', "", "reached the command channel: run"),
    "a duration has a clock's step in it": (r'"duration": 0\.', '"duration": 7200.', "A duration of 7200s is untrue"),
    "a hang has a clock's step in it": (r"running after \d", "running after 2h", "A duration is untrue"),
    "a crash passes for a reboot": (
        r'"reason": "The plan',
        '"reason": "The machine was restarted. The plan',
        "A reboot is blamed",
    ),
    "the scheduler repeats a slot": (r'(:\d\d:\d)\dZ(", ?"fence": ?0, ?"host": ?"box")', r"\g<1>0Z\2", "went back to"),
    "the scheduler stays idle": (r'"idle": \[\]', '"idle": ["poll"]', "The scheduler did not start poll"),
    "a dead scheduler is not told": (r'\n.*"text": "box is silent.*', "", "that the scheduler had gone"),
    "a job stays failing": (r'"state": "ok"', '"state": "failing"', "A job stays failing after a success"),
    "the fence stands still": (r'"fence": ?\d+', '"fence": 1', "The fence did not rise"),
}


@pytest.mark.xdist_group("campaign")
@pytest.mark.parametrize(("pattern", "forgery", "expected"), FORGERIES.values(), ids=FORGERIES)
def test_the_checker_catches_a_ledger_in_which(short_campaign, tmp_path, pattern, forgery, expected):
    _, ledger = short_campaign
    (tmp_path / "ledger").write_text(re.sub(pattern, forgery, ledger.read_text()))
    assert any(expected in what for _, what in check(tmp_path / "ledger").violations)


# The file, the guard in it, what takes its place, what to play, and what the checker must say.
GUARDS = {
    "the local lock": (
        "runner/run_job.py",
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
    "the check that a primary is still one": (
        "locks/stores/sentinel.py",
        "if self._every_replica_has_the_write():",
        "if True:",
        "--jobs refund --kinds switch-over --runs 1 --faults 1",
        ["1. Never twice: VIOLATED", "Overlap among hosts"],
    ),
    "the retry of an alert": (
        "records/outbox_turns.py",
        "if receipt.arrived:",
        "if True:",
        "--jobs orders --kinds channel-down --runs 1 --faults 1",
        ["2. Never silent, never false: VIOLATED", "No alert of the failure reached"],
    ),
    "the recovery from a crash": (
        "jobs/open_runs.py",
        "if Process.named(run.supervisor) or",
        "if True or",
        "--jobs invoices --kinds kill-cronward --runs 1 --faults 1",
        ["3. Nothing left over: VIOLATED", "A job is blocked", "A run stays running", "the job is left behind"],
    ),
}


@pytest.mark.parametrize(("path", "guard", "stand_in", "options", "expected"), GUARDS.values(), ids=GUARDS)
def test_the_checker_catches_the_removal_of(tmp_path, path, guard, stand_in, options, expected):
    if "newsletter" in options or "refund" in options:
        need("redis-server")
    file = shutil.copytree(ROOT / "src", tmp_path / "src") / "cronward" / path
    source = file.read_text()
    assert source.count(guard) == 1, f"the guard has moved from {path}: bring this test up to date"
    file.write_text(source.replace(guard, stand_in))

    for attempt in range(4):  # Without its guard a promise breaks only if a call comes at the wrong moment.
        result = play(*options.split(), "--source", tmp_path / "src", "--keep", tmp_path / f"kept-{attempt}")
        if result.returncode:
            break
    assert result.returncode == 1, result.stdout + result.stderr
    for words in expected:
        assert words in result.stdout


def test_the_checker_reads_every_alert_of_a_digest_and_of_a_merge():
    failed = Alert("failed", "a", "web1", "No database.", 86_399.0, run_id="1a2b3c4d")
    recovered = failed._replace(kind="recovered", reason="", raised_at=86_401.0, run_id="")
    past, now = ("a", "failure", "1a2b3c4d", 86_399, True), ("a", "recovery", "", 86_401, False)
    for alerts, expected in (
        ([merge([failed, recovered])], [past, now]),
        ([failed, failed._replace(job="b", kind="hang"), recovered], [past, ("b", "hang", *past[2:4], False), now]),
    ):
        read = read_message("webhook", digest(alerts, 86_402.0, UTC).text())
        assert [(each.job, each.sort, each.run, each.raised, each.is_recalled) for each in read] == expected
        assert {each.host for each in read} == {"web1"}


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
