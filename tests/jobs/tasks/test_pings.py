"""Tasks at a cronward monitor, at any other, and with a heartbeat."""

import pytest

from tests.support.command import Cronward
from tests.support.monitor import Monitor
from tests.support.schedulers import NOON, Shop, declare, line
from tests.support.system import wait_for

BOTH = declare("feed:import", "prune")
FAILS = "task feed:import 'echo Error: the feed is empty; exit 3'"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Monitor(tmp_path_factory.mktemp("monitor")) as running:
        yield running


@pytest.fixture
def monitor(server):
    yield server
    for check in server.checks():
        server.api("DELETE", f"checks/{check['uuid']}")


def by_name(monitor):
    return {check["name"]: check for check in monitor.checks()}


def statuses(monitor):
    return {name: check["status"] for name, check in by_name(monitor).items()}


def test_each_task_has_a_check_from_before_its_first_run_until_it_is_retired(shop, monitor):
    shop.configure(f'monitor = "{monitor.base}"')
    shop(BOTH)
    assert statuses(monitor) == {"shop": "up", "shop/feed:import": "new", "shop/prune": "new"}
    shop(f"{BOTH}{FAILS}; task prune true")
    assert statuses(monitor) == {"shop": "up", "shop/feed:import": "down", "shop/prune": "up"}
    [alert] = monitor.raised(by_name(monitor)["shop/feed:import"])
    assert (alert.kind, alert.reason, alert.exit_code) == ("failed", "Error: the feed is empty", 3)

    monitor.age(by_name(monitor)["shop/prune"], 3 * 86400)  # A silent host is the dispatcher's alert alone.
    shop(declare("prune"))
    assert statuses(monitor) == {"shop": "up", "shop/prune": "up"}


def test_forgetting_a_dispatcher_deletes_the_checks_of_its_own_tasks(shop, monitor, cronward):
    shop.configure(f'monitor = "{monitor.base}"')
    shop(declare("prune", {"name": "report", "one_server": True}))
    assert cronward("forget", "shop").returncode == 0
    assert sorted(statuses(monitor)) == ["shop", "shop/report"]


def test_tasks_that_stay_out_of_sight_do_not_stay_green(shop, monitor):
    shop.configure(f'monitor = "{monitor.base}"')
    shop(f"{BOTH}task prune true", at=NOON)
    for later, alerts in ((60, []), (3700, ["shop needs attention"]), (7400, ["shop needs attention"])):
        shop(line("unseen", reason="Laravel 14 is too new"), at=NOON + later)
        assert shop.subjects() == alerts
    assert statuses(monitor) == {"shop": "up", "shop/feed:import": "paused", "shop/prune": "paused"}
    assert list(shop.states(NOON + 7400)) == ["shop"]
    shop(BOTH + FAILS, at=NOON + 7460)
    assert statuses(monitor)["shop/feed:import"] == "down"


def test_without_channels_the_monitor_tells_once_of_tasks_out_of_sight(shop, monitor, cronward):
    cronward.config.write_text(f'[defaults]\nmonitor = "{monitor.base}"\n')
    for script, later in ((BOTH, 0), ("", 60), ("", 3700)):
        shop(script, at=NOON + later)
    [alert] = [alert for check in monitor.checks() for alert in monitor.raised(check)]
    assert alert.reason.startswith("The tasks of shop are no longer seen")


def test_trouble_from_before_the_monitor_reaches_it(shop, monitor):
    shop(BOTH + FAILS)
    shop(BOTH, "--monitor", monitor.base)
    assert statuses(monitor) == {"shop": "up", "shop/feed:import": "down", "shop/prune": "new"}


def test_a_hung_task_is_the_only_hang_at_the_monitor(shop, monitor, cronward):
    limits = ("--warn-after", "3s", "--grace", "3s")
    run = shop.start("task slow 'until [ -e go ]; do sleep 0.1; done'", "--monitor", monitor.base, *limits)
    wait_for(lambda: statuses(monitor).get("shop/slow") == "down")
    assert monitor.raised(by_name(monitor)["shop"]) == []
    (cronward.folder / "go").touch()
    assert run.wait(30) == 0
    assert statuses(monitor) == {"shop": "up", "shop/slow": "up"}


def test_a_missed_task_reaches_the_monitor(shop, monitor):
    shop.configure(f'monitor = "{monitor.base}"')
    shop(declare({"name": "daily", "next": NOON}), at=NOON - 60)
    shop(declare({"name": "daily", "next": NOON + 86400}), at=NOON + 60)
    assert [alert.kind for alert in monitor.raised(by_name(monitor)["shop/daily"])] == ["missed"]


def test_a_one_server_task_has_one_check_for_all_hosts(shop, monitor, tmp_path, webhook):
    listed = declare({"name": "report", "one_server": True})
    shop(f"{listed}task report true", "--monitor", monitor.base)
    other = Shop(Cronward(tmp_path / "other"), webhook)
    other(listed + line("skip", task="report", reason="other_server"), "--monitor", monitor.base)
    [check] = [check for check in monitor.checks() if check["name"] == "shop/report"]
    assert check["status"] == "up"
    assert "--" not in check["slug"]


def test_many_tasks_share_a_few_requests(shop, monitor, pings):
    names = [f"task{number}" for number in range(200)]
    requests = []

    def pass_on(request):
        requests.append(request)
        answer = monitor.http.post(request.path, params=request.query, content=request.body)
        return answer.status_code, answer.text, {"cronward-tasks": answer.headers["cronward-tasks"]}

    pings.answer = pass_on
    script = declare(*names) + "".join(line("start", task=name) + line("end", task=name) for name in names)
    shop(script, "--monitor", f"{pings.address}/ping/{monitor.ping_key}/")
    assert len(requests) <= 5
    assert list(statuses(monitor).values()) == ["up"] * 201


def test_a_batch_needs_the_key_and_the_right_form(monitor):
    assert monitor.http.post("/ping/wrongKey/shop/tasks", content=b"{}").status_code == 404
    of_a_job = b'{"format": 1, "waiting": [], "pings": [["backup/log?event=retire&job=backup", "", 0]]}'
    for body, status in [(b"[", 400), (of_a_job, 400), (b" " * 1_000_000, 413)]:
        assert monitor.http.post(f"{monitor.base}shop/tasks", content=body).status_code == status


def test_at_another_monitor_a_failing_task_fails_the_dispatchers_ping(shop, pings):
    for script in (FAILS, "task prune true", "task feed:import true"):
        shop(BOTH + script, "--monitor", pings.base)
    assert pings.suffixes == ["start", "fail", "start", "fail", "start", "0"]
    assert pings.requests[1].body.startswith(b"shop/feed:import: Error: the feed is empty")


def test_with_a_checks_own_url_too(shop, monitor):
    check = monitor.create(name="own")
    shop(BOTH + FAILS, "--monitor", f"{monitor.url}/ping/{check['uuid']}")
    assert statuses(monitor) == {"own": "down"}


def test_a_failing_task_withholds_the_heartbeat(shop, pings, cronward):
    for script, heard in ((FAILS, 0), ("task prune true", 0), ("task feed:import true", 1)):
        shop(BOTH + script, "--heartbeat", pings.url, "--heartbeat-file", "beat")
        assert (len(pings.requests), (cronward.folder / "beat").exists()) == (heard, bool(heard))


def test_a_channel_of_both_host_and_monitor_hears_once_and_tags_reach_the_check(shop, webhook, tmp_path):
    with Monitor(tmp_path, alerts=[webhook.url]) as both:
        options = ("--monitor", both.base, "--tag", "acme")
        listed = declare("feed:import", {"name": "daily", "next": NOON})
        shop(listed + FAILS, *options, at=NOON - 60)
        listed = declare("feed:import", {"name": "daily", "next": NOON + 86400})
        shop(f"{listed}task feed:import true", *options, at=NOON + 60)
        both.wait_until_delivered()
        assert by_name(both)["shop/daily"]["tags"] == "acme"
    assert sorted(shop.subjects()) == [
        *("shop/daily missed a run", "shop/feed:import failed", "shop/feed:import recovered")
    ]
