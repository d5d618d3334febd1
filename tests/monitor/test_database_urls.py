"""The monitor's PostgreSQL URL takes the same forms as that of a lock."""

import contextlib
import shutil
import subprocess

import pytest

from cronward.monitor.storage.database import Database, Unavailable
from tests.support.system import need


def ask(url, question):
    with contextlib.closing(Database(url)) as database:
        return database.read_now(lambda connection: connection.exec_driver_sql(question).scalar())


def is_encrypted(url):
    return ask(url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")


def test_an_applications_url_works_as_it_is(postgres):
    assert is_encrypted(postgres.url.replace("postgresql", "pgsql") + "?ssl=true&serverVersion=16&charset=utf8")
    assert not is_encrypted(postgres.url + "?sslmode=disable")
    assert ask(postgres.url + "?schema=information_schema", "SELECT current_schema()") == "information_schema"


def test_the_environment_gives_the_port_that_the_url_leaves_out(postgres, monkeypatch):
    monkeypatch.setenv("PGPORT", str(postgres.port))
    assert ask(postgres.url.replace(f":{postgres.port}", ""), "SELECT current_database()") == "app"


def test_the_systems_folder_of_authorities_is_trusted(postgres, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with pytest.raises(Unavailable, match="certificate"):
        is_encrypted(postgres.url + "?sslrootcert=system")
    shutil.copy(postgres.ca, tmp_path)
    subprocess.run([need("openssl"), "rehash", tmp_path], check=True)
    assert is_encrypted(postgres.url + "?sslrootcert=system")
