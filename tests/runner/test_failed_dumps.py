"""A backup script that exits 0 after its dump has failed."""

import subprocess

import pytest

from tests.support.servers import PASSWORD, USER
from tests.support.system import need


@pytest.fixture
def backup(cronward, webhook):
    def run_backup(script, *options, stderr=subprocess.STDOUT):
        (cronward.folder / "backup.sh").write_text(f"{script}\necho Backup done\n")
        result = cronward("run", "j", "--alert", webhook.url, *options, "--", "sh", "backup.sh", stderr=stderr)
        assert result.returncode == 0
        return cronward.last("j")

    return run_backup


def test_a_real_dump_fails_the_run_only_when_it_fails(backup, mariadb, webhook):
    dump = f"{need('mysqldump')} --no-defaults -h127.0.0.1 -P{mariadb.port} -u{USER} -p'{PASSWORD}'"
    assert backup(f"{dump} absent | gzip > dump.gz", "--expect-output", "done")["outcome"] == "failed"
    assert "when selecting the database" in webhook.wait()[0]["message"]
    assert backup(f"{dump} app | gzip > dump.gz")["outcome"] == "success"


def test_an_error_in_the_middle_of_a_long_output(backup):
    script = f"seq 100000; {need('pg_dump')} -h /absent shop > dump.sql; seq 100000"
    assert "pg_dump: error: connection to server" in backup(script)["reason"]
    assert backup(script, "--trust-exit-code")["outcome"] == "success"


def test_an_error_that_data_quotes(backup):
    assert backup("echo 'pg_dump: error: a row'", stderr=subprocess.PIPE)["outcome"] == "success"
