"""Real cron runs a PHP job that reports to the monitor, and each way of going wrong is one alert and one recovery."""

import time

from tests.support.command import CRONWARD
from tests.support.monitor import Monitor
from tests.support.realcron import RealCron
from tests.support.receivers import Webhook
from tests.support.system import need, wait_for

JOB = """<?php
if (file_exists('/run/out/fail')) throw new RuntimeException('Upstream orders API returned a 500.');
while (file_exists('/run/out/hang')) { clearstatcache(); usleep(50000); }
"""


def test_a_job_that_fails_hangs_loses_its_line_and_loses_its_daemon(tmp_path):
    php = need("php")
    with Webhook() as hook, Monitor(tmp_path, alerts=[hook.url]) as monitor, RealCron(tmp_path, patient=False) as cron:
        (cron.out / "sync.php").write_text(JOB)
        options = f"--monitor {monitor.base} --warn-after 2s --grace 5s"
        line = f"* * * * * {CRONWARD} run sync-orders {options} -- {php} /run/out/sync.php\n"

        def keep_cron_going_until(condition):
            def tick():
                cron.advance(minutes=1)
                time.sleep(0.8)  # The length of one of the daemon's minutes.
                return condition()

            return wait_for(tick, timeout=60)

        def expect(count, words):
            keep_cron_going_until(lambda: len(hook.alerts) >= count)
            assert [words in title for title in hook.titles[count - 1 :]] == [True], hook.titles

        cron.set_crontab(line)
        cron.start_daemon()
        [check] = keep_cron_going_until(lambda: [check for check in monitor.checks() if check["status"] == "up"])
        # The monitor keeps real time, in which the daemon's minutes are short.
        monitor.api("POST", f"checks/{check['uuid']}", {"timeout": 3})

        (cron.out / "fail").touch()
        expect(1, "Upstream orders API returned a 500.")
        (cron.out / "fail").unlink()
        expect(2, "sync-orders recovered")

        (cron.out / "hang").touch()
        expect(3, "sync-orders is overdue")
        (cron.out / "hang").unlink()
        expect(4, "sync-orders recovered")

        cron.set_crontab("")
        expect(5, "sync-orders missed a run")
        cron.set_crontab(line)
        expect(6, "sync-orders recovered")

        cron.kill_daemon()
        expect(7, "sync-orders missed a run")
        cron.start_daemon()
        expect(8, "sync-orders recovered")
        assert len(monitor.raised(check)) == 8
