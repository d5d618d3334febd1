import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.output.dump_errors import allows_failed_dump
from cronward.core.output.masking import Masker
from cronward.core.output.matching import DumpWatcher
from tests.support.system import need

REFUSED = "mysqldump: Got error: 2002: \"Can't connect to server on 'db' (115)\" when trying to connect"
PG = "pg_dump: error: query failed: ERROR:  permission denied for table orders"


def error_in(*pieces):
    watcher = DumpWatcher(Masker({}))
    for piece in pieces:
        watcher.feed(piece.encode())
    return watcher.error()


@pytest.mark.parametrize(
    "command",
    [
        "mysqldump --no-defaults --socket=absent shop",
        "mariadb-dump --no-defaults --nope shop",
        "pg_dump --host=/absent shop",
        "pg_dumpall --host=/absent",
        "pg_basebackup --host=/absent --pgdata=copy",
    ],
)
def test_the_real_tools(tmp_path, command):
    program, *arguments = command.split()
    said = subprocess.run([need(program), *arguments], cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"{program}: " in error_in("Starting\n", said, "Backup done\n")


@pytest.mark.parametrize(
    "line",
    [
        REFUSED,
        f"/usr/bin/{REFUSED}",
        f"Dumping shop... {REFUSED}",
        f"Backing up shop: {PG}",
        "mysqldump: Got errno 28 on write",
        "mariadb-dump: Error 2013: Lost connection to server during query when dumping table `orders` at row: 9",
        "mysqldump: Couldn't execute 'show events': Access denied for user 'a'@'%' to database 'shop' (1044)",
        'pg_dump: [archiver (db)] connection to database "shop" failed: FATAL:  role "a" does not exist',
        "pg_dump: Fehler: Verbindung zum Server fehlgeschlagen",
        "/srv/backup.sh: line 3: mysqldump: command not found",
        "2026-09-20T03:00:00.000+0000\tFailed: can't create session: connection refused",
    ],
)
def test_fatal_errors(line):
    assert error_in(f"a\n{line}\nBackup done\n") == error_in(line) == line


@pytest.mark.parametrize(
    "text",
    [
        "mysqldump: Error: 'Access denied; you need the PROCESS privilege(s)' when trying to dump tablespaces",
        "mysqldump: [Warning] Using a password on the command line interface can be insecure.",
        "mysqldump: Deprecated program name. It will be removed in a future release",
        "pg_dump: warning: there are circular foreign-key constraints on this table:",
        'pg_dump: dumping contents of table "public.error"',
        "pg_restore: error: could not execute query",
        "tcpdump: Couldn't find user",
        f"INSERT INTO log VALUES (1,'{REFUSED}');",
        f"1\t{PG}",
        f'7,"Dumping... {PG}"',
        f"Sep 20 03:00:01 db1 backup[7]: {PG}",
        f"-- PostgreSQL database dump\nCOPY log (line) FROM stdin;\n{PG}\n\\.\n-- PostgreSQL database dump complete",
    ],
)
def test_warnings_and_quotations_are_no_errors(text):
    assert error_in(text + "\n") == ""


def test_a_later_dump_that_completes_does_not_take_an_error_back():
    assert error_in(f"{PG}\n-- PostgreSQL database dump\n", "-- PostgreSQL database dump complete\n") == PG


@given(st.lists(st.integers(0, 200)).map(sorted))
def test_an_error_is_found_wherever_the_stream_is_cut(cuts):
    text = f"1\t{PG}\n{REFUSED}\nDone\n"
    assert error_in(*(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))) == REFUSED


@pytest.mark.parametrize(
    ("script", "ok_exit_codes", "allowed"),
    [
        ("mysqldump shop | gzip > f || true", [0], True),
        ("pg_dump -h a shop > f || pg_dump -h b shop > f", [0], True),
        ("mysqldump shop > f", [0, 2], True),
        ("ssh db 'mysqldump shop | gzip' > f || /bin/echo failed", [0], False),
        ("mysqldump shop > f; rm old || true", [0], False),
        ("/srv/mysqldump.sh", [0, 24], False),
    ],
)
def test_a_command_that_accepts_the_failure_itself(script, ok_exit_codes, allowed):
    assert allows_failed_dump(["sh", "-c", script], ok_exit_codes) == allowed
