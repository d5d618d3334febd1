"""Runs the real `cronward serve` on a free port, with SQLite or PostgreSQL, and talks to it."""

import contextlib
import dataclasses
import signal
import subprocess
import sys
import time

import httpx
from sqlalchemy import insert, select, update

from cronward.core.alerts.alert import Alert
from cronward.monitor.rules.check import Check
from cronward.monitor.storage import schema
from cronward.monitor.storage.check_transaction import new_check
from cronward.monitor.storage.database import Database
from tests.support.command import CRONWARD, Cronward
from tests.support.system import free_port, wait_for


class Client(httpx.Client):
    """Makes a new connection for each request: the server may close an idle one just as it is used again."""

    def __init__(self, url, **options):
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False, limits=limits, **options)


class Monitor:
    """`database` is a path or a URL; by default a file in `folder`. `alerts` are channel URLs.

    `waits` shortens constants in the server's process, such as {"writer_loop.STUCK": 3}.
    """

    ping_key = "pingKeyOfTheTests0123456789abcde"
    api_key = "apiKeyOfTheTests0123456789abcdef"
    read_key = "readKeyOfTheTests0123456789abcde"
    password = "the password of the tests"

    def __init__(self, folder, database=None, alerts=(), args=(), env=None, waits=None):
        self.waits = waits or {}
        self.port = free_port()
        self.cronward = Cronward(folder / f"monitor-{self.port}")
        self.database = str(database or folder / "monitor.db")
        self.url = f"http://127.0.0.1:{self.port}"
        self.base = f"{self.url}/ping/{self.ping_key}/"
        self.args = [*(word for url in alerts for word in ("--alert", url)), *args]
        self.env = {
            "CRONWARD_DATABASE": self.database,
            "CRONWARD_PING_KEY": self.ping_key,
            "CRONWARD_API_KEY": self.api_key,
            "CRONWARD_READ_KEY": self.read_key,
            "CRONWARD_ADMIN_PASSWORD": self.password,
        } | (env or {})
        self.http = Client(self.url)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        if self.process:
            self.kill()
        self.cronward.clean_up()

    def launch(self):
        with open(self.cronward.folder / "log", "a") as log, open(self.cronward.folder / "out", "w") as out:
            self.process = subprocess.Popen(
                [*_program(self.waits), "serve", "--listen", f"127.0.0.1:{self.port}", *self.args],
                env=self.cronward.env | self.env,
                cwd=self.cronward.folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
            )

    def start(self):
        self.launch()
        self.wait_until_healthy()

    def wait_until_healthy(self):
        def healthy():
            assert self.process.poll() is None, self.log()
            with contextlib.suppress(httpx.TransportError):
                return self.http.get("/health").status_code == 200

        wait_for(healthy, timeout=90)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def log(self):
        return (self.cronward.folder / "log").read_text()

    def output(self):
        return (self.cronward.folder / "out").read_text()

    def api(self, method, path, json=None, key=None, version=3, **options):
        headers = {"X-Api-Key": self.api_key if key is None else key}
        return self.http.request(method, f"/api/v{version}/{path}", json=json, headers=headers, **options)

    def create(self, **settings):
        response = self.api("POST", "checks/", settings)
        assert response.status_code == 201, response.text
        return response.json()

    def check(self, check):
        return self.api("GET", f"checks/{check['uuid']}").json()

    def checks(self, **query):
        return self.api("GET", "checks/", params=query).json()["checks"]

    def pings(self, check):
        return self.api("GET", f"checks/{check['uuid']}/pings/").json()["pings"]

    def flips(self, check):
        return self.api("GET", f"checks/{check['uuid']}/flips/").json()["flips"]

    def ping(self, check, suffix="", body=None, **query):
        response = self.http.post(f"/ping/{check['uuid']}{suffix}", content=body, params=query)
        assert response.status_code == 200, response.text
        return response

    def raised(self, check):
        """The alerts that are stored for a check, oldest first."""
        own = select(schema.checks.c.id).where(schema.checks.c.uuid == check["uuid"]).scalar_subquery()
        query = select(schema.alerts.c.payload).where(schema.alerts.c.check_id == own).order_by(schema.alerts.c.id)
        return [Alert.from_json(payload) for (payload,) in self.sql(query)]

    def wait_for_alerts(self, check, count):
        return wait_for(lambda: len(found := self.raised(check)) >= count and found)

    def wait_until_delivered(self):
        waiting = select(schema.deliveries).where(schema.deliveries.c.sent_at.is_(None)).limit(1)
        wait_for(lambda: not self.sql(waiting), timeout=60)

    def wait_for_status(self, check, status):
        return wait_for(lambda: (found := self.check(check))["status"] == status and found)

    def age(self, check, seconds):
        """Let time pass for one check, by moving its past back: a jump of the monitor's clock would be downtime."""

        def move(connection):
            own = schema.checks.c.uuid == check["uuid"]
            found = Check(*connection.execute(select(schema.checks).where(own).with_for_update()).one())
            found.runs = [
                run._replace(started_at=run.started_at - seconds, timed_from=run.timed_from - seconds)
                for run in found.runs
            ]
            moved = {"counted_from": found.counted_from - seconds, "open_runs": found.open_runs}
            connection.execute(update(schema.checks).where(own).values(moved))

        with contextlib.closing(Database(self.database)) as database:
            database.write_now(move)
        self.api("POST", f"checks/{check['uuid']}")  # An edit has its deadline worked out again.

    def sql(self, statement):
        """The rows that a SQLAlchemy statement returns."""
        with contextlib.closing(Database(self.database)) as database:
            return database.write_now(lambda c: r.all() if (r := c.execute(statement)).returns_rows else None)


def _program(waits):
    lines = []
    for path, seconds in waits.items():
        module, _, name = path.rpartition(".")
        lines.append(f"import cronward.monitor.{module} as m; assert m.{name} > {seconds}; m.{name} = {seconds}")
    script = "\n".join([*lines, "from cronward.cli.main import main; main()"])
    return [sys.executable, "-c", script] if waits else [CRONWARD]


def add_checks(location, count, **fields):
    """Fill a database that a monitor has set up. `fields` are those of Check; a callable one is given the number.

    Returns the UUIDs. A monitor that is running notices their deadlines within a few seconds.
    """

    now = time.time()  # One time for all, so that checks with the same settings fall due together.

    def add(connection):
        uuids = []
        for first in range(0, count, 5000):
            rows = [_row(number, fields, now) for number in range(first, min(first + 5000, count))]
            connection.execute(insert(schema.checks), rows)
            uuids += [row["uuid"] for row in rows]
        tagged = select(schema.checks.c.id, schema.checks.c.tags).where(
            schema.checks.c.tags != "", schema.checks.c.id.not_in(select(schema.check_tags.c.check_id))
        )
        if tags := [{"tag": t, "check_id": i} for i, text in connection.execute(tagged) for t in set(text.split())]:
            connection.execute(insert(schema.check_tags), tags)
        connection.execute(update(schema.server).values(n_checks=schema.server.c.n_checks + count))
        return uuids

    with contextlib.closing(Database(str(location))) as database:
        return database.write_now(add)


def _row(number, fields, now):
    given = {"name": f"job-{number:06}", "slug": f"job-{number:06}", "period": 86400.0}
    given |= {name: value(number) if callable(value) else value for name, value in fields.items()}
    check = new_check(given, now)
    return {field.name: getattr(check, field.name) for field in dataclasses.fields(check) if field.name != "id"}
