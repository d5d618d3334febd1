"""Real workers, whose machine dies, as a real monitor and an incident service see them."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from cronward.core.alerts.alert import Alert
from cronward.host.users import host_name, user_name
from cronward.monitor.storage import schema
from cronward.notify.channels import Channel, send
from tests.support.dashboard import Reader
from tests.support.incident_services import APIS, IncidentService
from tests.support.monitor import Monitor
from tests.support.receivers import hosted
from tests.support.system import wait_for

WORKER = ("--schedule", "@reboot", "--warn-after", "never", "--grace", "4s", "--", "sleep", "600")


def test_workers_that_stop_sending_signs_of_life_are_one_incident(tmp_path, cronward):
    titles = tmp_path / "titles"
    titles.touch()
    with Monitor(tmp_path, args=["--alert-command", f'echo "$CRONWARD_TITLE" >> {titles}']) as monitor:
        names = ["example.com-Queue", "mailer"]
        workers = [cronward.start("run", name, "--monitor", monitor.base, *WORKER) for name in names]
        wait_for(lambda: sorted(check["name"] for check in monitor.checks()) == names)
        for worker in workers:
            os.kill(worker.pid, signal.SIGSTOP)
        wait_for(lambda: f"{host_name()} is silent: 2 jobs" in titles.read_text())
        with Reader(monitor) as reader:
            reader.log_in()
            page = reader.read("/")
        assert f"as {user_name()}" in page
        assert page.count(f"{host_name()} is silent") == 2
        for worker in workers:
            os.kill(worker.pid, signal.SIGCONT)
        wait_for(lambda: {check["status"] for check in monitor.checks()} == {"up"})
        monitor.wait_until_delivered()
        (recovery,) = [title for title in titles.read_text().splitlines() if "recovered" in title]
        assert recovery.startswith(f"{host_name()} recovered: 2 jobs")


def test_two_instances_open_and_end_each_incident_once(tmp_path, postgres_database):
    with Monitor(tmp_path, postgres_database) as first, Monitor(tmp_path, postgres_database) as second:
        hosts = [f"web{number}" for number in range(4)]
        checks = [(host, first.create(name=f"j{n}", timeout=3600, grace=60)) for host in hosts for n in range(4)]

        def for_each(work):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(work, [first, second] * len(checks), *zip(*checks, strict=True)))

        def told(kind):
            alerts = (Alert.from_json(text) for (text,) in first.sql(select(schema.alerts.c.payload)))
            return Counter(alert.host for alert in alerts if alert.kind == kind and not alert.job)

        for_each(lambda monitor, host, check: monitor.ping(check, host=host))
        first.sql(schema.checks.update().values(heard_at=schema.checks.c.heard_at - 4000))
        for_each(lambda monitor, _, check: monitor.age(check, 4000))
        wait_for(lambda: {check["status"] for check in first.checks()} == {"down"})
        assert told("missed") == Counter(hosts)
        for_each(lambda monitor, host, check: monitor.ping(check, host=host))
        assert told("recovered") == Counter(hosts)
        assert not any(alert.kind == "recovered" for _, check in checks for alert in first.raised(check))


def test_a_hosts_recovery_resolves_the_incidents_that_it_took_over(tmp_path, use_env):
    recovery = Alert("recovered", "", "web9", "", 1e9, scope="host web9", closes=("first", "second"))
    for api in (APIS["splunk"], APIS["opsgenie"]):
        (folder := tmp_path / api.host).mkdir()
        with hosted(IncidentService, folder, api.host) as service:
            service.api, service.incidents = api, {recovery.incident, "first", "second", "other"}
            use_env(service.env)
            assert send(Channel(api.urls[0]), [recovery], 60)[0].arrived
        assert service.incidents == {"other"}
