"""Real cron runs a PHP job that reports to the monitor, and each way of going wrong is one alert and one recovery."""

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
        options = f"--monitor {monitor.base} --warn-after 1m --grace 2m"
        line = f"* * * * * {CRONWARD} run sync-orders {options} -- {php} /run/out/sync.php\n"
        cron.set_crontab(line)
        cron.run(CRONWARD, "register", check=True)
        [check] = monitor.checks()
        assert check["schedule"] == "* * * * *"

        def pass_minutes(count, pings_each):
            for _ in range(count):
                monitor.age(check, 60)
                total = monitor.check(check)["n_pings"] + pings_each
                cron.advance(minutes=1)
                wait_for(lambda total=total: monitor.check(check)["n_pings"] == total)

        def expect(count, words):
            hook.wait(count)
            assert [words in title for title in hook.titles[count - 1 :]] == [True], hook.titles

        cron.start_daemon()
        pass_minutes(4, pings_each=2)
        assert (monitor.check(check)["status"], monitor.raised(check)) == ("up", [])

        (cron.out / "fail").touch()
        pass_minutes(1, pings_each=2)
        expect(1, "Upstream orders API returned a 500.")
        (cron.out / "fail").unlink()
        pass_minutes(1, pings_each=2)
        expect(2, "sync-orders recovered")

        (cron.out / "hang").touch()
        pass_minutes(4, pings_each=1)  # A start, and the skips behind it.
        expect(3, "sync-orders is overdue")
        (cron.out / "hang").unlink()
        expect(4, "sync-orders recovered")

        cron.set_crontab("")
        pass_minutes(4, pings_each=0)
        expect(5, "sync-orders missed a run")
        cron.set_crontab(line)
        pass_minutes(1, pings_each=2)
        expect(6, "sync-orders recovered")

        cron.kill_daemon()
        pass_minutes(4, pings_each=0)
        expect(7, "sync-orders missed a run")
        cron.start_daemon()
        pass_minutes(1, pings_each=2)
        expect(8, "sync-orders recovered")
        assert len(monitor.raised(check)) == 8
