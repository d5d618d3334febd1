"""The reason that is picked from what real interpreters and shells print."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.output.reason import error_message, last_meaningful_line
from tests.support.system import need

LOGGED = ["-d", "display_errors=0", "-d", "log_errors=1"]
PHP_FORMS = {
    "displayed": [],
    "logged": LOGGED,
    "both": ["-d", "log_errors=1", "-d", "error_log=/dev/stdout"],
    "timestamped": [*LOGGED, "-d", "error_log=/dev/stdout"],
    "html": ["-d", "html_errors=1"],
}


def reason_of(folder, *command):
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode != 0
    return error_message(result.stdout.replace(f"{folder}/", ""))


@pytest.mark.parametrize("form", PHP_FORMS)
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            'echo "Working..."; throw new RuntimeException("API <v2> in Paris returned a 500.");',
            "API <v2> in Paris returned a 500. (RuntimeException at a.php:1)",
        ),
        (
            'throw new RuntimeException("Sync failed", 0, new Error("middle", 0, new LogicException("No link")));',
            "Sync failed (RuntimeException at a.php:1; caused by: No link)",
        ),
        (
            'namespace App; class Bad extends \\Exception {} throw new Bad("Bad row on line 7\\n\\nid is empty");',
            "Bad row on line 7 id is empty (Bad at a.php:1)",
        ),
        ("throw new LogicException();", "LogicException (at a.php:1)"),
        ("echo $x; nope();", "Call to undefined function nope() (Error at a.php:1)"),
        ("$x = ;", 'syntax error, unexpected token ";" in a.php on line 1'),
        ('trigger_error("Feed is empty", E_USER_ERROR);', "Feed is empty in a.php on line 1"),
    ],
)
def test_php(tmp_path, form, code, reason):
    (tmp_path / "a.php").write_text("<?php " + code)
    assert reason_of(tmp_path, need("php"), "-n", *PHP_FORMS[form], "a.php") == reason


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ('ini_set("memory_limit", "4M"); str_repeat("x", 1 << 24);', "Allowed memory size of 4194304 bytes exhausted"),
        ("function f() {} function f() {}", "Cannot redeclare "),
        ('throw new class("Odd") extends Exception {};', "Odd (Exception@anonymous at a.php:1)"),
        (
            'echo new Exception("No sync", 0, new Error("No link")), "\\n"; exit(1);',
            "No sync (Exception at a.php:1; caused by: No link)",
        ),
    ],
)
def test_other_php_endings(tmp_path, code, start):
    (tmp_path / "a.php").write_text("<?php " + code)
    assert reason_of(tmp_path, need("php"), "-n", "a.php").startswith(start)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('raise RuntimeError("API returned a 500.")', "API returned a 500. (RuntimeError at a.py:1)"),
        ('{}["id"]', "KeyError: 'id' (at a.py:1)"),
        ("assert False", "AssertionError (at a.py:1)"),
        ("x = = 1", "invalid syntax (SyntaxError at a.py:1)"),
        ('import json\njson.loads("")', "Expecting value: line 1 column 1 (char 0) (JSONDecodeError at a.py:2)"),
        (
            'try: 1 / 0\nexcept Exception as e: raise ValueError("No rate") from e',
            "No rate (ValueError at a.py:2; caused by: division by zero)",
        ),
        (
            'try: 1 / 0\nexcept Exception as e: raise ValueError(f"No rate: {e}")',
            "No rate: division by zero (ValueError at a.py:2)",
        ),
        ('raise ValueError("Bad rows:\\n7\\n9")', "Bad rows: 7 9 (ValueError at a.py:1)"),
        ('e = ValueError("Bad row"); e.add_note("Try again"); raise e', "Bad row (ValueError at a.py:1)"),
        ('raise ExceptionGroup("two", [OSError("First"), OSError("Second")])', "First (OSError)"),
        (
            "import asyncio\nasync def fail(): raise OSError('No route')\nasync def main():\n"
            " async with asyncio.TaskGroup() as group: group.create_task(fail())\nasyncio.run(main())",
            "No route (OSError at a.py:2)",
        ),
        (
            'class A:\n def __del__(self): 1 / 0\na = A()\nraise OSError("The cause")',
            "The cause (OSError at a.py:4)",
        ),
        (
            'import logging\ntry: 1 / 0\nexcept Exception: logging.exception("Handled")\nraise OSError("The cause")',
            "The cause (OSError at a.py:4)",
        ),
        ('import logging\nlogging.error("No feed"); logging.warning("Bye"); exit(1)', "No feed"),
    ],
)
def test_python(tmp_path, code, reason):
    (tmp_path / "a.py").write_text(code)
    assert reason_of(tmp_path, sys.executable, "a.py") == reason


@pytest.mark.parametrize(
    ("shell", "script", "ending"),
    [
        ("bash", "nope; echo Backup failed; exit 1", "nope: command not found"),
        ("sh", "nope; echo Backup failed; exit 1", "not found"),
        ("bash", "echo x > /no/f; echo Done; exit 1", "/no/f: No such file or directory"),
        ("bash", "set -u; echo $NOPE", "NOPE: unbound variable"),
        ("bash", "if then", "syntax error near unexpected token `then'"),
        ("sh", "cp /no/f .; echo Done; exit 1", "No such file or directory"),
    ],
)
def test_shells(tmp_path, shell, script, ending):
    assert reason_of(tmp_path, need(shell), "-c", script).endswith(ending)


FATAL = "PHP Fatal error:  Out of memory in /a.php on line 2\n"
MONOLOG = "[2026-09-20 03:00:00] production.ERROR: No feed\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "\n   Illuminate\\Database\\QueryException \n\n  No such table\n\n  at app/Sync.php:7\n      3▕ try {\n",
            "No such table (QueryException at app/Sync.php:7)",
        ),
        ('\n   ERROR  Command "synk" is not defined.  \n\n', 'Command "synk" is not defined.'),
        (FATAL.replace("\n", "\r\n"), "Out of memory in /a.php on line 2"),
        (FATAL + "rm: cannot remove 'f': No such file or directory\n", "Out of memory in /a.php on line 2"),
        (FATAL + "row\n" * 50 + "curl: (22) Not found\n", "curl: (22) Not found"),
        (MONOLOG + "[2026-09-20 03:00:01] production.INFO: Next\n" * 50, "No feed"),
        (MONOLOG + "row\n" * 50 + "The disk is full\n", None),
    ],
)
def test_choosing_among_errors(text, reason):
    assert error_message(text) == reason


@pytest.mark.parametrize(
    "data",
    [
        "",
        "id,status\n1,error\n2,Error: card declined\nerror,3\nERROR: 4\n",
        f"INSERT INTO log VALUES (1,'{FATAL.strip()}');\n",
        f"COPY log (id, line) FROM stdin;\n1\t{FATAL}2\t{MONOLOG}3\tcurl: (6) x\n\\.\n",
        f'7,"{FATAL.strip()}"\n',
        "Fatal error: the title of a book\n" + "alice,4111\n" * 9 + "see the note on line 5\n",
        "CREATE TABLE t (\n  Error\n\n  id int\n);\n   ERROR text,\n",
        '{"error":"none","level":"ERROR"}\n',
        "ValueError: a row that merely looks like one\n",
        "PHP Warning:  Undefined variable $x in /a.php on line 2\n",
    ],
)
def test_data_is_not_taken_for_an_error(data):
    assert error_message(data) is None


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("one\n  two  \n\n-----\n", "two"),
        ("10%\r20%\r\x1b[31mDisk full\x1b[0m\n", "Disk full"),
        ("tar: unknown option\nTry 'tar --help' for more information.\n", "tar: unknown option"),
        ("No feed\nPHP Deprecated:  old in /a.php on line 1\n", "No feed"),
        ("Error: boom\n    at main (/a.js:1:7)\n\nNode.js v20.1.0\n", "Error: boom"),
        ("No feed\n[cronward: about 9,000 bytes left out]\n***", "No feed"),
        ("Warning: timed out\nCould not connect\n", "Could not connect (caused by: Warning: timed out)"),
        ("#3 {main}\n", "#3 {main}"),
        (" \n\n", None),
    ],
)
def test_last_meaningful_line(text, line):
    assert last_meaningful_line(text) == line


FAILURES = tomllib.loads(Path(__file__).with_name("failures.toml").read_text())["output"]


@pytest.mark.parametrize("before", ["", "Starting the export\nWARNING: cache not found\nLoaded 12 rows, 0 errors\n"])
@pytest.mark.parametrize("case", FAILURES, ids=[case["program"] for case in FAILURES])
def test_the_reason_is_the_error_whatever_follows_it(case, before):
    text = before + case["text"]
    assert case["reason"] in (error_message(text) or last_meaningful_line(text))


@pytest.mark.parametrize(
    "text",
    [
        "Starting backup\n> Backup failed\nCleaning up",
        "> ERROR: over disk quota\nBackup failed\nFinished in 3s",
        "Could not connect: connection refused, retrying in 5s\nConnected\n> FATAL: database is locked",
        "Image 3 not found\nSynced 42 orders\n> the ledger is off by 3",
        "> Could not fetch user info: timed out\nDone.",
        "Starting\n> Disk usage: 98% exceeds the limit",
        "Removing expired sessions\n> Reading the feed: invalid XML\nDone.",
        "Starting\n> Please set API_KEY",
        "> Check failed: totals differ by 3\nSee the log for details",
        "> [ERROR] Cannot sign the feed\n[ERROR] Re-run with -X to see more\n[ERROR] [Help 1] https://a.test/",
        "> ERROR: no rates\nRead: 1\nWritten: 1\nSkipped: 1\nRows with an unknown status were kept\nDone",
        "cp: cannot stat 'a': No such file or directory\n" + "row\n" * 30 + "> the ledger is off by 3",
        "cp: cannot stat 'old': No such file or directory\nSyncing orders\n> Error: the API key was revoked",
        "rake aborted!\n> the feed has 3 rows\n/a/Rakefile:4:in `block in <main>'\nTasks: TOP => a",
        '> {"level":"error","msg":"the ledger is odd"}\n{"level":"info","msg":"shutting down"}',
        "> Handler: Error writing to the database\nError code: dmlwrite\n* line 4 of /lib/a.php: call to b()",
        "Starte Export\n> Datenbank nicht erreichbar",
    ],
)
def test_the_line_that_a_person_would_pick(text):
    (marked,) = (line[2:] for line in text.splitlines() if line.startswith("> "))
    assert last_meaningful_line(text.replace("> ", "")) == marked


LINES = [
    *("", " ", "       ", "  box  ", "  [A]  ", "In a.php line 1:", "Stack trace:", "Next A: b in /c:1", "A in /c:1"),
    *("Fatal error: Uncaught A", "  thrown in /a on line 1", "<b>Fatal error</b>:  x on line <b>1</b><br />", FATAL),
    *('  File "a", line 1', "KeyError", "  + Exception Group Traceback", "  +-+" + "-" * 16 + " 1 " + "-" * 16),
    *("  | A.b: c", "CommandError: ", "SystemCheckError: x", "ERRORS:", "   A ", "  at a:1", " [ERROR] x", MONOLOG),
    *('{"message":"\\x\\u001b","context":"level_name":"ERROR","channel":', "rsync error: x", "During handling of"),
]


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=5), max_size=25).map("\n".join))
def test_any_output_gives_one_line_or_none(text):
    for line in (error_message(text), last_meaningful_line(text)):
        assert line is None or (line and "\n" not in line and "\x1b" not in line)
