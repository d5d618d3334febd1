"""The harnesses that other tests trust: the real daemon's private machine, and the shifted clock."""

import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

from tests.support.clock import epoch, set_to
from tests.support.realcron import RealCron
from tests.support.system import alive, need

NOON = epoch("2031-05-05T12:00Z")


def test_a_shifted_clock_moves_the_time_but_not_sleep():
    script = "import time; time.sleep(0.01); print(time.time(), time.monotonic())"
    wall, monotonic = map(float, subprocess.check_output([sys.executable, "-c", script], env=set_to(NOON)).split())
    assert NOON < wall < NOON + 60
    assert 0 < time.monotonic() - monotonic < 60


def test_jobs_of_each_user_see_the_daemons_time_and_their_own_files(tmp_path):
    name = uuid.uuid4().hex
    files = [f"{folder}/{name}" for folder in ("/etc", "/var/lib", "/var/tmp", "/root")]
    with RealCron(tmp_path, zone="Asia/Tokyo", start=NOON, fake_job_time=True) as cron:
        cron.set_crontab(f"1 21 * * * touch {' '.join(files)}\n")
        cron.set_crontab("*/2 * * * * date +\\%R >> /run/out/times\n", user="www-data")
        cron.set_cron_d("app", "3 21 * * * www-data id -un > /run/out/user\n")
        cron.start_daemon()
        cron.advance(minutes=4)
        assert [(start.minute - NOON, start.user) for start in cron.starts()] == [
            (60, "root"),
            (120, "www-data"),
            (180, "www-data"),
            (240, "www-data"),
        ]
        assert (cron.out / "times").read_text() == "21:02\n21:04\n"
        assert (cron.out / "user").read_text() == "www-data\n"
        assert cron.shell("date +%F; id -un", user="www-data") == "2031-05-05\nwww-data\n"
        assert all(cron.path(file).exists() and not Path(file).exists() for file in files)


def test_crontabs_the_daemon_and_the_clock_can_change_midway(tmp_path):
    with RealCron(tmp_path, start=NOON) as cron:
        cron.start_daemon()
        cron.set_crontab("* * * * * : one\n")
        cron.advance()
        cron.run("crontab", "-", input="* * * * * : two\n", check=True)
        cron.advance()
        cron.remove_crontab()
        cron.advance()
        cron.kill_daemon()
        cron.set_crontab("* * * * * : three\n")
        cron.advance(minutes=2)
        cron.start_daemon()
        cron.advance()
        cron.step_clock(24 * 3600)
        cron.advance()
        started = [((start.minute - NOON) / 60, start.command) for start in cron.starts()]
        assert started == [(1, ": one"), (2, ": two"), (6, ": three"), (24 * 60 + 7, ": three")]


def test_hung_jobs_overlap_reach_loopback_and_end_with_the_namespaces(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, RealCron(tmp_path, patient=False) as cron:
        cron.set_crontab(f"* * * * * {need('curl')} -s http://localhost:{server.getsockname()[1]}/\n")
        cron.start_daemon()
        cron.let_run(speed=300)
        cron.wait_for_starts(2)
        cron.advance()
        server.settimeout(60)
        with server.accept()[0], server.accept()[0]:
            jobs = [process.pid for process in cron.processes() if process.name() == "curl"]
        assert len(jobs) >= 2
    assert not any(map(alive, jobs))
