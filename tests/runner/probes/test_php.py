"""Real PHP, whose failures exit 0 or are logged out of sight."""

import subprocess

import pytest

from tests.support.frameworks import Blog
from tests.support.system import need

DIES = '<?php $why = strrev("tcennoc ton dluoC"); die($why);'  # Only the probe can tell that this ended early.
HIDDEN_FATAL = '<?php ini_set("display_errors", "0"); ini_set("error_log", "php.log"); send_invoices();'
HANDLER = "<?php set_exception_handler(function ($e) { %s });\n"


@pytest.fixture
def job(cronward):
    """Runs job.php with this source, and returns the run. Stdout and stderr go to one place, as under cron."""
    need("php")

    def run_job(source, command=("php", "job.php"), options=(), **popen):
        (cronward.folder / "job.php").write_text(source)
        (cronward.folder / "job.php").chmod(0o755)
        result = cronward("run", "j", *options, "--", *command, **{"stderr": subprocess.STDOUT} | popen)
        return cronward.last("j") | {"returned": result.returncode}

    return run_job


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (r'<?php @fopen("absent", "r") or die("Could not open the price list\n");', "price list"),
        ('<?php exit("ERROR: the API key is missing");', "API key"),
        ('<?php set_exception_handler(fn($e) => print($e)); throw new Exception("No rates today");', "No rates today"),
        (
            '<?php set_exception_handler(fn($e) => error_log("Error: " . $e->getMessage()));'
            ' throw new Exception("quota");',
            "quota",
        ),
        (HANDLER % "echo $e->getMessage();" + "intdiv(1, 0);", "Division by zero"),
        (HANDLER % "echo 'Oh: ', $e->getMessage();" + r'echo "Go\n"; throw new Exception("No rates");', "No rates"),
        ("<? sync_orders();", "source of job.php"),
        ("sync_orders();", "source of job.php"),
        ('<?php ob_start(); echo "Reading\n"; die(strrev("deliaf gnidaeR"));', "Reading failed"),
        (r'<?php register_shutdown_function(fn() => print("Took 2s\n")); die("Could not log in\n");', "log in"),
    ],
)
def test_failure_that_exits_0(job, source, reason):
    run = job(source)
    assert (run["outcome"], run["returned"]) == ("failed", 0)
    assert reason in run["reason"]


@pytest.mark.parametrize(
    "source",
    [
        r'<?php die("Nothing to do\n");',
        r'<?php echo "Sent 12, failed 0, errors: 0\n";',
        r'<?php echo "Could not connect, trying again\nSynced 42 orders.\n";',
        r'<?php echo "Removed 7 failed jobs and the old error log\n";',
        r'<?php echo "Could not fetch the last feed\n";',
        HANDLER % "echo 'Uncaught: ', $e->getMessage();" + r'echo "Could not fetch the last feed\n";',
        HANDLER % "echo $e->getMessage();" + r'echo "2 invalid rows were left out\n";',
        r'<?php echo "Synced\n"; echo $undefined; exit;',
        r'<?php if (!pcntl_fork()) { usleep(50000); exit; } echo "Could not fetch the last feed\n";',
    ],
)
def test_success_stays_one(job, source):
    assert job(source)["outcome"] == "success"


@pytest.mark.parametrize(
    ("source", "reason", "code"),
    [
        (HIDDEN_FATAL, "Call to undefined function send_invoices() (Error at", 255),
        ('<?php error_reporting(0); ini_set("memory_limit", "4M"); for (;;) $a = [$a, "x"];', "Allowed memory", 255),
        ("<?php error_reporting(0); register_shutdown_function(function () { exit(0); }); gone();", "gone()", 0),
        ('<?php error_reporting(0); ini_set("open_basedir", "/nowhere"); gone();', "gone()", 255),
    ],
)
def test_fatal_error_is_the_reason_wherever_it_went(job, source, reason, code):
    run = job(source)
    assert (run["outcome"], run["returned"]) == ("failed", code)
    assert reason in run["reason"]


@pytest.mark.parametrize(
    ("first_line", "command"),
    [
        ("", ["php", "-n", "-f", "job.php", "--", "-x"]),
        ("", ["php", "-c", "/dev/null", "-d", "memory_limit=1G", "-q", "job.php"]),
        ("", ["php", "-d", "auto_prepend_file=own.php", "job.php"]),
        ("", ["php", "-d", "auto_append_file=own.php", "job.php"]),
        ("", ["php", "-d", "disable_functions=putenv,ini_set,getmypid,get_cfg_var,exec", "job.php"]),
        ("#!/usr/bin/php -q\n", ["./job.php"]),
        ("#!/usr/bin/env php\n", ["nice", "./job.php"]),
        ("", ["flock", "-n", "lock", "timeout", "60", "env", "A=b", "php", "job.php"]),
        ("", ["sh", "-c", "cd /tmp && cd $HERE && php job.php >> /dev/null 2>&1"]),
        ("", ["bash", "-c", "php job.php 2>&1 | tee -a app.log"]),
    ],
)
def test_probe_reaches_php_as_people_start_it(job, cronward, first_line, command):
    (cronward.folder / "own.php").write_text("<?php\n")
    assert "Could not connect" in job(first_line + DIES, command, env={"HERE": str(cronward.folder)})["reason"]


@pytest.mark.parametrize("text", ["php job.php || true", "php job.php || php -v"])
def test_failure_that_the_line_excuses(job, text):
    assert job(DIES, ["sh", "-c", text])["outcome"] == "success"


def test_later_commands_words_are_not_the_scripts(job):
    text = "php job.php; echo 'Could not find anything to tidy'"
    assert job("<?php exit;", ["sh", "-c", text])["outcome"] == "success"


def test_without_the_probe_the_source_shows_an_early_end(job, cronward):
    (cronward.folder / "db.php").write_text('<?php $why = "refused"; die("Connection failed: " . $why);')
    run = job("<?php require __DIR__ . '/db.php';", ["php", "-d", f"open_basedir={cronward.folder}", "job.php"])
    assert run["reason"] == "Connection failed: refused"


def test_included_file_with_a_short_tag_is_named_and_not_quoted(job, cronward):
    (cronward.folder / "config.php").write_text("<?\n$pass = 'tulip';\n")
    reason = job("<?php require 'config.php';")["reason"]
    assert "source of config.php" in reason
    assert "tulip" not in reason


def test_wordpress_with_its_database_down(cronward, mariadb):
    blog = Blog(cronward.folder / "blog", mariadb)
    blog.set_events()
    line = ["run", "j", "--", "sh", "-c", "cd blog && php wp-cron.php >/dev/null 2>&1"]
    cronward(*line)
    assert cronward.last("j")["outcome"] == "success"
    blog.connect(f"localhost:{cronward.folder}/absent.sock")
    assert cronward(*line).returncode == 0
    assert cronward.last("j")["reason"] == "WordPress: Error establishing a database connection"


def test_own_success_rule_replaces_the_guess_from_wording(job):
    assert job(DIES, options=["--fail-on-output", "PANIC"])["outcome"] == "success"
    assert job("<? go();", options=["--fail-on-output", "PANIC"])["outcome"] == "failed"


def test_trust_exit_code_loads_nothing(job):
    source = "<?php echo 'Could not'; exit((int) class_exists('Cronward\\Probe'));"
    assert job(source)["returned"] == 1
    assert job(source, options=["--trust-exit-code"])["outcome"] == "success"


def test_alert_has_masked_words_but_no_data(job, cronward, webhook):
    cronward.config.write_text(f'[defaults]\nalert = ["{webhook.url}"]\n')
    run = job(DIES, stderr=subprocess.PIPE)
    assert run["reason"] == "Could not connect"
    assert "Could not connect" not in str(webhook.requests)
    assert "ended early" in str(webhook.requests)

    job("<?php")
    job('<?php echo "alice,42\\n"; die("Could not log in: " . 403);', stderr=subprocess.PIPE)
    assert "Could not log in: 403" in str(webhook.requests)
    assert "alice" not in str(webhook.requests)

    run = job(
        '<?php error_reporting(0); throw new Exception(getenv("DB_PASSWORD"));', env={"DB_PASSWORD": "Tulip7731x"}
    )
    assert "Exception" in run["reason"]
    assert "Tulip7731x" not in run["reason"]
