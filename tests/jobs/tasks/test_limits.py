"""Tasks that hang, run past their limit, or outlive their dispatcher."""

import contextlib
import os
import signal
import sqlite3

from cronward.host.processes import Process
from tests.support.machines import remote_client
from tests.support.schedulers import declare, line
from tests.support.system import wait_for

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"
HANGS = "echo $$ > pid; exec sleep 300"


def test_a_hung_task_alerts_while_it_hangs_and_its_dispatcher_does_not(shop, cronward, webhook):
    run = shop.start(f"task slow 'echo waiting for the feed; {UNTIL_GO}'", "--warn-after", "2s")
    [alert] = webhook.wait()
    assert "waiting for the feed" in alert["message"]
    assert shop.states() == {"shop": "running", "shop/slow": "overdue"}
    (cronward.folder / "go").touch()
    assert run.wait(30) == 0
    assert shop.subjects() == ["shop/slow is overdue", "shop/slow recovered"]


def test_a_first_task_that_comes_late_in_the_run_is_followed_too(shop, cronward):
    shop(f"sleep 1.5; task slow '{HANGS}'", "--task-timeout", "0.5s")
    assert cronward.last("shop/slow")["outcome"] == "timeout"


def test_a_default_timeout_ends_each_task_alone(shop, cronward):
    shop.configure('timeout = "2s"\nkill-after = "0.5s"')
    result = shop(f"task deaf 'trap \"\" TERM; {HANGS}'; task next 'sleep 0.5'")
    assert result.returncode == 0
    assert not Process.find(cronward.pid_in("pid"))
    assert [cronward.last(name)["outcome"] for name in ("shop", "shop/deaf", "shop/next")] == [
        *("success", "timeout", "success")
    ]
    assert shop.subjects() == ["shop/deaf timed out"]


def test_a_timeout_leaves_a_tasks_remote_client_running_and_stop_ends_it(shop, cronward, webhook):
    shop.configure('timeout = "1s"\nkill-after = "0.2s"\nwarn-after = "3s"')
    run = shop.start(f"task remote '{remote_client(cronward.folder)} exec app work'")
    pid = cronward.pid_in("client.pid")
    webhook.wait()
    assert (shop.subjects(), bool(Process.find(pid))) == (["shop/remote is overdue"], True)
    stop = cronward("stop", "shop/remote")
    assert (stop.returncode, "its work may continue in the container" in stop.stdout) == (0, True)
    assert not Process.find(pid)
    run.wait(30)


def test_a_task_whose_container_obeys_sigterm_has_timed_out(shop, cronward):
    shop.configure('timeout = "1s"')
    shop(f"task remote '{remote_client(cronward.folder, on_term='exit 0')} run app'")
    assert shop.subjects() == ["shop/remote timed out"]


def test_a_default_timeout_still_ends_a_dispatcher_that_hangs_by_itself(shop):
    shop.configure('timeout = "1s"')
    assert shop("task quick true; sleep 300").returncode == 124
    assert shop.subjects() == ["shop timed out"]


def test_a_timeout_ends_no_process_outside_the_run(shop, cronward):
    outsider = cronward.hold("other")
    start = line("start", task="liar", pid=outsider.job_pid, mark="PATH=/nowhere")
    shop(f"{start}sleep 1.5; {line('end', task='liar')}", "--task-timeout", "0.1s")
    assert Process.find(outsider.job_pid)
    assert cronward.last("shop/liar")["outcome"] == "success"


def test_a_task_inside_the_dispatcher_ends_it_and_the_stranded_mutex_is_never_green(shop, cronward, webhook):
    shop.configure('[jobs."shop/closure"]\ntimeout = "1s"')
    assert shop("inside closure 'sleep 300'").returncode == 124
    assert shop.states() == {"shop": "ok", "shop/closure": "failing"}
    shop(line("skip", task="closure", reason="mutex", remedy="Free it."))
    assert shop.states() == {"shop": "ok", "shop/closure": "missed"}
    assert "stale mutex" in webhook.titles[-1]
    assert "Free it." in webhook.titles[-1]
    shop("inside closure true")
    assert shop.subjects() == ["shop/closure timed out", "shop/closure missed a run", "shop/closure recovered"]


def test_the_dispatchers_own_timeout_is_the_trouble_of_the_task_that_it_waited_for(shop):
    assert shop("task slow 'sleep 300'", "--timeout", "1s").returncode == 124
    shop("true")
    assert shop.subjects() == ["shop/slow timed out"]
    assert shop.states()["shop/slow"] == "failing"


def test_a_background_task_ends_after_its_dispatcher(shop, cronward, webhook):
    assert shop(f"background report '{UNTIL_GO}; echo Error: no disk; exit 2'").returncode == 0
    shop(declare("report") + line("skip", task="report", reason="mutex"), "--grace", "0")
    assert shop.states() == {"shop": "ok", "shop/report": "running"}
    (cronward.folder / "go").touch()
    [alert] = webhook.wait()
    assert alert["title"].startswith("shop/report failed")
    assert "no disk" in alert["title"]


def test_a_pause_of_all_jobs_waits_for_a_background_task(shop, cronward):
    shop(f"background report '{UNTIL_GO}'")
    assert cronward("pause", "--all", "--timeout", "0.1s").returncode == 1
    (cronward.folder / "go").touch()
    assert cronward("pause", "--all", "--timeout", "30s").returncode == 0


def test_a_background_task_has_its_timeout_and_can_be_stopped(shop, cronward, webhook):
    shop.configure('[jobs."shop/late"]\ntimeout = "2s"')
    shop(f"background late 'sleep 300'; background worker '{HANGS}'")
    pid = cronward.pid_in("pid")
    assert cronward("stop", "shop/worker").returncode == 0
    assert not Process.find(pid)
    assert cronward.last("shop/worker")["outcome"] == "interrupted"
    webhook.wait()
    assert shop.subjects() == ["shop/late timed out"]


def test_a_background_task_that_is_killed_has_crashed(shop, cronward, webhook):
    shop(line("start", task="report", mark="M=1", background=True) + f"M=1 sh -c '{HANGS}' > /dev/null 2>&1 &")
    os.kill(cronward.pid_in("pid"), signal.SIGKILL)
    wait_for(lambda: webhook.alerts)
    assert shop.subjects() == ["shop/report crashed"]


def test_the_next_run_takes_over_from_a_follower_that_was_killed(shop, cronward, webhook):
    shop(f"background report '{UNTIL_GO}; exit 2'")
    with contextlib.closing(sqlite3.connect(cronward.state / "history.db")) as db:
        [(follower,)] = db.execute("SELECT guard FROM runs WHERE job = 'shop/report'")
    Process.named(follower).send(signal.SIGKILL)
    wait_for(lambda: not Process.named(follower))
    assert shop.states()["shop/report"] == "running"
    shop("true")
    (cronward.folder / "go").touch()
    webhook.wait()
    assert shop.subjects() == ["shop/report failed"]


def test_overlapping_runs_of_the_dispatcher_keep_their_tasks_apart(shop, cronward):
    first = shop.start(f"task slow 'echo $$ > pid; {UNTIL_GO}'", "--no-lock")
    cronward.pid_in("pid")
    shop("task quick true", "--no-lock")
    assert shop.states() == {"shop": "running", "shop/quick": "ok", "shop/slow": "running"}
    (cronward.folder / "go").touch()
    assert first.wait(30) == 0
    assert (set(shop.states().values()), shop.subjects()) == ({"ok"}, [])
