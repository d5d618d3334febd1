"""The reason that `cronward run` records when real programs fail."""

import sys

import pytest

from tests.support.php_libraries import php_library
from tests.support.servers import PASSWORD, USER, MariaDB, Postgres
from tests.support.system import free_port, need

CONSOLE = """
$app = new Symfony\\Component\\Console\\Application();
$app->register('sync')->setCode(function ($input, $output) { $output->writeln('Syncing'); %s });
$app->run();
"""
LONG = "The orders API returned a 500 while page 17 of the orders of last week was being fetched, so nothing was saved."

MONOLOG = """
$handler = new Monolog\\Handler\\StreamHandler('php://%s');
$log = new Monolog\\Logger('shop', [$handler]);
%s
$log->info('Shutting down');
exit(1);
"""

MANAGE = """
from django.conf import settings
from django.core.management import execute_from_command_line
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": database})
execute_from_command_line()
"""
DJANGO_COMMAND = """from django.core import checks
from django.core.management import BaseCommand, CommandError
from django.db import connection
class Command(BaseCommand):
    def handle(self, **options): self.stdout.write("Syncing"); %s
"""


def reason_of(cronward, *arguments, **options):
    assert cronward("run", "j", *arguments, **options).returncode != 0
    return cronward.last("j")["reason"].replace(f"{cronward.folder}/", "")


def php_script(cronward, library, code):
    php, autoload = php_library(library)
    (cronward.folder / "app.php").write_text(f"<?php require '{autoload}';{code}")
    return "--", php, "app.php"


@pytest.mark.parametrize(
    ("code", "arguments", "reason"),
    [
        (f"throw new RuntimeException('{LONG}');", "sync", f"{LONG} (at app.php:3)"),
        (
            "throw new RuntimeException('Sync failed', 3, new LogicException('No link'));",
            "sync -v --ansi",
            "Sync failed (RuntimeException at app.php:3; caused by: No link)",
        ),
        ("throw new LogicException();", "sync", "LogicException (at app.php:3)"),
        (
            f"(new Symfony\\Component\\Console\\Style\\SymfonyStyle($input, $output))->error('{LONG}'); return 1;",
            "sync",
            LONG,
        ),
        ("", "sync --nope", 'The "--nope" option does not exist.'),
    ],
    ids=["wrapped", "chained", "no message", "error block", "bad option"],
)
def test_symfony_console(cronward, code, arguments, reason):
    command = php_script(cronward, "Symfony/Component/Console", CONSOLE % code)
    assert reason_of(cronward, *command, *arguments.split()) == reason


def test_a_secret_that_symfony_breaks_across_lines_is_masked(cronward):
    code = "throw new RuntimeException(str_repeat('.', 65) . getenv('API_TOKEN') . ' was refused');"
    command = php_script(cronward, "Symfony/Component/Console", CONSOLE % code)
    reason = reason_of(cronward, *command, "sync", env={"API_TOKEN": "firsthalf0secondhalf"})
    assert "*** was refused" in reason
    assert "half" not in reason + cronward("logs", "j").stdout + cronward.log()


@pytest.mark.parametrize(
    ("stream", "code", "reason"),
    [
        ("stderr", "$log->error('The feed is empty', ['customer' => 7]);", "The feed is empty"),
        (
            "stdout",
            "$log->critical('Sync failed', ['exception' => new RuntimeException('No \"link\"')]);",
            'Sync failed: No "link" (RuntimeException at app.php:4)',
        ),
        (
            "stderr",
            "$handler->setFormatter(new Monolog\\Formatter\\JsonFormatter()); $log->error('No \"feed\"');",
            'No "feed"',
        ),
    ],
    ids=["line", "exception", "json"],
)
def test_monolog(cronward, stream, code, reason):
    assert reason_of(cronward, *php_script(cronward, "Monolog", MONOLOG % (stream, code))) == reason


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('raise CommandError("The feed is empty.")', "The feed is empty. (CommandError)"),
        (
            'connection.cursor().execute("SELECT * FROM orders")',
            "no such table: orders (OperationalError at shop/management/commands/sync.py:5)",
        ),
        (
            'pass\nchecks.register(lambda **_: [checks.Error("No currency is set.", id="shop.E001")])',
            "?: (shop.E001) No currency is set. (SystemCheckError)",
        ),
    ],
    ids=["command error", "database", "system check"],
)
def test_django(cronward, code, reason):
    commands = cronward.folder / "shop/management/commands"
    commands.mkdir(parents=True)
    (commands / "sync.py").write_text(DJANGO_COMMAND % code)
    (cronward.folder / "manage.py").write_text(MANAGE)
    assert reason_of(cronward, "--", sys.executable, "manage.py", "sync") == reason


def test_pg_dump_into_a_file(cronward):
    dump = need("pg_dump")
    with Postgres() as server:
        server.admin("CREATE TABLE orders (id int)", database="app")
        denied = reason_of(cronward, "--shell", f"{dump} {server.url} | gzip > dump.sql.gz")
        refused = reason_of(cronward, "--shell", f"{dump} {server.url.replace(PASSWORD, 'hunter2')} > dump.sql")
    assert denied == "pg_dump: error: query failed: ERROR: permission denied for table orders"
    assert refused.endswith(f'password authentication failed for user "{USER}"')
    assert "Connection refused" in reason_of(cronward, "--shell", f"{dump} {server.url} > dump.sql")
    stored = b"".join(path.read_bytes() for path in cronward.state.rglob("*") if path.is_file())
    assert b"pg_dump" in stored
    assert PASSWORD.encode() not in stored
    assert b"hunter2" not in stored


def test_mysqldump_into_a_file(cronward):
    with MariaDB() as server, (cronward.folder / "dump.sql").open("w") as dump:
        command = [need("mysqldump"), "--no-defaults", "-h127.0.0.1", f"-P{server.port}", f"-u{USER}", f"-p{PASSWORD}"]
        reason = reason_of(cronward, "--", *command, "app", "orders", stdout=dump)
    assert reason.endswith('dump: Couldn\'t find table: "orders"')


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-av missing copy", 'link_stat "missing" failed: No such file or directory'),
        ("-av config.toml no/such/folder/", 'mkdir "no/such/folder" failed: No such file or directory'),
        ("-a rsync://127.0.0.1:{port}/files copy", "Connection refused"),
    ],
)
def test_rsync_gives_the_cause_and_not_its_summary(cronward, arguments, cause):
    assert cause in reason_of(cronward, "--", need("rsync"), *arguments.format(port=free_port()).split())


def test_curl_after_its_progress_meter(cronward):
    reason = reason_of(cronward, "--", need("curl"), f"http://127.0.0.1:{free_port()}/")
    assert reason.startswith("curl: (7) Failed to connect to 127.0.0.1")


def test_a_missing_php_script(cronward):
    assert reason_of(cronward, "--", need("php"), "gone.php") == "Could not open input file: gone.php"
