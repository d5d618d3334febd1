import pytest

from cronward.core.php.endings import ScriptRun, hidden_failure
from cronward.core.php.report import ScriptEnd, ending_of, read_records
from cronward.core.verdict import Printed

EARLY = ScriptEnd(early=True)
PAGE = '<html><body id="error-page">\n<div class="wp-die-message">%s</div></body></html>'


def quote(stdout, ending=EARLY, source="<?php", stderr="", echoed_later=()):
    script = ScriptRun(ending, lambda: {"/job.php": source}, echoed_later)
    evidence = hidden_failure(script, [Printed(stderr, is_stderr=True), Printed(stdout)])
    return evidence and (evidence.quote or evidence.reason)


def test_last_line_counts_only_after_an_early_end():
    assert quote("Reading<br>Could not log in<br>\n") == "Could not log in"
    assert quote("Could not log in", ScriptEnd()) is None
    assert quote("Could not log in", None) is None


def test_trace_and_warnings_are_not_the_last_line():
    assert quote("Error: no rates\n#0 /job.php(3): go()\n#1 {main}") == "Error: no rates"
    assert quote("PHP Warning:  fopen(x): Failed to open stream in /job.php on line 2\n") is None


def test_stderr_counts_unless_stdout_ends_well():
    assert quote("Starting\n", stderr="Cannot log in\n") == "Cannot log in"
    assert quote("Synced 4 orders\n", stderr="Cannot log in\n") is None


def test_records_are_not_messages():
    assert quote('{"status":"ok"}\n{"status":"failed"}\n') is None


def test_later_commands():
    assert quote("Cannot log indone\n", echoed_later=["done"]) == "Cannot log in"
    assert quote("Cannot log in\n", echoed_later=None) is None


@pytest.mark.parametrize(
    ("source", "stdout", "found"),
    [
        (r'die("Cannot read the feed\nSee the manual");', "Cannot read the feed\nSee the manual", True),
        ('echo "Query failed: $why"; exit;', "Query failed: syntax\nSELECT 1\n", True),
        ('die("Error: " . $why);', "Error: row 3\nSynced 4 orders\n", False),
        ('echo "Could not connect"; retry(); die("Could not connect");', "Could not connect\n4\n", False),
        ('mysqli_connect(host()) or die("Hoppla");', "Hoppla", True),
        ('$rows or die("Hoppla");', "Hoppla", False),
    ],
)
def test_source_shows_the_early_end(source, stdout, found):
    assert bool(quote(stdout, None, f"<?php {source}")) == found


def test_wordpress_page():
    assert quote(PAGE % "<h1>Under&nbsp;repair</h1>", None) == "WordPress: Under repair"
    assert quote(PAGE % "Done") is None


@pytest.mark.parametrize("source", ["<? go();", "\ufeff<?\r\ngo();", "<? php go();", "#!/usr/bin/php\n<? go();"])
def test_printed_source(source):
    printed = source.removeprefix("#!/usr/bin/php\n")
    assert "source of job.php" in quote(printed, ScriptEnd(), source)
    assert quote('<?xml version="1.0"?>', ScriptEnd(), source) is None


def test_report_with_stray_lines():
    data = b"noise\n\xff\n1 end early=zz\n0 end early=31 files=2f61002f62\n"
    assert [(number, ending_of(fields)) for number, _, fields in read_records(data)] == [
        (0, ScriptEnd(early=True, files=("/a", "/b")))
    ]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('try { go(); } catch (Exception $e) { echo "Error: {$e->getMessage()}"; }\n?>\n', True),
        ("try { go(); } catch (A $e) { echo $e->getMessage(); } catch (B $e) {} finally { tidy(); }", True),
        ('if (!go()) { echo "Error: ", $why; return; } more();', True),
        ('foreach ($all as $one) { try { go(); } catch (Exception $e) { echo "Error: ", $e->getMessage(); } }', False),
        ('function one() { echo "Error: ", $why; return; } each_one();', False),
    ],
)
def test_early_end_without_an_exit(source, found):
    assert bool(quote("Error: quota\n", ScriptEnd(), f"<?php {source}")) == found


@pytest.mark.parametrize(
    ("handler", "last_line", "found"),
    [
        ('echo "Oh dear: ", $e->getMessage();', "Oh dear: quota", True),
        ('echo get_class($e), ": ", $e->getMessage();', "QuotaException: quota", True),
        ("echo $e->getMessage();", "No rates today", True),
        ("echo $e->getMessage();", "Synced 4 orders", False),
        ('echo "Oh dear: ", $e->getMessage();', "Skipped: No rates today", False),
    ],
)
def test_output_shows_that_the_handler_ran(handler, last_line, found):
    source = f'<?php\nset_exception_handler(function ($e) {{ {handler} }});\nthrow new Exception("No rates today");'
    assert bool(quote(f"Starting\n{last_line}\n", ScriptEnd(handler="2 2 /job.php"), source)) == found
