"""status, logs, pause, resume and forget."""

import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cronward import __version__
from cronward.cli.main import COMMANDS
from tests.support.clock import after, shifted
from tests.support.system import wait_for


@pytest.fixture
def fleet(cronward):
    cronward.config.write_text('[jobs.unrun]\ncommand = "true"\n')
    cronward("run", "good", "--", "true")
    cronward("run", "bad", "--shell", "echo '[/tmp/x] [bold]failed' >&2; false")
    cronward("run", "held", "--", "true")
    cronward("pause", "held")
    cronward.hold("busy")
    return cronward


def test_status_in_each_form(fleet):
    states = {"good": "ok", "bad": "failing", "held": "paused", "busy": "running", "unrun": "new"}
    table = fleet("status")
    rows = [line.split()[:2] for line in table.stdout.splitlines() if line.split(" ")[0] in states]
    assert (table.returncode, dict(rows), rows[0][0]) == (1, states, "bad")
    assert "[/tmp/x] [bold]failed" in table.stdout
    assert "Nobody would be told" in table.stdout
    assert fleet("status", "good", "held", "busy", "unrun").returncode == 0

    assert [line.split()[0] for line in fleet("status", "--brief").stdout.splitlines()] == ["cronward:", "bad"]

    families = {
        family.name: family for family in text_string_to_metric_families(fleet("status", "--prometheus").stdout)
    }
    samples = families["cronward_job_state"].samples
    assert {sample.labels["name"]: sample.labels["state"] for sample in samples if sample.value} == states

    good = fleet.status("good")
    assert (good["last_outcome"], good["next_due"], good["undelivered_alerts"]) == ("success", None, 0)
    assert good["last_success"] == fleet.last("good")["ended_at"]


def test_long_run_is_overdue(cronward):
    cronward.hold("j")
    assert cronward.status("j", env=after(3000))["state"] == "running"
    assert cronward.status("j", env=after(3700))["state"] == "overdue"


def test_status_shows_a_config_mistake_before_the_job_runs(cronward):
    cronward.config.write_text('[jobs.j]\ncommand = "true"\ntimout = "5m"\n')
    assert "Did you mean timeout?" in cronward("status").stdout


def test_looking_creates_nothing(cronward):
    assert cronward("status", "--json").stdout == "[]\n"
    assert not cronward.state.exists()


def test_pause_and_resume(cronward):
    cronward("run", "j", "--", "true")
    cronward("pause", "j")
    assert cronward("run", "j", "--", "echo", "ran").stdout == ""
    assert (cronward.last("j")["outcome"], "paused" in cronward.last("j")["reason"]) == ("skipped", True)
    assert cronward("run", "j", "--force", "--", "echo", "ran").stdout == "ran\n"
    cronward("resume", "j")
    assert cronward("run", "j", "--", "echo", "ran").stdout == "ran\n"


def test_pause_ends_by_itself_and_outlives_the_history(cronward):
    cronward("pause", "j", "--for", "2h")
    (cronward.state / "history.db").write_text("garbage" * 999)
    assert cronward("run", "j", "--", "echo", "ran", env=shifted(7000)).stdout == ""
    assert cronward("run", "j", "--", "echo", "ran", env=shifted(7300)).stdout == "ran\n"


@pytest.mark.parametrize("command", ["status", "history", "logs", "stop", "pause", "resume", "forget"])
def test_mistyped_job_gets_the_nearest_name(cronward, command):
    cronward("run", "sync-orders", "--", "true")
    result = cronward(command, "sync-order")
    assert (result.returncode, "Did you mean sync-orders?" in result.stderr) == (2, True)
    assert cronward(command, "../escape").returncode == 2


def test_forget_drops_one_job_but_not_a_running_one(cronward):
    cronward("run", "other", "--", "true")
    run = cronward.hold("j")
    assert cronward("forget", "j").returncode == 2
    cronward.release("j")
    run.wait()
    assert cronward("forget", "j").returncode == 0
    assert cronward("history", "j").returncode == 2
    assert [path.name for path in (cronward.state / "jobs").iterdir()] == ["other"]
    cronward("run", "j", "--", "true")
    assert len(cronward.history("j")) == 1


def test_logs_shows_the_latest_that_ran_or_the_chosen_one(cronward):
    for word in ("first", "second"):
        cronward("run", "j", "--", "echo", word)
    cronward("pause", "j")
    cronward("run", "j", "--", "echo", "skipped")
    assert cronward("logs", "j").stdout == "second\n"
    assert cronward("logs", "j", "--run", cronward.history("j")[-1]["id"]).stdout == "first\n"
    assert cronward("logs", "j", "--run", "zzz").returncode == 2


def test_logs_follows_a_run_to_its_end(cronward):
    cronward.start("run", "j", "--shell", "echo one; until [ -e j.go ]; do sleep .05; done; echo two; printf three")
    wait_for(lambda: cronward("logs", "j").stdout)
    follower = cronward.start("logs", "j", "--follow", stdout=subprocess.PIPE, text=True)
    assert follower.stdout.readline() == "one\n"
    cronward.release("j")
    assert follower.communicate()[0] == "two\nthree\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(cronward, command):
    result = cronward(command, "--help")
    assert result.returncode == 0
    assert f"cronward {command}" in result.stdout.partition("examples:")[2]


def test_version_and_mistyped_command(cronward):
    assert cronward("--version").stdout == f"cronward {__version__}\n"
    assert "Did you mean status?" in cronward("stauts").stderr
    assert "Did you mean --json?" in cronward("status", "--jsn").stderr


def test_another_system_gets_a_clear_message():
    script = "import sys; from cronward.cli.main import main; sys.platform = 'darwin'; main()"
    result = subprocess.run([sys.executable, "-c", script, "run", "j"], capture_output=True, text=True)
    assert (result.returncode, "needs Linux" in result.stderr) == (2, True)
