"""`setup` on a private machine, with the built wheel, several users and the real daemon."""

import json
import os
import pty
import select
import subprocess

import pytest

from tests.support.monitor import Monitor
from tests.support.realcron import SPOOL, RealCron
from tests.support.receivers import Webhook
from tests.support.system import need

pytestmark = pytest.mark.xdist_group("wheel")

CONFIG = "/etc/cronward/config.toml"
OWN_CONFIG = "/home/client1/.config/cronward"
WATCH = "/etc/cron.d/cronward-watch"
FAILS_ON_DEMAND = "#!/bin/sh\nif [ -e /run/out/fail ]; then echo 'The database is gone.' >&2; exit 3; fi\n"


class Server:
    def __init__(self, cron, program):
        self.cron, self.program = cron, program
        cron.shell(f"{need('useradd')} -m client1; {need('useradd')} -m client2")
        for name in ("orders", "feeds", "invoices", "backup"):
            cron.write(f"/var/www/{name}", FAILS_ON_DEMAND, mode=0o755)

    def command(self, *argv, user="root", **options):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return self.cron.run(*become, *argv, **options)

    def __call__(self, *argv, user="root", code=0, **options):
        result = self.command(self.program, *argv, user=user, **options)
        assert (result.returncode, "Traceback" in result.stderr) == (code, False), result.stdout + result.stderr
        return result.stdout + result.stderr

    def watch(self):
        return self("watch", "--all-users", "--unattended")

    def files(self, *folders):
        """With owner, mode and content."""
        listing = f"find {' '.join(folders)} -type f -printf '%p %u:%g %m ' -exec md5sum {{}} ';' | sort"
        return self.cron.shell(listing)

    def crontabs(self):
        return self.files(SPOOL, "/etc/cron.d", "/etc/crontab")

    def readable_with(self, secret, user):
        places = ["/etc/cronward", "/etc/cron.d", "/home", "/var/tmp", "/var/spool"]
        search = f"grep -rlsF {secret} {' '.join(places)} /var/lib/cronward* /var/lib/cronward-shared/$(id -u).toml"
        return self.command("sh", "-c", search, user=user).stdout.split()

    def readme_config(self, text):
        self.cron.write(CONFIG, text, mode=0o640)
        self.cron.shell(f"chgrp www-data {CONFIG}")


@pytest.fixture
def server(tmp_path, installed_wheel):
    with RealCron(tmp_path, start="2027-01-05T02:57Z", fake_job_time=True) as cron:
        yield Server(cron, installed_wheel)


def subjects(webhook):
    return sorted(" ".join(title.partition(" on ")[0].split()) for title in webhook.titles)


def without_watch(listing):
    return "".join(line for line in listing.splitlines(keepends=True) if WATCH not in line)


def test_the_quick_start_alerts_once_for_each_users_failure_and_for_a_deleted_line(server, webhook):
    cron = server.cron
    for user, job in (("www-data", "orders"), ("client1", "feeds"), ("client2", "invoices")):
        cron.set_crontab(f"# Of {user}.\n58,59 2 * * * /var/www/{job}\n", user=user)
    cron.set_crontab("58,59 2 * * * /var/www/invoices\n0 3 * * * /var/www/backup\n", user="client2")
    before = server.crontabs()
    assert "Nothing was changed" in server("setup", "--alert", webhook.url)
    assert (server.crontabs(), webhook.alerts) == (before, [])

    report = server("setup", "--alert", webhook.url, "--write")
    assert "4 jobs, of client1 (1), client2 (2), www-data (1)" in report
    assert webhook.secret not in report
    everything = server.files(SPOOL, "/etc/cron.d", "/etc/cronward", "/var/lib/cronward/crontab-backups")
    assert "nothing to change" in server("setup", "--alert", webhook.url, "--write")
    assert server.files(SPOOL, "/etc/cron.d", "/etc/cronward", "/var/lib/cronward/crontab-backups") == everything
    assert subjects(webhook) == ["cronward sent a test alert"]
    webhook.requests.clear()

    cron.shell(f"sed -i /backup/d {SPOOL}/client2; touch /run/out/fail")  # Before it has ever run.
    cron.start_daemon()
    cron.run_through("2027-01-05T03:00Z")
    cron.kill_daemon()
    cron.run_through("2027-01-05T03:05Z")  # The passes until the grace is over would only cost time.
    cron.start_daemon()
    cron.advance(2)
    assert subjects(webhook) == ["backup missed a run", "feeds failed", "invoices failed", "orders failed"]
    assert all("The database is gone." in title for title in webhook.titles if " failed" in title)
    assert sum("client1" in alert["message"] for alert in webhook.alerts) == 1
    for user in ("www-data", "client1"):
        assert server.readable_with(webhook.secret, user) == []
    assert CONFIG in server.readable_with(webhook.secret, "root")


def test_a_user_added_later_is_routed_by_tags_and_told_the_truth(server, webhook):
    with Webhook() as acme:
        server("setup", "--alert", webhook.url, "--write")
        server.cron.shell(f"{need('useradd')} -m client3")
        tables = f'[channels.acme]\nurl = "{acme.url}"\ntags = ["acme"]\n'
        tables += '[maintenance.always]\nschedule = "* * * * *"\nduration = "1h"\ntags = ["quiet"]\n'
        server.cron.run("tee", "-a", CONFIG, input=tables)
        webhook.requests.clear()
        webhook.mode = "down"

        server("run", "shop", "--tag", "acme", "--", "false", user="client3", code=1)
        assert "Root's watch sends" in server("status", user="client3", code=1)
        assert "Sending for client3" in server.watch()
        assert (subjects(acme), subjects(webhook)) == (["shop failed"], [])
        [job] = json.loads(server("status", "--json", user="client3", code=1))
        assert (job["undelivered_alerts"], "could not reach" in job["delivery_error"]) == (1, True)
        assert "FAILED" in server("test-alert", user="client3", code=1)

        webhook.mode = "up"
        server("run", "patched", "--tag", "quiet", "--", "false", user="client3", code=1)
        assert "not sent yet" in server("test-alert", user="client1")
        server.watch()
        assert subjects(webhook) == ["cronward sent a test alert", "shop failed", "shop sent a test alert"]

        server.cron.step_clock(3600)
        assert "last ran" in server("test-alert", user="client1", code=1)


def test_root_sends_only_to_its_own_channels_and_under_the_users_real_name(server, webhook):
    server("setup", "--alert", webhook.url, "--write")
    webhook.requests.clear()
    server("run", "shop", "--", "false", user="client1", code=1)
    edit = """
import json, sqlite3
db = sqlite3.connect('/home/client1/.local/state/cronward/history.db')
alert = json.loads(db.execute('SELECT alert FROM outbox').fetchone()[0]) | {'user': 'client2', 'duration': 'long'}
db.execute('UPDATE outbox SET alert = ?', (json.dumps(alert),))
db.execute("INSERT INTO outbox (alert_id, job, channel, alert) VALUES ('x', '', 'command:id -un > /run/out/who', '')")
db.commit()
"""
    server.command("/usr/bin/python3", "-c", edit, user="client1", check=True)
    server.command("sh", "-c", "mkdir -p /home/client2/.local/state/cronward/history.db", user="client2", check=True)
    server.command(server.program, "watch", "--all-users")
    [alert] = (alert for alert in webhook.alerts if "shop" in alert["title"])
    assert ("client1" in alert["message"], "client2" in alert["message"]) == (True, False)
    assert server.cron.shell("cat /run/out/who 2>/dev/null || true") != "root\n"


def test_a_machine_whose_config_is_closed_to_a_user_is_reported_and_mended(server, webhook):
    server.readme_config(f'# Ours.\n[defaults]\nalert = ["{webhook.url}"]\n')
    server.cron.set_crontab(f"0 1 * * * {server.program} run feeds -- /var/www/feeds\n", user="client1")
    server.cron.set_crontab("0 1 * * * /var/www/invoices\n", user="client2")
    before, config = server.crontabs(), server.files("/etc/cronward")
    assert "client1 cannot read" in server("check", code=1)
    assert "client2 cannot read" in server("adopt", "--user", "client2", "--write", code=2)
    assert "client2 cannot read" in server("adopt", "--all-users", "--write", code=2)
    assert server.crontabs() == before
    server("run", "feeds", "--", "true", user="client1", code=125)
    server.watch()
    server.watch()
    [title] = webhook.titles
    assert f"client1 cannot read {CONFIG}" in title

    server.cron.set_crontab(f"0 1 * * * {server.program} run orders -- true\n", user="www-data")
    server("run", "orders", "--", "true", user="www-data")
    assert len(server.readable_with(webhook.secret, "www-data")) > 1
    assert "www-data could read them until now" in server("setup", "--write")
    assert server.readable_with(webhook.secret, "www-data") == []
    server.cron.remove_crontab("www-data")
    assert server.cron.path(CONFIG).read_text() == f'# Ours.\n[defaults]\nalert = ["{webhook.url}"]\n'
    server("run", "feeds", "--", "true", user="client1")
    server.watch()
    assert "_jobs-of-client1 recovered" in subjects(webhook)
    server("check")

    server.cron.shell(f"cp -p {CONFIG} /run/good; echo '[defaults' > {CONFIG}")
    webhook.requests.clear()
    server("run", "feeds", "--", "false", user="client1", code=1)
    server.watch()
    assert subjects(webhook) == ["_config failed", "feeds failed"]
    server.cron.shell(f"cp -p /run/good {CONFIG}")

    assert "it sends the alerts of client1" in server("setup", "--undo", "--write")
    assert (without_watch(server.crontabs()), server.files("/etc/cronward")) == (before, config)
    assert server.cron.path(WATCH).exists()


def test_a_locks_url_reaches_only_its_jobs_user(server, webhook):
    lock = 'lock = "redis://:l0ckPassw0rd@127.0.0.1:1/0"\nlock-key = "shop/{job}"\n'
    server.readme_config(f'[defaults]\nalert = ["{webhook.url}"]\n[jobs.feeds]\n{lock}')
    server.cron.set_crontab("0 1 * * * /var/www/feeds\n", user="client1")
    assert "The lock in [jobs.feeds]: root, client1." in server("setup", "--write")
    server.cron.set_crontab(f"0 1 * * * {server.program} run feeds -- /var/www/feeds\n", user="client2")
    server.watch()
    assert server.readable_with("l0ckPassw0rd", "client1") != []
    assert server.readable_with("l0ckPassw0rd", "client2") == server.readable_with("l0ckPassw0rd", "www-data") == []
    assert "has not shared" in server("run", "feeds", "--", "true", user="client2", code=125)
    assert "has not shared" in server("check", "--user", "client2", code=1)
    assert "--share client2/feeds" in server("setup", "--write")
    assert server.readable_with("l0ckPassw0rd", "client2") == []
    assert "root, client1, client2." in server("setup", "--share", "client2/feeds", "--write")
    assert server.readable_with("l0ckPassw0rd", "client2") != []


def test_a_new_users_first_line_waits_for_the_secrets_of_the_defaults(server, webhook):
    server.readme_config(f'[defaults]\nalert = ["{webhook.url}"]\nenv = ["DB_PASSWORD=hunter2hunter2"]\n')
    server("setup", "--write")
    server.cron.set_crontab(f"* * * * * {server.program} run feeds -- /var/www/feeds\n", user="client1")
    become = ["setpriv", "--reuid=client1", "--regid=client1", "--init-groups"]
    run = server.cron.spawn(*become, server.program, "run", "feeds", "--", "printenv", "DB_PASSWORD")
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(2)
    server.watch()
    assert run.wait(60) == 0
    assert server.readable_with("hunter2hunter2", "client2") == []


def test_root_reads_a_users_own_config_with_that_users_rights(server, webhook):
    server.cron.write("/root/private.toml", "Open5esame = 1\n", mode=0o600)
    for user, make in (("client1", "mkfifo"), ("client2", "ln -s /root/private.toml")):
        folder = f"/home/{user}/.config/cronward"
        server.command("sh", "-c", f"mkdir -p {folder}; {make} {folder}/config.toml", user=user, check=True)
        server.cron.set_crontab(f"0 1 * * * /var/www/feeds\n0 2 * * * {server.program} run j -- true\n", user=user)
    for report in (server("setup", "--alert", webhook.url), server("check", code=1)):
        assert ("not a regular file" in report, "client2 may not read it" in report) == (True, True)
        assert "Open5esame" not in report


def test_a_channel_that_the_monitor_has_too_hears_once_and_undo_pauses_the_checks(server, webhook, tmp_path):
    server.cron.set_crontab("0 1 * * * /var/www/feeds\n", user="client1")
    # The same address as one number: a URL that is known for loopback counts as another channel on each machine.
    url = webhook.url.replace("127.0.0.1", "2130706433")
    with Monitor(tmp_path, alerts=[url]) as monitor:
        server("setup", "--alert", url, "--monitor", monitor.base, "--write")
        server("setup", "--undo", "--write")
        assert [check["status"] for check in monitor.checks()] == ["paused"]
        server("setup", "--write")
        assert [check["status"] for check in monitor.checks()] == ["new"]
        webhook.requests.clear()
        for command, code, told in (("false", 1, 1), ("true", 0, 2)):
            server("run", "feeds", "--", command, user="client1", code=code)
            webhook.wait(told)
            server.cron.step_clock(30)
            server.watch()
            assert len(webhook.alerts) == told, webhook.titles
            server.cron.step_clock(300)
        assert json.loads(server("status", "--json", user="client1"))[0]["undelivered_alerts"] == 0


def test_a_failed_test_changes_nothing_and_undo_keeps_later_edits(server, webhook):
    cron = server.cron
    cron.set_crontab("0 1 * * * /var/www/feeds\n#Ansible: orders\n0 2 * * * /var/www/orders\n", user="client1")
    cron.set_crontab("0 4 * * * /var/www/invoices\n", user="client2")
    cron.set_cron_d("shop", "0 1 * * * www-data /var/www/backup\n")
    cron.set_cron_d("shop.disabled-for-now", "0 1 * * * www-data /var/www/backup\n")
    cron.set_cron_d("tool", "0 1 * * * root /var/www/backup\n")
    cron.shell("echo /etc/cron.d/tool >> /var/lib/dpkg/info/cron.list")
    server("adopt", "--user", "client2", "--timeout", "1h", "--write")
    assert "--timeout 1h -- /var/www/invoices" in cron.path(f"{SPOOL}/client2").read_text()
    before = server.crontabs()
    assert "Nobody would be told" in server("setup", "--write", code=2)
    assert "needs root" in server("setup", user="client1", code=2)
    webhook.mode = "down"
    assert "FAILED" in server("setup", "--alert", webhook.url, "--write", code=1)
    assert (server.crontabs(), cron.path(CONFIG).exists()) == (before, False)

    webhook.mode = "up"
    left = server("setup", "--alert", webhook.url, "--write").partition("Not covered:")[2]
    assert all(words in left for words in ("Ansible manages it", "the package cron", "ignores a file named"))
    cron.shell(f"sed -i 's/^0 1 /5 1 /; $a 1 1 * * * /bin/true' {SPOOL}/client1")
    server("setup", "--undo", "--write")
    edited = "5 1 * * * /var/www/feeds\n#Ansible: orders\n0 2 * * * /var/www/orders\n1 1 * * * /bin/true\n"
    assert cron.path(f"{SPOOL}/client1").read_text() == edited
    others = [[line for line in each.splitlines() if "client1" not in line] for each in (before, server.crontabs())]
    others[1].remove(next(line for line in others[1] if WATCH in line))  # It sends for the line of client2.
    assert others[0] == others[1]
    assert [job["job"] for job in json.loads(server("status", "--all-users", "--json"))] == ["invoices"]
    server("adopt", "--all-users", "--undo", "--write")
    assert cron.path(f"{SPOOL}/client2").read_text().endswith("0 4 * * * /var/www/invoices\n")
    server("setup", "--undo", "--write")
    assert not cron.path(WATCH).exists()
    assert "Nobody would hear" in server("adopt", "--user", "client1", "--write", code=2)
    server("setup", "--write")
    expected_again = sorted(job["job"] for job in json.loads(server("status", "--all-users", "--json")))
    assert expected_again == ["backup", "feeds", "invoices", "true"]


def test_at_a_terminal_it_asks_for_the_channel_and_with_systemd_it_installs_the_timer(server, webhook, tmp_path):
    cron = server.cron
    cron.shell("mkdir -p /run/systemd/system")
    cron.write("/run/bin/systemctl", '#!/bin/sh\necho "$@" >> /run/out/systemctl\n', mode=0o755)
    path = {"PATH": "/run/bin:/usr/sbin:/usr/bin:/bin"}
    cron.set_crontab("0 1 * * * /var/www/feeds\n", user="client1")
    ours, theirs = pty.openpty()
    with Monitor(tmp_path) as monitor:
        argv = ["setsid", "-cw", server.program, "setup", "--monitor", f"{monitor.url}/ping/{monitor.ping_key}/"]
        process = cron.spawn(*argv, "--write", env=path, stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT)
        os.close(theirs)
        screen = read_until(ours, "(not shown): ")
        os.write(ours, f"{webhook.url}\n".encode())
        screen += read_until(ours, "until you run this again")
        assert (process.wait(60), webhook.secret in screen, monitor.ping_key in screen) == (0, False, False), screen
        os.close(ours)
        assert "The ping key: every user" in screen
        assert [check["slug"].partition("--")[2] for check in monitor.checks()] == ["client1--feeds"]
    unit = cron.path("/etc/systemd/system/cronward-watch.service").read_text()
    assert f"ExecStart={server.program} watch --all-users --unattended\n" in unit
    assert unit.endswith(server("setup", "--show-unit", "cronward-watch.service", user="client1"))
    assert "enable --now cronward-watch.timer" in (cron.out / "systemctl").read_text()
    server("setup", "--undo", "--write", env=path)
    assert "disable --now cronward-watch.timer" in (cron.out / "systemctl").read_text()
    assert server.files("/etc/systemd/system", "/etc/cron.d").count("cronward") == 0


def test_with_busybox_watch_is_a_line_in_roots_crontab(server, webhook):
    server.cron.shell(f"cp {need('busybox')} /run; mount -t tmpfs none /usr/sbin; ln -s /run/busybox /usr/sbin/crond")
    server.cron.set_crontab("SHELL=/bin/sh\n0 1 * * * /var/www/feeds")
    before = server.crontabs()
    server("setup", "--alert", webhook.url, "--write")
    crontab = server.cron.path(f"{SPOOL}/root").read_text()
    assert (crontab.count(" watch --all-users"), crontab.count(" run feeds ")) == (1, 1)
    assert "nothing to change" in server("setup", "--write")
    server("setup", "--undo", "--write")
    assert server.crontabs() == before


def read_until(terminal, words):
    screen = ""
    while words not in screen:
        assert select.select([terminal], [], [], 60)[0], screen
        try:
            screen += os.read(terminal, 4096).decode()
        except OSError:
            pytest.fail(screen)
    return screen


def test_other_users_learn_the_zone_that_only_root_can_see(server, webhook):
    server.cron.start_daemon(env={"TZ": "Asia/Tokyo"})
    server("setup", "--alert", webhook.url, "--write")
    assert "Read in Asia/Tokyo" in server("when", "0 9 * * *", user="client1")
    server.cron.kill_daemon()
    server.cron.start_daemon()
    server.watch()
    assert "Read in UTC" in server("when", "0 9 * * *", user="client1")


def test_without_setup_an_unwrapped_job_is_no_longer_expected(server):
    server.cron.set_crontab("0 1 * * * /var/www/feeds\n")
    server("adopt", "--write")
    server("run", "feeds", "--schedule", "0 1 * * *", "--", "true")
    server("adopt", "--undo", "--write")
    server.cron.step_clock(2 * 86400)
    assert "feeds" not in server("watch")


def test_a_line_with_its_own_state_directory_is_watched_and_its_alerts_are_sent(server, webhook):
    line = f"0 1 * * * {server.program} run {{}} --schedule '0 1 * * *' --state-dir {{}} -- true\n"
    server.cron.set_crontab(line.format("feeds", "records"), user="client1")
    server.cron.set_crontab(line.format("backup", "/var/tmp/records"))
    assert "Watch does not see" not in server("setup", "--alert", webhook.url, "--write")
    webhook.requests.clear()
    server("run", "feeds", "--state-dir", "/home/client1/records", "--", "false", user="client1", code=1)
    server.watch()
    assert subjects(webhook) == ["feeds failed"]
    server.cron.step_clock(86400)
    server("watch", "--all-users", code=1)
    assert "backup missed a run" in subjects(webhook)


def test_no_job_is_expected_where_its_line_does_not_keep_its_records(server, webhook):
    run = f"{server.program} run {{}} --schedule '0 1 * * *'"
    server.cron.shell("mkdir /var/tmp/shop")
    server.cron.set_crontab(
        f"0 1 * * * cd /var/tmp/shop && {run.format('backup')} --state-dir records -- true\n"
        f"0 1 * * * sudo -u client2 {run.format('invoices')} -- true\n"
    )
    server.cron.set_crontab(f"0 1 * * * {server.program} run feeds --state-dir records\n", user="client1")
    table = '[jobs.feeds]\nschedule = "0 1 * * *"\ncommand = ["true"]\n'
    server.command("sh", "-c", f"mkdir -p {OWN_CONFIG}; echo '{table}' > {OWN_CONFIG}/config.toml", user="client1")
    server("setup", "--alert", webhook.url, "--write")
    server.watch()
    assert "backup" in server("status", "--state-dir", "/var/tmp/shop/records")
    assert "invoices" not in server("status")
    assert server.cron.shell("find /home/client1 -name history.db").split() == ["/home/client1/records/history.db"]
