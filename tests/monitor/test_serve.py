"""Starting the monitor, its credentials, and its schema."""

import contextlib
import re
import sqlite3
import stat
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cronward.monitor.rules.check import Check
from cronward.monitor.storage.check_transaction import COLUMNS
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import metadata
from cronward.monitor.storage.setup import NEWEST_REVISION, migrate
from tests.support.monitor import Monitor
from tests.support.receivers import Webhook


def shown(text):
    return dict(re.findall(r"^  (\S.*): +(\w{32})$", text, re.MULTILINE))


def test_the_migrations_yield_the_declared_schema(database):
    with contextlib.closing(Database(str(database))) as opened:
        opened.write_now(migrate)
        assert opened.write_now(lambda c: compare_metadata(MigrationContext.configure(c), metadata)) == []
        assert opened.write_now(lambda c: MigrationContext.configure(c).get_current_revision()) == NEWEST_REVISION
    assert Check.__match_args__ == COLUMNS


def test_a_first_start_shows_its_credentials_once_and_each_can_be_rotated(tmp_path):
    monitor = Monitor(tmp_path)
    monitor.env = {}
    with Webhook() as hook:
        monitor.cronward.config.write_text(f'[defaults]\nalert = "{hook.url}"\n')
        with monitor:
            first = shown(monitor.output())
            assert list(first) == ["Ping key", "API key", "Read-only key", "Admin password"]
            assert monitor.http.get(f"/ping/{first['Ping key']}/sync/fail?create=1").status_code == 201
            hook.wait(1)

            rotated = shown(monitor.cronward("serve", "--rotate", "ping-key").stdout)
            assert list(rotated) == ["Ping key"]
            assert [monitor.http.get(f"/ping/{keys['Ping key']}/sync").status_code for keys in (first, rotated)] == [
                404,
                200,
            ]
            assert monitor.api("GET", "checks/", key=first["API key"]).status_code == 200
            every = shown(monitor.cronward("serve", "--rotate", "all").stdout)
            for name in ("API key", "Read-only key"):
                assert [monitor.api("GET", "checks/", key=keys[name]).status_code for keys in (first, every)] == [
                    401,
                    200,
                ]

            second = monitor.cronward("serve", "--listen", "127.0.0.1:0")
            assert (second.returncode, "Another monitor is using" in second.stderr) == (2, True)
            taken = monitor.cronward("serve", "--listen", f"127.0.0.1:{monitor.port}", "--database", "other.db")
            assert (taken.returncode, "already in use" in taken.stderr) == (2, True)

            assert monitor.stop() == 0
            monitor.start()
            assert monitor.output() == ""
            files = list(monitor.cronward.state.glob("monitor.db*"))
            assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
            kept = monitor.log() + "".join(file.read_text("latin-1") for file in files)
            assert [secret for secret in (*first.values(), *every.values(), hook.secret) if secret in kept] == []


def test_behind_a_tls_proxy(tmp_path):
    forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.9", "Host": "cron.example.com"}
    with Monitor(tmp_path) as monitor:
        monitor.http.headers.update(forwarded)
        check = monitor.create()
        assert check["ping_url"] == f"https://cron.example.com/ping/{check['uuid']}"
        monitor.ping(check)
        assert "nobody would be told" in monitor.log()
        monitor.stop()
        monitor.args = ["--base-url", "https://status.example.com/", "--trusted-proxy", "10.0.0.0/24"]
        monitor.start()
        monitor.ping(check, "/fail")
        seen = [(ping["scheme"], ping["remote_addr"]) for ping in monitor.pings(check)]
        assert seen == [("http", "127.0.0.1"), ("https", "203.0.113.9")]
        assert monitor.check(check)["ping_url"].startswith("https://status.example.com/ping/")
        assert monitor.raised(check)[0].more.startswith("https://status.example.com/checks/")


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["--listen", "localhost"], {}, "Write HOST:PORT"),
        (["--base-url", "https://example.com/my cron?x"], {}, "--base-url"),
        (["--base-url", "https://example.com/a/../b"], {}, "https://HOST/PATH"),
        (["--base-url", "https://example.com/ping/"], {}, "a page of its own at /ping"),
        (["--alert", "ops@example.com"], {}, "For email, write"),
        (["--alert", "slak://s3cret/a/b"], {}, "Did you mean slack"),
        (["--database", "mysql://app:s3cret@127.0.0.1/db"], {}, "postgresql:// URL"),
        (["--database", "postgresql://app:s3cret@127.0.0.1:1/db"], {}, "The database cannot be used"),
        (["--database", "notes.txt"], {}, "not a database"),
        (["--database", "shop.db"], {}, "another program's tables"),
        (["--rotate", "api-key"], {}, "There is no monitor at"),
        (["--rotate", "api-key"], {"CRONWARD_API_KEY": "s3cret" * 4}, "Change that variable"),
        ([], {"CRONWARD_PING_KEY": "s3cret/" * 4}, "only letters, digits"),
        ([], dict.fromkeys(("CRONWARD_PING_KEY", "CRONWARD_API_KEY"), "s3cret" * 4), "same as another key"),
    ],
)
def test_a_start_that_cannot_work_says_why(cronward, args, env, message):
    (cronward.folder / "notes.txt").write_text("Not a database, though long enough to hold the header of one.\n" * 9)
    with contextlib.closing(sqlite3.connect(cronward.folder / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    result = cronward("serve", "--listen", "127.0.0.1:0", *args, env=env)
    assert result.returncode == 2
    assert message in result.stderr
    assert "s3cret" not in result.stderr
    assert "Traceback" not in result.stderr


def test_without_the_extra_it_says_how_to_install_it(cronward):
    script = "import sys; sys.modules['sqlalchemy'] = None; from cronward.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "serve"], env=cronward.env, capture_output=True, text=True)
    assert (result.returncode, "cronward[monitor]" in result.stderr) == (2, True)
