"""Trouble belongs to the task, and a task's name works wherever a job's does."""

import json
import struct
import time

import pytest

from cronward.core.tasks.board import OpenTask
from cronward.core.tasks.protocol import StartLine
from cronward.host.processes import pid_scope, uptime
from cronward.jobs.tasks.recording import _duration
from tests.support.clock import shifted
from tests.support.receivers import Webhook
from tests.support.runs import kill_cronward
from tests.support.schedulers import declare, line

BOTH = declare("feed:import", "prune")
FAILS = "task feed:import 'echo fetching; echo Error: the feed is empty; exit 3'"


def test_a_failure_is_the_tasks_and_only_its_own_success_is_a_recovery(shop, cronward, webhook):
    assert shop(f"{BOTH}{FAILS}; task prune true").returncode == 0
    [alert] = webhook.alerts
    assert alert["title"].startswith("shop/feed:import failed")
    assert "the feed is empty" in alert["title"]
    assert "fetching" in alert["message"]
    assert "Exit code: 3" in alert["message"]

    shop(f"{BOTH}task prune true")
    assert shop.states() == {"shop": "ok", "shop/feed:import": "failing", "shop/prune": "ok"}
    assert cronward("logs", "shop/feed:import").stdout == "fetching\nError: the feed is empty\n"
    shown = cronward("status", "shop")
    rows = [row[:18].rstrip() for row in shown.stdout.splitlines()[1:5]]
    assert (shown.returncode, rows) == (1, ["shop", "  shop/feed:import", "    Error: the fee", "  shop/prune"])

    shop(f"{BOTH}task feed:import true")
    assert shop.subjects() == ["shop/feed:import failed", "shop/feed:import recovered"]
    assert [run["outcome"] for run in cronward.history("shop/feed:import")] == ["success", "failed"]


def test_a_dispatcher_fails_only_for_its_own_faults(shop, cronward):
    fatal = line("start", task="prune") + line("end", task="prune", error="Out of memory", ends_dispatcher=True)
    assert shop(f"{BOTH}{fatal}exit 255").returncode == 255
    shop(f"{BOTH}inside feed:import 'kill -SEGV $$'")
    assert shop.states() == {"shop": "ok", "shop/feed:import": "failing", "shop/prune": "failing"}
    assert "SIGSEGV" in cronward.last("shop/feed:import")["reason"]
    shop("echo Error: no database; exit 1")
    assert shop.subjects() == ["shop/prune failed", "shop/feed:import failed", "shop failed"]


def test_a_name_is_only_text_and_secrets_are_masked(shop, cronward, webhook):
    name, secret = "../../x y\\z $(id) \x1b[31mhunter2secret", "hunter2secret"
    shop(line("end", task=name, error=f"Bad login {secret}", output=secret), env={"DB_PASSWORD": secret})
    [_, shown] = shop.status()
    assert shown.startswith("shop/../../x y\\z $(id) ")
    assert shown.isprintable()
    assert cronward.last(shown)["outcome"] == "failed"
    assert f"cronward logs '{shown}'" in webhook.alerts[0]["message"]
    assert secret not in json.dumps(webhook.alerts)
    assert not [path for path in cronward.state.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert cronward("forget", shown).returncode == 0
    assert list(shop.status()) == ["shop"]


def test_a_tasks_table(shop, cronward, webhook, pings):
    with Webhook() as team:
        table = f'alert = ["{team.url}"]\nok-exit-codes = [0, 3]\nheartbeat = "{pings.url}"'
        cronward.config.write_text(f'[jobs."shop/feed:import"]\n{table}\n[jobs."shop/prun"]\ntimeout = 1\n')
        shop(f"{BOTH}{FAILS}", "--alert", webhook.url)
        shop(f"{BOTH}task feed:import false; task prune false", "--alert", webhook.url)
        assert [title.split()[0] for title in team.titles] == ["shop/feed:import"]
    assert shop.subjects() == ["shop/prune failed"]
    assert len(pings.requests) == 1
    assert "Did you mean shop/prune" in shop.status()["shop"]["tasks_note"].replace("'", "")


def test_commands_that_take_a_name(shop, cronward):
    shop(f"{BOTH}{FAILS}")
    refused = cronward("pause", "shop/prune")
    assert refused.returncode
    assert "cronward pause shop" in refused.stderr
    assert "shop/prune" in cronward("history", "shop/prun").stderr
    assert "shop/feed:import" in cronward("watch").stdout
    assert cronward("forget", "shop").returncode == 0
    assert shop.status() == {}


def test_a_task_that_leaves_the_code_is_retired_quietly(shop, cronward):
    shop(f"{BOTH}{FAILS}")
    shop(declare("prune", complete=False))
    assert "shop/feed:import" in shop.states()
    shop(declare("prune"))
    assert shop.states() == {"shop": "ok", "shop/prune": "new"}
    assert shop.subjects() == ["shop/feed:import failed"]
    assert cronward.last("shop/feed:import")["outcome"] == "failed"


def test_status_says_when_tasks_are_not_seen(shop):
    shop(BOTH)
    assert shop.status()["shop"]["tasks_note"] is None
    shop(line("unseen", reason="Laravel 14 is too new"))
    assert shop.status()["shop"]["tasks_note"].endswith("only the dispatcher is watched: Laravel 14 is too new.")
    assert shop('echo "[$CRONWARD_TASKS]"', "--trust-exit-code").stdout == "[]\n"
    [only] = shop.status().values()
    assert "not seen" in only["tasks_note"]
    shop(BOTH)
    assert shop.status()["shop"]["tasks_note"] is None


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ("bin/magento cron:run", "a Magento task"),
        ("artisan schedule:run", "tasks are not seen"),
        ("artisan schedule:work", "The tasks of schedule:work are not seen"),
    ],
)
def test_status_knows_dispatchers_that_report_nothing(cronward, command, note):
    (cronward.folder / "php").symlink_to("/bin/true")
    cronward("run", "site", "--", "./php", *command.split())
    assert note in cronward("status").stdout


def test_bad_and_endless_input_does_not_harm_the_job(shop, cronward):
    bad = line("start", task="x", pid=1, output_file="/dev/zero") + line("end", task="x", exit_code="bad")
    result = shop(f'head -c 2000000 /dev/urandom >> "$CRONWARD_TASKS"; echo >> "$CRONWARD_TASKS"\n{bad}echo done')
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "done")
    assert shop.states() == {"shop": "ok", "shop/x": "failing"}
    assert shop('yes {} | head -c 40000000 >> "$CRONWARD_TASKS"').returncode == 0
    assert shop.subjects() == ["shop/x failed", "shop needs attention"]
    assert sum(path.stat().st_size for path in cronward.state.rglob("task*")) < 100_000


def test_a_scheduler_of_ones_own_hears_what_it_has_not_reported(shop):
    shop("""echo '{"v": 2, "event": "end", "task": "x"}' >> "$CRONWARD_TASKS" """)
    assert "is a line of the task protocol" in shop.status()["shop"]["tasks_note"]
    shop("""echo '{"v": "1", "event": "end", "task": "x", "exit_code": "2"}' >> "$CRONWARD_TASKS" """)
    status = shop.status()
    assert status["shop"]["tasks_note"] is None
    assert status["shop/x"]["reason"] == "Exited with code 2. Its dispatcher reported none of its output."


def test_tasks_past_the_limit_share_one_name(shop):
    hooks = [{"name": f"hook_{number}", "occasional": True} for number in range(120)]
    shop(declare(*hooks) + line("start", task="hook_119", occasional=True) + line("end", task="hook_119", exit_code=1))
    assert len(shop.states()) == 102
    assert shop.subjects() == ["shop/(other tasks) failed"]


def test_a_clock_step_between_a_line_and_its_reading_is_in_no_duration(shop, cronward, webhook):
    (cronward.folder / "step").write_bytes(bytes(8))
    (cronward.folder / "a-day").write_bytes(struct.pack("q", 86_400))
    script = 'begin t "\\"time\\": $(date +%s)"; dd if=a-day of=step conv=notrunc status=none; sleep 1; finish 0'
    shop(script, env=shifted(0) | {"TEST_CLOCK_STEP_FILE": str(cronward.folder / "step")})
    assert 0.5 < cronward.last("shop/t")["duration"] < 600
    assert webhook.alerts == []


def test_a_step_back_while_a_line_is_read_is_in_no_duration():
    task = OpenTask("r", "d", StartLine("t"), time.time(), uptime() - 5, None, pid_scope(), "", "", "")
    assert 5 <= _duration(task, ended_at=time.time() + 86_400) < 600


def test_a_crash_that_the_next_run_finds_is_not_the_tasks_latest_outcome(shop, cronward):
    guard = shop.start("task t 'echo $$ > job.pid; exec sleep 60'")
    guard.job_pid = cronward.pid_in("job.pid")
    kill_cronward(guard)
    shop("task t true")
    assert [run["outcome"] for run in cronward.history("shop/t")] == ["success", "crashed"]
    assert [run["duration"] is None for run in cronward.history("shop/t")] == [False, True]  # Nobody saw it end.
    assert shop.states()["shop/t"] == "ok"


def test_lines_that_are_read_again_after_a_kill_are_recorded_once(shop, cronward):
    shop('task t true; cp "$CRONWARD_TASKS" lines')
    (cronward.state / "jobs/shop/task-board").unlink()  # as if its reader had died before it could save that
    (cronward.folder / "lines").replace(cronward.state / "jobs/shop/tasks")
    shop("task t true")
    assert [run["outcome"] for run in cronward.history("shop/t")] == ["success"] * 2
