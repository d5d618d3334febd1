import os
import signal
import subprocess

from tests.support.clock import after, shifted
from tests.support.command import CRONWARD, ROOT
from tests.support.realcron import RealCron
from tests.support.runs import at_terminal, kill_cronward, note_alerts, supervisor_of
from tests.support.system import alive, need, wait_for

EVERY_MINUTE = ("--schedule", "* * * * *")
HOUR = 3600


def add(cronward, text):
    cronward.config.write_text(cronward.config.read_text() + text)


def test_deleted_crontab_line_gives_one_alert_and_one_recovery(tmp_path):
    with RealCron(tmp_path, start="2027-01-10T03:00:30Z", fake_job_time=True) as cron:
        cron.write(
            "/etc/cronward/config.toml", "[defaults]\nalert-command = 'echo $CRONWARD_KIND >> /run/out/alerts'\n"
        )
        line = f"*/5 * * * * {CRONWARD} run sync --schedule '*/5 * * * *' --grace 2m -- true\n"
        cron.set_crontab(line)
        cron.start_daemon()

        def watch_for(passes):
            codes = []
            for _ in range(passes):
                cron.advance(minutes=4)
                codes.append(cron.run(CRONWARD, "watch").returncode)
            return codes

        assert watch_for(3) == [0, 0, 0]
        cron.set_crontab("")
        assert watch_for(4) == [0, 1, 1, 1]
        cron.set_crontab(line)
        assert watch_for(2) == [0, 0]
        assert (cron.out / "alerts").read_text().split() == ["missed", "recovered"]


def test_configured_job_that_never_ran_is_expected_from_the_first_pass(cronward):
    alerts = note_alerts(cronward)
    add(cronward, '[jobs.j]\ncommand = "true"\nschedule = "* * * * *"\n')
    first = cronward("watch")
    assert (first.returncode, first.stdout) == (0, "")
    later = cronward("watch", env=shifted(HOUR))
    assert (later.returncode, later.stdout.split(": ")[:2]) == (1, ["j", "missed"])
    cronward("watch", env=shifted(2 * HOUR))
    assert alerts() == ["missed j"]
    cronward("watch", env=shifted(26 * HOUR))
    assert alerts() == ["missed j"] * 2


def test_quiet_about_paused_resumed_forgotten_and_rescheduled_jobs(cronward):
    alerts = note_alerts(cronward)
    add(cronward, '[jobs.forgotten]\nschedule = "* * * * *"\n[jobs.changed]\nschedule = "0 0 29 2 *"\n')
    for job in ("paused", "resumed", "forgotten", "timed"):
        cronward("run", job, *EVERY_MINUTE, "--", "true")
    cronward("run", "changed", "--", "true")
    for words in ("pause paused", "pause resumed", "forget forgotten", "pause timed --for 1h"):
        cronward(*words.split())
    cronward.config.write_text(cronward.config.read_text().replace("0 0 29 2 *", "* * * * *"))
    cronward("resume", "resumed", env=shifted(HOUR))
    assert cronward("watch", env=shifted(HOUR + 120)).stdout == ""
    assert alerts() == []
    cronward("run", "unscheduled", "--", "true", env=shifted(2 * HOUR))  # Cron lives.
    cronward("watch", env=shifted(2 * HOUR + 10))
    assert alerts() == ["missed changed", "missed resumed", "missed timed"]


def test_each_job_alerts_through_the_channels_it_last_ran_with(cronward, tmp_path):
    for job in "ab":
        cronward("run", job, *EVERY_MINUTE, "--alert-command", f"echo $CRONWARD_JOB >> {tmp_path}/{job}", "--", "true")
    at_terminal(cronward, "run", "a", "--", "true")  # A run by hand does not make it forget them.
    cronward("watch", env=shifted(HOUR))
    assert [(tmp_path / job).read_text() for job in "ab"] == ["a\n", "b\n"]


def test_crashed_run_is_ended_and_reported(cronward):
    alerts = note_alerts(cronward)
    guard = cronward.hold("j")
    kill_cronward(guard)
    assert cronward("watch").returncode == 1
    assert not alive(guard.job_pid)
    assert alerts() == ["crashed j"]


def test_overdue_run_of_a_frozen_cronward_is_reported_once(cronward):
    alerts = note_alerts(cronward)
    guard = cronward.hold("j")
    for pid in (supervisor_of(guard).pid, guard.pid):
        os.kill(pid, signal.SIGSTOP)
    assert [cronward("watch", env=after(ahead)).returncode for ahead in (0, 2 * HOUR, 3 * HOUR)] == [0, 1, 1]
    assert alerts() == ["hang j"]


def test_hang_that_was_stopped_is_not_recalled(cronward):
    alerts = note_alerts(cronward)
    guard = cronward.hold("j", "--warn-after", "0.1")
    wait_for(alerts)
    cronward("stop", "j")
    guard.wait()
    cronward("watch", env=shifted(30 * HOUR))
    cronward("run", "j", "--", "true", env=shifted(31 * HOUR))
    assert alerts() == ["hang j", "recovered j"]


def test_one_damaged_job_hides_no_other(cronward):
    for job in "ab":
        cronward("run", job, "--", "true")
    (cronward.state / "jobs/a/pause").touch()
    assert [line.split()[:2] for line in cronward("status").stdout.splitlines()[1:4:2]] == [
        ["a", "failing"],
        ["b", "ok"],
    ]


def test_waiting_alerts_are_sent(cronward, tmp_path):
    cronward("run", "j", "--alert-command", f"cat > {tmp_path}/later/alert", "--", "false")
    assert cronward.status("j")["undelivered_alerts"] == 1
    (tmp_path / "later").mkdir()
    cronward("watch", env=shifted(60))
    assert "failed" in (tmp_path / "later/alert").read_text()
    assert cronward.status("j")["undelivered_alerts"] == 0


def test_loop_sees_config_changes_and_prints_each_trouble_once(cronward, tmp_path):
    with open(tmp_path / "printed", "w") as printed:
        cronward.start("watch", "--every", "0.1", stdout=printed)
    for job in "ab":
        cronward("run", job, "--", "false")
        wait_for(lambda job=job: f"{job}: failing" in (tmp_path / "printed").read_text())
    cronward.config.write_text("[defaults]\nalrt = 'x'\n")
    wait_for(lambda: "alrt" in (tmp_path / "printed").read_text())
    assert len((tmp_path / "printed").read_text().splitlines()) == 3


def test_systemd_units_are_valid(tmp_path):
    units = [tmp_path / name for name in ("cronward-watch.service", "cronward-watch.timer")]
    for unit in units:
        unit.write_text(
            (ROOT / "src/cronward/units" / unit.name).read_text().replace("/usr/local/bin/cronward", CRONWARD)
        )
    result = subprocess.run([need("systemd-analyze"), "verify", *units], capture_output=True, text=True)
    assert (result.returncode, "cronward-watch" in result.stderr) == (0, False)
