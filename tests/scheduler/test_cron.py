"""`cronward cron`, as a container runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from cronward.core.times import iso, stamp
from tests.support.clock import epoch, set_to
from tests.support.command import CRONWARD, Cronward
from tests.support.monitor import Monitor
from tests.support.system import alive, need, need_root, wait_for

SLOT = "2027-01-04T12:00:00Z"
TICKS = '[jobs.tick]\nschedule = "*:*:0/2"\nshell = "echo $CRONWARD_SLOT >> ticks"\n'


class Scheduler:
    def __init__(self, cronward, *arguments, **options):
        self._paths = [Path(tempfile.mkstemp(dir=cronward.folder)[1]) for _ in range(2)]
        with self._paths[0].open("w") as stdout, self._paths[1].open("w") as stderr:
            self.process = cronward.start("cron", *arguments, **{"stdout": stdout, "stderr": stderr} | options)

    @property
    def stdout(self):
        return self._paths[0].read_text()

    @property
    def stderr(self):
        return self._paths[1].read_text()

    def wait_for(self, text, count=1):
        wait_for(lambda: self.stderr.count(text) >= count or self.process.poll() is not None, 60)
        assert self.stderr.count(text) >= count, self.stderr

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0


def before_the_slot(cronward, crontab, env=None, slot=SLOT):
    """A scheduler whose clock is about to reach the slot. A busy machine needs a longer lead."""
    (cronward.folder / "crontab").write_text(crontab)
    for lead in (1, 5, 20):
        scheduler = Scheduler(cronward, "crontab", env=set_to(epoch(slot) - lead) | (env or {}))
        scheduler.wait_for("Started with")
        if f"next slot is at {stamp(epoch(slot))}" in scheduler.stderr:
            return scheduler
        scheduler.stop()
    pytest.fail(scheduler.stderr)


def lines_of(path):
    return path.read_text().split() if path.exists() else []


def test_it_runs_a_crontab_marks_the_output_and_alerts_with_a_cause_from_stdout(cronward, webhook):
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\n')
    (cronward.folder / "fail.sh").write_text("echo Could not reach the warehouse; exit 3")
    crontab = f"""\
OWN=own
0 13 * * * echo $OWN $OUTER $CRONWARD_SLOT $PWD cron=$CRONWARD_CRON; ls /no/such || true
0 13 * * * sh fail.sh
0 12 * * * touch in-utc
@reboot cat%one%two
@reboot find /proc/self/fd/ -lname 'pipe:*' -printf 'pipe=\\%f\\n'
@reboot pgrep -f 'no[t]hing-like-it' || echo not running
CRON_TZ=Asia/Tokyo
0 21 * * * {CRONWARD} run quiet --schedule '0 21 * * *' -- echo hidden > /dev/null 2>&1
"""
    scheduler = before_the_slot(cronward, crontab, {"OUTER": "outer", "TZ": "Europe/Berlin"})
    scheduler.wait_for("Run completed successfully", 5)
    assert "Could not reach the warehouse" in webhook.wait()[0]["title"]
    scheduler.stop()
    assert f"] own outer {SLOT} {cronward.folder} cron=\n" in scheduler.stdout
    assert "[cat] one\n[cat] two\n" in scheduler.stdout
    assert "] not running\n" in scheduler.stdout
    assert re.findall(r"pipe=(\d+)", scheduler.stdout) == ["1", "2"]
    assert "hidden" not in scheduler.stdout
    assert "] ls: cannot access" in scheduler.stderr
    assert "[INFO] [quiet] Run completed successfully." in scheduler.stderr
    assert scheduler.stderr.count("[ERROR] [fail] Run failed") == 1
    assert not (cronward.folder / "in-utc").exists()
    assert cronward.status("quiet", env=set_to("2027-01-04T13:00Z"))["next_due"] == "2027-01-05T12:00:00Z"


def test_a_restart_does_not_run_a_slot_again_even_with_the_clock_set_back(cronward):
    for expected in ("Run completed successfully", "has already been started"):
        scheduler = before_the_slot(cronward, "* * * * * echo $CRONWARD_SLOT >> slots\n")
        scheduler.wait_for(expected)
        scheduler.stop()
    assert lines_of(cronward.folder / "slots") == [SLOT]


def test_replicas_with_a_shared_lock_run_a_slot_once_although_one_is_late(cronward, redis, tmp_path):
    slot = int(time.time() - 600) // 60 * 60  # The store goes by the real clock.
    replicas = [Cronward(tmp_path / name) for name in "ab"]
    for replica, expected in zip(replicas, ("Run completed successfully", "Skipped"), strict=True):
        replica.config.write_text(f'[defaults]\nlock = "{redis.url}"\nlock-key = "{tmp_path.name}/{{job}}"\n')
        # The second one's runs see a clock that is ten minutes on, as if it had been suspended.
        late = set_to(slot + 600)["TEST_CLOCK_SHIFT"] if expected == "Skipped" else ""
        crontab = f"{late and f'TEST_CLOCK_SHIFT={late}'}\n{slot // 60 % 60} * * * * echo $CRONWARD_SLOT >> ../slots\n"
        try:
            before_the_slot(replica, crontab, {"TZ": "UTC"}, slot).wait_for(expected)
        finally:
            replica.clean_up()
    assert lines_of(tmp_path / "slots") == [iso(slot)]


def test_it_follows_a_config_map_and_keeps_the_last_good_files(cronward, webhook):
    def publish(version, crontab, config):
        (folder := cronward.folder / version).mkdir()
        (folder / "crontab").write_text(crontab)
        (folder / "config").write_text(f'[defaults]\nalert = ["{webhook.url}"]\n{config}')
        (cronward.folder / "next").symlink_to(version)
        (cronward.folder / "next").rename(cronward.folder / "..data")

    def ticks_go_on():
        count = len(lines_of(cronward.folder / "ticks"))
        wait_for(lambda: len(lines_of(cronward.folder / "ticks")) > count)

    publish("first", "@yearly /srv/old\n", TICKS)
    for name in ("crontab", "config"):
        (cronward.folder / name).symlink_to(f"..data/{name}")
    scheduler = Scheduler(cronward, "crontab", "--config", "config")
    ticks_go_on()
    publish("second", "@yearly /srv/old\n", f'timout = "1m"\n{TICKS}')
    assert "Did you mean timeout?" in webhook.wait()[0]["message"]
    ticks_go_on()
    health = cronward("cron", "--health", "--config", "config")
    assert (health.returncode, "faulty" in health.stdout) == (0, True)
    publish("third", "@yearly /srv/new\n@reboot touch again\n", TICKS)
    scheduler.wait_for("now has 3 jobs")
    scheduler.stop()
    assert "old is no longer in the files" in scheduler.stderr
    assert "Run failed" not in scheduler.stderr
    assert len(webhook.alerts) == 1
    assert not (cronward.folder / "again").exists()
    assert len(ticks := lines_of(cronward.folder / "ticks")) == len(set(ticks))
    assert cronward("cron", "--health").returncode == 1


def test_it_includes_watch(cronward, webhook):
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\n')
    cronward("run", "gone", "--schedule", "@hourly", "--", "true", env=set_to("2027-01-04T09:00Z"))
    (cronward.folder / "crontab").touch()
    scheduler = Scheduler(cronward, "crontab", env=set_to("2027-01-04T10:30Z"))
    assert "gone" in webhook.wait()[0]["title"]
    scheduler.wait_for("[ERROR] [gone] No run started for 2027-01-04 10:00:00")


def test_a_line_that_the_next_container_lacks_is_retired_here_and_at_the_monitor(cronward, webhook, tmp_path):
    with Monitor(tmp_path) as monitor:
        cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\nmonitor = "{monitor.base}"\n')
        scheduler = before_the_slot(cronward, "0 * * * * true\n0 13 * * * echo\n")
        scheduler.wait_for("Run completed successfully")
        scheduler.stop()
        (cronward.folder / "crontab").write_text("0 13 * * * echo\n")
        scheduler = Scheduler(cronward, "crontab", env=set_to("2027-01-04T14:30Z"))
        scheduler.wait_for("[ERROR] [echo] No run started")
        webhook.wait()
        scheduler.stop()
        assert [title.split()[0] for title in webhook.titles] == ["echo"]
        assert [check["status"] for check in monitor.checks()] == ["paused"]
    assert cronward.last("true")["outcome"] == "success"


@pytest.mark.parametrize(("timeout", "outcome"), [("60s", "success"), ("0.2s", "interrupted")])
def test_on_term_running_jobs_get_their_time_and_nothing_new_starts(cronward, timeout, outcome):
    script = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done"
    (cronward.folder / "crontab").write_text(f"@reboot {CRONWARD} run slow -- sh -c '{script}'; true\n")
    cronward.config.write_text(TICKS)
    scheduler = Scheduler(cronward, "crontab", "--stop-timeout", timeout)
    pid = cronward.pid_in("pid")
    scheduler.process.terminate()
    scheduler.wait_for("Stopping.")
    if outcome == "success":
        assert "stopping" in cronward("cron", "--health").stdout
        claimed = [path.read_text() for path in cronward.state.glob("cron/*.slot")]
        with pytest.raises(subprocess.TimeoutExpired):
            scheduler.process.wait(2.5)
        assert [path.read_text() for path in cronward.state.glob("cron/*.slot")] == claimed
        (cronward.folder / "go").touch()
    scheduler.stop()
    assert cronward.last("slow")["outcome"] == outcome
    assert not alive(pid)


def test_a_job_that_ignores_term_is_ended_well_before_the_usual_kill_after(cronward):
    (cronward.folder / "crontab").write_text(
        f"@reboot {CRONWARD} run deaf -- sh -c 'trap \"\" TERM; echo $$ > pid; sleep 99'\n"
    )
    scheduler = Scheduler(cronward, "crontab", "--stop-timeout", "0.1s")
    pid = cronward.pid_in("pid")
    scheduler.process.terminate()
    scheduler.wait_for("Ending the jobs")
    wait_for(lambda: not alive(pid), 9)
    scheduler.stop()
    assert cronward.last("deaf")["outcome"] == "interrupted"


def test_a_stuck_reader_holds_up_no_job(cronward):
    (cronward.folder / "crontab").write_text("@reboot seq 1000000; touch flooded\n")
    cronward.config.write_text(TICKS)
    process = cronward.start("cron", "crontab", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    wait_for((cronward.folder / "flooded").exists, 60)
    count = len(lines_of(cronward.folder / "ticks"))
    wait_for(lambda: len(lines_of(cronward.folder / "ticks")) > count)
    with process.stdout:
        assert any(b"lines left out" in line for line in process.stdout)
    process.terminate()
    assert process.wait(60) == 0


@pytest.fixture
def open_folder():
    """One that other users can reach."""
    need_root()
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


def test_as_process_1_with_a_bare_uid_it_reaps_orphans_and_stops_on_term(
    cronward, open_folder, installed_wheel, webhook
):
    (open_folder / "crontab").write_text(
        "@reboot root (sleep 1; touch orphan) >/dev/null 2>&1 & id -u > uid\n@reboot root false\n"
    )
    namespace = [need("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"]
    user = [need("setpriv"), "--reuid=54321", "--regid=54321", "--clear-groups"]
    env = cronward.env | {
        "CRONWARD_STATE_DIR": f"{open_folder}/state",
        "CRONWARD_CONFIG": "",
        "CRONWARD_ALERT": webhook.url,
    }
    command = [*namespace, *user, installed_wheel, "cron", "crontab", "--system"]
    outer = subprocess.Popen(command, env=env, cwd=open_folder, stderr=subprocess.DEVNULL)
    wait_for((open_folder / "orphan").exists)
    (first,) = psutil.Process(outer.pid).children()
    wait_for(lambda: not first.children())
    first.send_signal(signal.SIGTERM)
    assert outer.wait(60) == 0
    assert lines_of(open_folder / "uid") == ["54321"]
    assert "More: cronward logs false" in webhook.wait()[0]["message"]


def test_as_root_a_line_runs_as_its_user(cronward, open_folder, installed_wheel):
    (open_folder / "crontab").write_text(
        f"CRONWARD_STATE_DIR={open_folder}/theirs\n@reboot nobody echo $(id -un) $USER > /dev/stdout\n"
    )
    env = cronward.env | {"CRONWARD_CONFIG": ""}
    # The namespace hides the machine's own records from the pass over all users.
    private = [
        need("unshare"),
        "--mount",
        "sh",
        "-c",
        'for d in /var /home; do mount -t tmpfs x $d; done; exec "$@"',
        "-",
    ]
    command = [*private, installed_wheel, "cron", "crontab", "--system"]
    with subprocess.Popen(command, env=env, cwd=open_folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as cron:
        line = cron.stdout.readline()
        cron.terminate()
    assert line == b"[echo] nobody nobody\n"
    assert os.stat(open_folder / "theirs").st_uid == 65534


def test_it_refuses_to_start_with_a_fault_and_check_lists_the_jobs(cronward):
    (cronward.folder / "crontab").write_text("@daily /srv/x\n61 * * * * /srv/y\n")
    for arguments, cause in ((["crontab"], "crontab: Line 2:"), ([], "nothing to run"), (["."], "not a regular file")):
        result = cronward("cron", *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    (cronward.folder / "crontab").write_text("@daily /srv/x\n")
    listed = cronward("cron", "crontab", "--check", env=set_to(SLOT) | {"TZ": "Asia/Tokyo"})
    assert listed.stdout == "x: @daily in Asia/Tokyo, next at 2027-01-04 15:00:00 UTC\n"
    assert not cronward.state.exists()


def test_its_log_lines_follow_the_configs_format(cronward):
    cronward.config.write_text('[defaults]\nlog-format = "json"\n[jobs.j]\nschedule = "@reboot"\nshell = "true"\n')
    scheduler = Scheduler(cronward)
    scheduler.wait_for('"success"')
    scheduler.stop()
    assert {json.loads(line)["job"] for line in scheduler.stderr.splitlines()} == {"cron", "j"}
