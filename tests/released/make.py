"""Makes the fixtures of a release with that release's own command. See README.md."""

import json
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import psutil

from tests.released.stored import (
    BASE_URL,
    CHANNEL,
    FOLDER,
    MADE_AT,
    OPEN_RUN,
    PROGRAM,
    WEBHOOK,
    Release,
    fallback_folder,
    replay,
)
from tests.support.clock import set_to
from tests.support.command import Cronward
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor
from tests.support.receivers import PingEndpoint, Webhook
from tests.support.runs import kill_cronward
from tests.support.servers import MariaDB, Postgres, Redis
from tests.support.system import wait_for

NIGHTLY = ("--schedule", "0 3 * * *", "--cron-tz", "UTC")
FAILING = ("--", "sh", "-c", "echo 'Fetching orders'; echo 'Error: the orders API returned a 500' >&2; exit 3")


def save(name, content):
    text = content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    (release.folder / name).write_text(text)


def new_host():
    host = Cronward(Path(tempfile.mkdtemp(dir="/srv")))
    host.env |= set_to(MADE_AT)
    return host


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        pragmas = [f"PRAGMA {p} = {db.execute(f'PRAGMA {p}').fetchone()[0]};" for p in ("journal_mode", "user_version")]
        return "\n".join([*pragmas, *db.iterdump(), ""])


def dump_postgres(url):
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    return re.sub(r"^(--|\\|SET |SELECT pg_catalog.set_config).*\n+", "", dump, flags=re.MULTILINE).strip() + "\n"


def make_state(webhook):
    host = new_host()
    host.env["ALERTS"] = "/dev/null"
    webhook.mode = "down"
    channels = ("--alert", webhook.url, "--alert-command", CHANNEL)
    host("run", "sync", *NIGHTLY, *channels, "--", "echo", "Synced 12 orders for Zoë")
    host("run", "sync", *NIGHTLY, *channels, *FAILING)
    host("run", "import", "--timeout", "0.2s", "--", "sleep", "60")
    host("run", "import", "--retries", "1", "--retry-delay", "0.1s", "--", "false")
    host("run", "import", "--trial", "--", "true")
    running = host.hold("import")
    host("run", "import", "--", "true")
    host("stop", "import")
    running.wait()
    host("run", "backup", *NIGHTLY, "--grace", "2h", "--only-when-due", "--alert-command", CHANNEL, "--", "true")
    for job, length in {"paused": (), "paused-a-while": ("--for", "1h")}.items():
        host("run", job, "--", "true")
        assert host("pause", job, *length).returncode == 0
    host("run", "retired", *NIGHTLY, "--", "true")
    host("forget", "retired")
    statuses = json.loads(host("status", "--json").stdout)
    histories = {status["job"]: host.history(status["job"]) for status in statuses}
    save("shown.json", {"status": statuses, "history": histories})

    crashing = host.start("run", "export", "--", "sh", "-c", "echo 'Exported 7 rows'; echo $$ > pid; exec sleep 60")
    job = psutil.Process(host.pid_in("pid"))
    wait_for(lambda: any(b"7 rows" in path.read_bytes() for path in (host.state / "jobs/export").iterdir()))
    kill_cronward(crashing)
    job.kill()

    def neutral(text):
        text = text.replace(Path("/proc/sys/kernel/random/boot_id").read_text().strip(), str(uuid.UUID(int=0)))
        return text.replace(webhook.url, WEBHOOK).replace(str(host.folder), FOLDER)

    files = sorted(path for path in (host.state / "jobs").rglob("*") if path.is_file())
    save("job-files.json", {str(path.relative_to(host.state)): path.read_text() for path in files})
    save("history.sql", neutral(dump_sqlite(host.state / "history.db")))
    with closing(sqlite3.connect(host.state / "history.db")) as busy:
        busy.execute("BEGIN IMMEDIATE")
        host("run", "invoices", "--alert", webhook.url, *FAILING)
        save("fallback.sql", neutral(dump_sqlite(fallback_folder(host.state) / "history.db")))


def make_crontabs():
    host = Cronward(Path(FOLDER))
    crontab = host.folder / "crontab"
    options = (crontab, "--write", "--dialect", "debian", "--program", PROGRAM)
    crontab.write_text(release.text("original.crontab"))
    assert host("adopt", *options).returncode == 0
    save("adopted.crontab", crontab.read_text())
    crontab.write_text("0 1 * * * /srv/shop/bin/plain\n")
    host.config.write_text(release.text("install.toml"))
    assert host("install", *options).returncode == 0
    (host.folder / "blog.toml").write_text(release.text("install-blog.toml"))
    assert host("install", *options, "--block", "blog", "--config", host.folder / "blog.toml").returncode == 0
    save("installed.crontab", crontab.read_text())


def make_locks(url, dump):
    """A store judges by its own clock, so this is the real time."""
    host = Cronward(Path(tempfile.mkdtemp(dir="/srv")))
    lock = ("--lock", url, "--lock-key", "shop/{job}")
    assert host("run", "released", *lock, "--", "true").returncode == 0
    running = host.hold("held", *lock, "--lease", "1h")
    dump()
    host.release("held")
    running.wait()


def make_stores(redis, postgres, mariadb):
    def dump_redis():
        save("locks-redis.json", {key: redis.admin("HGETALL", key) for key in sorted(redis.admin("KEYS", "*"))})

    def dump_mariadb():
        ((_, table),) = mariadb.admin("SHOW CREATE TABLE cronward_locks", "app")
        rows = [(key.decode(), *rest) for key, *rest in mariadb.admin("SELECT * FROM cronward_locks", "app")]
        save("locks-mariadb.sql", f"{table};\n" + "".join(f"INSERT INTO cronward_locks VALUES {r};\n" for r in rows))

    make_locks(redis.url, dump_redis)
    make_locks(postgres.url, lambda: save("locks-postgres.sql", dump_postgres(postgres.url)))
    make_locks(mariadb.url, dump_mariadb)


def make_pings(endpoint, redis):
    host, pings = new_host(), []
    host.env["CRONWARD_MONITOR"] = endpoint.base
    serve = endpoint.serve
    targets = []
    endpoint.serve = lambda handler: (targets.append(handler.path), serve(handler))
    (host.folder / "jobs.toml").write_text(
        '[jobs.registered]\nschedule = "30 4 * * 1"\ncron-tz = "Asia/Tokyo"\ncommand = "true"'
    )
    host("register", "jobs.toml")
    host("run", "good", *NIGHTLY, "--grace", "2h", "--timeout", "20m", "--", "echo", "Synced 12 orders for Zoë")
    host("run", "bad", *NIGHTLY, *FAILING)
    host("run", "tolerated", "--alert-after", "3", "--remind-every", "never", *FAILING)
    host("run", "slow", "--timeout", "0.2s", "--", "sleep", "60")
    sent = len(targets)
    running = host.hold("stopped")
    endpoint.wait(sent + 1)
    host("run", "stopped", "--", "true")
    host("stop", "stopped")
    running.wait()
    for job in ("paused", "resumed"):
        host("run", job, "--", "true")
        host("pause", job, "--for", "1h")
    host("resume", "resumed")
    host("run", "shared", "--lock", redis.url, "--lock-key", "shop/{job}", "--", "true")
    for target, request in zip(targets, endpoint.requests, strict=True):
        headers = {name: value for name, value in request.headers.items() if name not in ("Host", "Content-Length")}
        target = target.replace(endpoint.key, "PING_KEY")
        pings.append({"method": request.method, "target": target, "headers": headers, "body": request.body.decode()})
    save("pings.json", pings)


def make_monitor(kind, database, dump):
    with Monitor(
        Path(tempfile.mkdtemp(dir="/srv")),
        database,
        env=set_to(MADE_AT),
        args=["--alert-command", CHANNEL, "--base-url", BASE_URL],
    ) as monitor:
        for ping in release.json("pings.json"):
            if re.search("--(good|bad|paused)/", ping["target"]):
                assert replay(monitor, ping).is_success
        (channel,) = monitor.api("GET", "channels/").json()["channels"]
        settings = {"tags": "shop prod", "desc": "Für Zoë", "timeout": 7200, "grace": 1800, "channels": channel["id"]}
        monitor.ping(monitor.create(name="Open run", slug="open-run", **settings), "/start", rid=OPEN_RUN)
        monitor.create(name="Keywords", methods="POST", filter_http_body=True, failure_kw="ERROR", manual_resume=True)
        wait_for(lambda: "Could not send" in monitor.log())
        with Reader(monitor) as reader:
            reader.log_in()
            cookies = dict(reader.cookies)
        checks = monitor.checks()
        shown = {
            "credentials": {name: getattr(monitor, name) for name in ("ping_key", "api_key", "read_key", "password")},
            "cookies": cookies,
            "checks": [{"check": c, "pings": monitor.pings(c), "flips": monitor.flips(c)} for c in checks],
        }
        assert monitor.stop() == 0
        save(f"monitor-{kind}.json", shown)
        save(f"monitor-{kind}.sql", dump(monitor.database))


if __name__ == "__main__":
    command, name = sys.argv[1:]
    release = Release(name)
    assert socket.gethostname() == "web1", "Run it in namespaces of its own, as README.md shows."
    with (
        patch("tests.support.command.CRONWARD", command),
        patch("tests.support.monitor.CRONWARD", command),
        Webhook() as webhook,
        PingEndpoint() as endpoint,
        Redis() as redis,
        Postgres() as postgres,
        MariaDB() as mariadb,
    ):
        make_state(webhook)
        make_crontabs()
        make_stores(redis, postgres, mariadb)
        make_pings(endpoint, redis)
        make_monitor("sqlite", None, dump_sqlite)
        make_monitor("postgres", postgres.new_database(), dump_postgres)
