"""Tags, maintenance windows and shared channels, with real hosts and a real monitor."""

import time
from datetime import UTC, datetime

import pytest
from sqlalchemy import select, update

from cronward.core.times import DAY
from cronward.monitor.storage import schema
from tests.support.clock import set_to
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor
from tests.support.receivers import Webhook
from tests.support.system import wait_for


def configured(folder, text, database=None):
    (folder / "monitor.toml").write_text(text)
    return Monitor(folder, database, args=["--config", str(folder / "monitor.toml")])


def channel(name, receiver, tags=None):
    return f'[channels.{name}]\nurl = "{receiver.url}"\n{f"tags = {tags}" if tags else ""}\n'


def heard(monitor, receiver):
    monitor.wait_until_delivered()
    return [" ".join(title.split()[:2]).rstrip(":") for title in receiver.titles]


@pytest.fixture
def acme():
    with Webhook() as receiver:
        yield receiver


def test_a_jobs_tags_reach_its_check_and_an_operators_stay(monitor, cronward):
    check = monitor.create(tags="mine both")

    def tags_after(*tags):
        cronward("run", "j", "--monitor", check["ping_url"], *(f"--tag={tag}" for tag in tags), "--", "true")
        return monitor.check(check)["tags"]

    assert tags_after("both", "job") == "mine both job"
    monitor.api("POST", f"checks/{check['uuid']}", {"tags": "mine both job more"})
    monitor.ping(check, host="released")
    assert monitor.check(check)["tags"] == "mine both job more"
    assert tags_after() == "mine both more"


def test_a_tagged_channel_hears_of_no_other_check(tmp_path, database, webhook, acme):
    with configured(tmp_path, channel("ops", webhook) + channel("acme", acme), database) as monitor:
        acme.mode = "down"
        for name, tags in (("shop", "acme"), ("gone", "acme"), ("secret", "beta"), ("deleted", "")):
            monitor.ping(check := monitor.create(name=name, tags=tags), "/fail")
            if name in ("gone", "deleted"):
                monitor.api("DELETE", f"checks/{check['uuid']}")
        assert [each["name"] for each in monitor.api("GET", "channels/").json()["channels"]] == ["ops", "acme"]
        wait_for(lambda: all(name in str(webhook.alerts) for name in ("shop", "gone", "secret", "deleted")))
        monitor.stop()

        # The channel gets tags while alerts wait for it, and the monitor has its own downtime to report.
        (tmp_path / "monitor.toml").write_text(channel("ops", webhook) + channel("acme", acme, '["acme"]'))
        monitor.sql(update(schema.server).values(alive_at=time.time() - 600))
        acme.mode = "up"
        monitor.start()
        names_acme = monitor.create(name="private", channels="acme")
        monitor.ping(names_acme, "/fail")
        monitor.api("POST", f"checks/{names_acme['uuid']}", {"tags": "other"})
        assert sorted(heard(monitor, acme)) == ["gone failed", "shop failed"]
        assert "was down" in str(webhook.alerts)
        assert "private" in str(webhook.alerts)


def test_the_monitor_refuses_a_table_with_a_mistake(cronward):
    cronward.config.write_text('[channels.acme]\nurl = "json://127.0.0.1:9/"\ntgas = ["acme"]')
    result = cronward("serve", "--listen", "127.0.0.1:0")
    assert (result.returncode, "[channels.acme]" in result.stderr) == (2, True)


def test_a_shared_channel_hears_once_from_whichever_can_send(tmp_path, cronward, webhook, acme):
    with configured(tmp_path, channel("ops", webhook) + channel("other", acme)) as monitor:
        cronward.config.write_text(f'[defaults]\nmonitor = "{monitor.base}"\n{channel("ops", webhook)}')

        def run(command, **env):
            cronward("run", "j", "--", command, env=env)
            return heard(monitor, webhook)

        run("false")
        assert run("true") == heard(monitor, acme) == ["j failed", "j recovered"]
        assert all("More: cronward" in alert["message"] for alert in webhook.alerts)

        # The host's own try is refused. The monitor sends, and the host then drops what it had kept to retry.
        webhook.replies.append((503, "Busy"))
        assert run("false")[2:] == ["j failed"]
        assert monitor.url in webhook.alerts[-1]["message"]
        assert cronward.status("j")["undelivered_alerts"] == 1
        assert run("true")[2:] == ["j failed", "j recovered"]
        assert cronward.status("j")["undelivered_alerts"] == 0

        monitor.stop()
        assert run("false")[4:] == ["j failed"]
        monitor.start()
        assert [title for title in run("false")[4:] if title.startswith("j ")] == ["j failed"]
        assert heard(monitor, acme)[-1] == "j failed"


def test_a_shared_channel_hears_once_of_what_a_window_held_back(tmp_path, cronward, webhook):
    with configured(tmp_path, channel("ops", webhook)) as monitor:
        plain = f'[defaults]\nmonitor = "{monitor.base}"\n{channel("ops", webhook)}'
        cronward.config.write_text(plain)
        cronward("run", "mended", "--", "false")
        cronward.config.write_text(f'{plain}[maintenance.w]\nschedule = "* * * * *"\nduration = "1h"')
        cronward("run", "mended", "--", "true")
        cronward("run", "broken", "--", "false")
        assert heard(monitor, webhook) == ["mended failed"]

        cronward.config.write_text(plain)
        for check in monitor.checks():  # The window ends, and the monitor is the first to notice.
            monitor.ping(check, "/log", host="web1")
            monitor.wait_for_alerts(check, 2 if check["name"] == "mended" else 1)
        monitor.wait_until_delivered()
        cronward("watch")
        assert sorted(heard(monitor, webhook)) == ["broken failed", "mended failed", "mended recovered"]


def test_a_hang_that_the_host_has_reported_is_not_repeated(tmp_path, cronward, webhook):
    with configured(tmp_path, channel("ops", webhook)) as monitor:
        cronward.config.write_text(channel("ops", webhook))
        cronward.hold("j", "--monitor", monitor.base, "--warn-after", "1s")
        wait_for(lambda: monitor.sql(select(schema.checks.c.id).where(schema.checks.c.host_told != "")))
        (check,) = monitor.checks()
        monitor.age(check, 400)
        assert [alert.kind for alert in monitor.wait_for_alerts(check, 1)] == ["hang"]
        assert len(heard(monitor, webhook)) == 1


def test_a_window_holds_back_alerts_until_it_ends_or_is_removed(tmp_path, webhook):
    began = datetime.fromtimestamp(time.time() - 120, UTC)
    window = (
        f'[maintenance.patching]\nschedule = "{began:%M %H} * * *"\ncron-tz = "UTC"\nduration = "1h"\nhosts = "db1"\n'
    )
    with configured(tmp_path, channel("ops", webhook) + window) as monitor:
        checks = {name: monitor.create(name=name) for name in ("broken", "mended", "elsewhere", "announced")}
        for name, host in (("broken", "db1"), ("mended", "db1"), ("elsewhere", "db10")):
            monitor.ping(checks[name], "/fail", host=host)
        monitor.ping(checks["mended"], host="db1")
        assert monitor.check(checks["broken"])["status"] == "down"
        assert heard(monitor, webhook) == ["elsewhere failed"]
        with Reader(monitor) as reader:
            reader.log_in()
            assert "nobody is alerted about checks on db1." in reader.read("/")
            assert "The maintenance window patching is open until" in reader.read(reader.page_of("broken"))
            assert "maintenance" not in reader.read(reader.page_of("elsewhere"))

        sent_at = time.time()
        monitor.ping(checks["announced"], "/fail", host="web1", maintenance=1.5)
        (alert,) = monitor.wait_for_alerts(checks["announced"], 1)
        assert alert.raised_at >= sent_at + 1.5

        monitor.stop()
        (tmp_path / "monitor.toml").write_text(channel("ops", webhook))
        monitor.start()
        assert [alert.kind for alert in monitor.wait_for_alerts(checks["broken"], 1)] == ["failed"]
        assert monitor.raised(checks["mended"]) == []


def test_watch_leaves_a_silence_to_the_monitor_on_the_channels_that_have_it(tmp_path, cronward, webhook, acme):
    with configured(tmp_path, channel("ops", webhook)) as monitor:
        cronward.config.write_text(
            f'[defaults]\nmonitor = "{monitor.base}"\n{channel("ops", webhook)}{channel("own", acme)}'
        )
        for job in "ab":
            cronward("run", job, "--schedule", "0 0 1 1 *", "--grace", "1m", "--", "true")
        year_ago = dict.fromkeys(("counted_from", "heard_at"), time.time() - 367 * DAY)
        monitor.sql(update(schema.checks).values(**year_ago, due_at=time.time() - DAY, wake_at=0))
        assert "is silent: 2 jobs" in webhook.wait()[0]["title"]
        monitor.wait_until_delivered()
        next_year = datetime.now(UTC).year + 1
        cronward("watch", env=set_to(f"{next_year}-01-03T00:00:00Z"))
        assert ["is silent: 2 jobs" in title for title in (*webhook.titles, *acme.titles)] == [True, True]


def test_the_wait_for_a_slow_channel_is_no_part_of_a_runs_duration(tmp_path, cronward, webhook):
    webhook.delay = 1
    with Monitor(tmp_path) as monitor:
        cronward("run", "j", "--monitor", monitor.base, "--alert", webhook.url, "--", "false")
        [(duration,)] = monitor.sql(select(schema.checks.c.last_duration))
        assert duration == pytest.approx(cronward.last("j")["duration"], abs=0.01)
