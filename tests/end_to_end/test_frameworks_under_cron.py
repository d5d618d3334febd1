"""Debian's Laravel and WordPress under the real daemon, with their stock crontab lines adopted."""

import json
import re

import pytest

from tests.support.command import CRONWARD
from tests.support.frameworks import Blog, Shop
from tests.support.monitor import Monitor
from tests.support.realcron import RealCron
from tests.support.receivers import PingEndpoint
from tests.support.system import free_port

LARAVEL_LINE = "* * * * * cd /run/out/shop && php artisan schedule:run >> /dev/null 2>&1\n"
WORDPRESS_LINE = "* * * * * cd /run/out/blog && php wp-cron.php > /dev/null 2>&1\n"


class Site:
    """One adopted dispatcher. Its tasks go by their own names, and it by ""."""

    def __init__(self, cron, webhook):
        self.cron, self.webhook, self._heard = cron, webhook, 0

    def adopt(self, line, defaults="", tasks=None):
        self.cron.set_crontab(line)
        self.cron.run(CRONWARD, "adopt", "--write", check=True)
        self.job = re.search(r" run (\S+)", self.cron.shell("crontab -l"))[1]
        tables = "".join(f'[jobs."{self.name(task)}"]\n{keys}\n' for task, keys in (tasks or {}).items())
        self.cron.write(
            "/etc/cronward/config.toml", f'[defaults]\nalert = ["{self.webhook.url}"]\n{defaults}\n{tables}'
        )
        self.cron.start_daemon()

    def name(self, task):
        return f"{self.job}/{task}".rstrip("/")

    def cronward(self, *arguments):
        return self.cron.run(CRONWARD, *arguments).stdout

    def states(self):
        items = json.loads(self.cronward("status", "--json"))
        return {item["job"].partition("/")[2]: item["state"] for item in items}

    def outcomes(self, task):
        return [run["outcome"] for run in json.loads(self.cronward("history", self.name(task), "--json") or "[]")][::-1]

    def has_process(self, word):
        return word in self.cron.run("sh", "-c", "cat /proc/[0-9]*/cmdline").stdout

    def news(self, *patterns):
        """The alerts since the last call. Each pattern matches one's title, and there is no other."""
        self.webhook.wait(self._heard + len(patterns))
        alerts, self._heard = self.webhook.alerts[self._heard :], len(self.webhook.alerts)
        titles = [alert["title"] for alert in alerts]
        found = [[alert for alert in alerts if re.search(f"{self.job}{each}", alert["title"])] for each in patterns]
        assert (len(alerts), [len(each) for each in found]) == (len(patterns), [1] * len(patterns)), titles
        return [each[0]["message"] for each in found]


@pytest.fixture
def site(tmp_path, webhook):
    with RealCron(tmp_path, start="2027-03-01T11:59:30Z", fake_job_time=True) as cron:
        yield Site(cron, webhook)


def test_each_laravel_task_has_its_own_trouble_and_recovery(site):
    shop = Shop(
        site.cron.out / "shop",
        """
        $schedule->command('feed:import')->everyTwoMinutes()->appendOutputTo(storage_path('feed.log'));
        $schedule->call($work('tidy'))->name('tidy');
        $schedule->exec('echo "rsync: connection refused" >&2; test -e mended')->name('mirror');
        $schedule->job(new App\\SendDigest);
        $schedule->command('mail:send')->when(false);
        """,
    )
    shop.switch("feed:import", "fail")
    shop.switch("tidy", "throw")
    site.adopt(LARAVEL_LINE)
    site.cron.advance()
    feed, tidy, _ = site.news("/feed:import .*the supplier refused", "/tidy .*No connection for tidy", "/mirror ")
    assert ("working on feed:import" in feed, "tidy" in feed, "supplier" in tidy) == (True, False, False)
    states = site.states()
    assert [name for name, state in states.items() if state == "failing"] == ["feed:import", "mirror", "tidy"]
    assert (states[""], states["SendDigest"]) == ("ok", "ok")
    assert "working on tidy" in site.cronward("logs", site.name("tidy"))

    shop.switch("feed:import", "")
    shop.switch("tidy", "")
    (shop.folder / "mended").touch()
    site.cron.advance()
    site.news("/tidy recovered", "/mirror recovered")
    site.cron.advance()
    site.news("/feed:import recovered")
    assert site.outcomes("feed:import") == ["failed", "success"]
    assert site.outcomes("") == ["success"] * 3
    assert (shop.folder / "storage/feed.log").read_text().count("working on feed:import") == 2


def test_a_hung_command_alerts_and_is_ended_alone(site):
    shop = Shop(
        site.cron.out / "shop",
        "$schedule->command('feed:import')->withoutOverlapping(); $schedule->call($work('tidy'))->name('tidy');",
    )
    shop.switch("feed:import", "hang")
    site.adopt(LARAVEL_LINE, tasks={"feed:import": 'warn-after = "1s"\ntimeout = "5s"'})
    site.cron.advance()
    site.news("/feed:import is overdue")
    assert (site.outcomes("feed:import"), site.outcomes("tidy"), site.outcomes("")) == (["timeout"], *[["success"]] * 2)
    assert not [*shop.folder.glob("storage/cache/*/*/*")], "Laravel has freed the mutex"


def test_a_hung_closure_ends_the_dispatcher_and_its_stranded_mutex_is_never_green(site):
    shop = Shop(site.cron.out / "shop", "$schedule->call($work('tidy'))->name('tidy')->withoutOverlapping();")
    shop.switch("tidy", "hang")
    site.adopt(LARAVEL_LINE, defaults='timeout = "2s"')
    site.cron.advance()
    site.news("/tidy .*timed out")
    shop.switch("tidy", "")
    site.cron.advance(minutes=2)
    assert shop.worked() == ["tidy"]
    assert site.states()["tidy"] == "missed"
    site.news("/tidy missed.*stale mutex.*schedule:clear-cache")

    shop.artisan("schedule:clear-cache")
    site.cron.advance()
    site.news("/tidy recovered")
    assert site.states() == {"": "ok", "tidy": "ok"}


def test_background_tasks_end_after_their_dispatcher(site):
    shop = Shop(
        site.cron.out / "shop",
        """
        $schedule->command('feed:import')->dailyAt('12:00')->runInBackground();
        $schedule->command('mail:send')->dailyAt('12:00')->runInBackground()->withoutOverlapping()
            ->onFailure(fn () => touch(base_path('hook-ran')));
        """,
    )
    shop.switch("feed:import", "hang")
    shop.switch("mail:send", "hang")
    site.adopt(LARAVEL_LINE, tasks={"mail:send": 'timeout = "8s"'})
    site.cron.advance()
    site.cron.wait_for(lambda: len(shop.worked()) == 2)
    assert [site.states()[name] for name in ("", "feed:import")] == ["ok", "running"]

    shop.switch("feed:import", "fail")
    site.news("/feed:import .*the supplier refused", "/mail:send .*timed out")
    site.cron.wait_for(lambda: not site.has_process("mail:send"))
    assert (shop.folder / "hook-ran").exists()
    assert not [*shop.folder.glob("storage/cache/*/*/*")], "Laravel has freed the mutex"


def test_a_lost_minute_is_missed_but_a_task_that_is_held_back_or_removed_is_not(site):
    kept = """
        $schedule->exec('true')->name('invoices')->cron('1 12 * * 1#1');
        $schedule->exec('true')->name('unwanted')->skip(true);
        $schedule->serverShouldRun($schedule->exec('true elsewhere')->name('elsewhere')->onOneServer(), now());
    """
    shop = Shop(site.cron.out / "shop", kept + "$schedule->exec('true')->name('removed')->dailyAt('12:03');")
    site.adopt(LARAVEL_LINE, defaults='grace = "2m"')
    site.cron.advance()
    site.cron.kill_daemon()
    site.cron.advance()
    shop.set_schedule(kept)
    site.cron.start_daemon()
    site.cron.advance(minutes=5)
    site.news("/invoices missed")
    states = site.states()
    assert (states.pop("invoices"), list(states)) == ("missed", ["", "elsewhere", "unwanted"])
    assert set(states.values()) <= {"ok", "new"}


@pytest.mark.parametrize(("hold", "remedy"), [("mutex", "schedule:clear-cache"), ("maintenance", "artisan up")])
def test_a_task_that_is_held_back_for_long_alerts(site, hold, remedy):
    schedule = "$event = $schedule->exec('true')->name('sync')->hourly()->withoutOverlapping();"
    shop = Shop(site.cron.out / "shop", schedule)
    site.adopt(LARAVEL_LINE.replace("* *", "0 *", 1))
    site.cron.advance()
    if hold == "mutex":
        shop.set_schedule(schedule + "$event->mutex->create($event);")
    else:
        shop.artisan("down")
    site.cron.advance(minutes=180)
    site.news(f"/sync missed.*{remedy}")
    assert site.states() == {"": "ok", "sync": "missed"}


def test_an_application_that_does_not_boot_and_a_cron_that_stops_are_one_alert_each(site):
    schedule = 'foreach (range(1, 5) as $n) $schedule->call(fn () => true)->name("task-$n");'
    shop = Shop(site.cron.out / "shop", schedule)
    site.adopt(LARAVEL_LINE, defaults='grace = "1m"')
    site.cron.advance()
    shop.set_schedule("throw new RuntimeException('The licence server is down');")
    site.cron.advance(minutes=4)
    site.cronward("watch")
    site.news(" failed.*The licence server is down")
    shop.set_schedule(schedule)
    site.cron.advance(minutes=2)
    site.news(" recovered")

    site.cron.kill_daemon()
    site.cron.advance(minutes=10)
    site.cronward("watch")
    site.news(" missed")
    site.cron.start_daemon()
    site.cron.advance(minutes=2)
    site.news(" recovered")


def test_each_of_200_tasks_has_a_check_at_the_monitor_until_it_leaves_the_code(site, tmp_path):
    kept = "$schedule->exec('false')->name('fails'); $schedule->exec('true')->name('shared')->onOneServer();"
    yearly = "foreach (range(1, 198) as $n) $schedule->exec('true')->name(\"yearly-$n\")->yearly();"
    shop = Shop(site.cron.out / "shop", kept + yearly)
    with Monitor(tmp_path) as monitor:

        def checks():
            return {check["name"].partition("/")[2]: check["status"] for check in monitor.checks()}

        site.adopt(LARAVEL_LINE, defaults=f'monitor = "{monitor.base}"')
        site.cron.advance()
        ran = {"": "up", "fails": "down", "shared": "up"}
        assert checks() == ran | {f"yearly-{number}": "new" for number in range(1, 199)}
        shop.set_schedule(kept)
        site.cron.advance()
        assert checks() == ran


def test_a_failing_task_holds_back_the_dispatchers_heartbeat_until_it_succeeds(site):
    shop = Shop(site.cron.out / "shop", "$schedule->call($work('tidy'))->name('tidy')->everyTwoMinutes();")
    shop.switch("tidy", "die")
    with PingEndpoint() as heartbeat:
        site.adopt(LARAVEL_LINE, tasks={"": f'heartbeat = ["{heartbeat.url}"]'})
        site.cron.advance()
        shop.switch("tidy", "")
        site.cron.advance()
        site.news("/tidy .*Gave up on tidy")
        assert (site.states()[""], heartbeat.suffixes.count("")) == ("ok", 0)
        site.cron.advance()
        assert heartbeat.suffixes.count("") == 1


@pytest.mark.parametrize("obstacle", ["version", "open_basedir"])
def test_a_dispatcher_that_cannot_be_seen_into_runs_as_before(site, obstacle):
    shop = Shop(site.cron.out / "shop", "$schedule->call($work('tidy'))->name('tidy');")
    line = LARAVEL_LINE
    if obstacle == "version":
        shop.pretend_version("99.0.0")
    else:
        line = line.replace("php ", "php -d open_basedir=/run/out:/usr:/tmp:/dev ")
    site.adopt(line)
    site.cron.advance()
    assert (shop.worked(), site.states()) == (["tidy"], {"": "ok"})
    assert "not seen" in site.cronward("status")


def test_a_wordpress_hook_keeps_its_failure_until_it_next_succeeds(site, mariadb):
    blog, now = Blog(site.cron.out / "blog", mariadb), site.cron.now()
    singles = [("blog_notify", now + offset, None) for offset in (1, 2, 3)]
    blog.set_events(
        ("blog_backup", now, "hourly"), ("blog_sync", now + 4, "hourly"), ("blog_digest", now + 200, "hourly"), *singles
    )
    blog.switch("blog_backup", "throw")
    blog.switch("blog_sync", "die")
    blog.switch("blog_digest", "hang")
    site.adopt(WORDPRESS_LINE.replace("* *", "*/10 *", 1), tasks={"blog_digest": 'timeout = "2s"'})
    site.cron.advance(minutes=40)
    site.news("/blog_backup .*No connection", "/blog_sync .*Gave up on blog_sync", "/blog_digest .*timed out")
    assert site.outcomes("blog_notify") == ["success"] * 3
    assert [site.states()[name] for name in ("", "blog_backup", "blog_sync")] == ["ok", "failing", "failing"]

    for hook, mode in (("blog_backup", ""), ("blog_sync", ""), ("blog_digest", "removed")):
        blog.switch(hook, mode)
    site.cron.advance(minutes=30)
    site.news("/blog_backup recovered", "/blog_sync recovered")
    assert "blog_digest" not in site.states()

    blog.connect(f"127.0.0.1:{free_port()}")
    site.cron.advance(minutes=10)
    site.news(" failed.*database connection")
