"""A PHP job prints the same, and exits the same, with the probe as without cronward."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cronward as package
from tests.support.system import need

LOOKS_AROUND = """<?php
echo json_encode([$argv, array_keys(get_defined_vars()), ob_get_level(), debug_backtrace(), error_get_last(), __LINE__,
    set_exception_handler(null), set_error_handler(null), spl_autoload_functions(), headers_sent(), PHP_BINARY,
    ini_get('open_basedir'), $_SERVER['SCRIPT_FILENAME'], $_SERVER['PHP_INI_SCAN_DIR'] ?? 0, $own ?? 0]);
"""
AT_SHUTDOWN = "<?php register_shutdown_function(function () { echo error_get_last()['type'] ?? 'none'; });"
SMALL = "ini_set('memory_limit', '8M');"
DISABLED = "register_shutdown_function,fopen,fwrite,stream_filter_register,get_cfg_var,ini_get_all,getenv"


@pytest.fixture
def compare(cronward):
    need("php")
    (cronward.folder / "before.php").write_text("<?php $own = 'global'; echo 'before';")
    (cronward.folder / "after.php").write_text("<?php echo 'after', $own ?? '';")

    def run_both(source, *command, env=None):
        (cronward.folder / "job.php").write_text(source)
        (cronward.folder / "job.php").chmod(0o755)
        environment = cronward.env | (env or {})
        bare = subprocess.run(command, cwd=cronward.folder, env=environment, capture_output=True, text=True)
        wrapped = cronward("run", "j", "--", *command, env=env)
        said = "".join(line for line in wrapped.stderr.splitlines(keepends=True) if "[ERROR] [j]" not in line)
        assert (wrapped.returncode, wrapped.stdout, said) == (bare.returncode, bare.stdout, bare.stderr)
        return wrapped.stdout

    return run_both


@pytest.mark.parametrize(
    "options",
    [
        "job.php a -d b",
        "-n -f job.php -- -x",
        "-d open_basedir=. job.php",
        "-f job.php -d open_basedir=.",
        "-d auto_prepend_file=before.php -d auto_append_file=after.php job.php",
        "-d auto_prepend_file=before.php -d auto_append_file=after.php -d open_basedir=. job.php",
        f"-d disable_functions={DISABLED} job.php",
        "-d auto_prepend_file=before.php -d disable_functions=get_cfg_var,parse_ini_string job.php",
        "-d disable_functions=function_exists job.php",
        "-d disable_classes=php_user_filter,ReflectionFunction job.php",
        "-d output_buffering=4096 -d opcache.enable_cli=1 -d allow_url_fopen=0 job.php",
    ],
)
def test_options(compare, options):
    assert "job.php" in compare(LOOKS_AROUND, "php", *options.split())


def test_ini_file(compare, cronward):
    (cronward.folder / "site.ini").write_text(f"open_basedir={cronward.folder}\nauto_prepend_file=before.php\n")
    assert compare(LOOKS_AROUND, "php", "job.php", env={"PHP_INI_SCAN_DIR": f":{cronward.folder}"}).startswith("before")


@pytest.mark.parametrize("line", ["#!/usr/bin/php -d open_basedir=.", "#!/usr/bin/env -S php -d precision=3"])
def test_script_with_an_interpreter_line(compare, line):
    assert "job.php" in compare(f"{line}\n{LOOKS_AROUND}", "./job.php", "-n")


@pytest.mark.parametrize(
    ("source", "printed"),
    [
        ("<?php ini_set('open_basedir', __DIR__); echo 'ran';", "ran"),
        ("<?php posix_setuid(65534); echo 'ran';", "ran"),
        ("<?php if (count(get_included_files()) === 1) echo 'main';", "main"),
        ("<?php ob_start(fn($text) => strtoupper($text)); echo 'ran'; exit(3);", "RAN"),
        ("<?php fclose(STDOUT); $log = fopen('/dev/null', 'w'); echo 'lost';", ""),
        ("<?php passthru('php -d open_basedir=. after.php');", "after"),
        (f"{AT_SHUTDOWN} posix_setrlimit(POSIX_RLIMIT_NOFILE, 3, 3); set_error_handler('var_dump'); exit;", "none"),
        (f"{AT_SHUTDOWN} {SMALL} for ($a = [];;) $a = [$a];", "1"),
        (f"<?php {SMALL} function again() {{ again(); }} echo 'ran'; error_reporting(0); again();", "ran"),
        ("<?php set_exception_handler(fn() => print('handled')); throw new Exception();", "handled"),
    ],
)
def test_what_scripts_do(compare, source, printed):
    assert compare(source, "php", "job.php") == printed


def test_entry_file_keeps_to_old_syntax_and_starts_nothing_on_an_old_php(tmp_path):
    entry = (Path(package.__file__).parent / "php/entry.php").read_text()
    code = re.sub(r"(?s)/\*.*?\*/", "", entry)
    since_5_4 = r"(?<![\w\]])\[|\?\?|\.\.\.|::class|\) *:(?! false)|\(\w+ \$|\b(?:fn|finally|declare|yield)\b"
    assert re.findall(since_5_4, code) == []
    (tmp_path / "entry.php").write_text(entry.replace("PHP_VERSION_ID", "50303"))  # Its other files are absent here.
    result = subprocess.run([need("php"), "entry.php"], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_php_that_is_a_wrapper_gets_no_probe(compare, cronward):
    wrapper = cronward.folder / "php"
    wrapper.write_text('#!/bin/sh\necho "$@"\n')
    wrapper.chmod(0o755)
    assert compare("<?php", "./php", "job.php") == "job.php\n"


@pytest.mark.parametrize("name", ["entry.php", "EndMarker.php"])
def test_probe_that_cannot_be_read(cronward, name):
    need("php")
    copy = cronward.folder / "lib/cronward"
    shutil.copytree(Path(package.__file__).parent, copy)
    os.unlink(copy / "php" / name)
    (cronward.folder / "job.php").write_text("<?php echo class_exists('Cronward\\Probe') ? 'probed' : 'alone';")
    command = [sys.executable, "-m", "cronward", "run", "j", "--", "php", "job.php"]
    environment = cronward.env | {"PYTHONPATH": str(copy.parent)}
    result = subprocess.run(command, cwd=cronward.folder, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "alone", "")
