import pytest

from cronward.core.php.command import interpreter_of, is_php_name, is_too_old, probe_options, read_call


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("php job.php -d x", ("job.php", 1)),
        ("php job.php ?", ("job.php", 1)),
        ("php -q -n -c /etc/x.ini -dx=1 --define y=2 --define=z=3 job.php", ("job.php", 9)),
        ("php -qf job.php now", ("job.php", 3)),
        ("php -f job.php -d open_basedir=/srv -- -x", ("job.php", 5)),
        ("php --file=job.php", ("job.php", 2)),
        ("php -f job.php ?", None),
        ("php -d ? job.php", None),
        ("php ?", None),
        ("php -r echo job.php", None),
        ("php -l job.php", None),
        ("php --version", None),
        ("php -- job.php", None),
        ("php - job.php", None),
        ("php -d", None),
        ("php", None),
    ],
)
def test_read_call(line, call):
    assert read_call([None if word == "?" else word for word in line.split()]) == call


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("#!/usr/bin/php", ["/usr/bin/php"]),
        ("#! /usr/bin/php8.2 -d a=b ", ["/usr/bin/php8.2", "-d a=b"]),
        ("#!/usr/bin/env php", ["php"]),
        ("#!/usr/bin/env -S php -d a=b", ["php", "-d", "a=b"]),
        ("#!/usr/bin/env php -q", []),
        ("#!/usr/bin/php\r", []),
        ("#!/usr/bin/php-cgi", []),
        ("#!/opt/php/bin/python", []),
        ("<?php", []),
    ],
)
def test_interpreter_of(line, words):
    assert interpreter_of(f"{line}\n<?php") == words


def test_names_and_versions():
    assert all(map(is_php_name, ["php", "/usr/bin/php8.2", "php82", "php8.2-cli", "php-cli", "ea-php81"]))
    assert not any(map(is_php_name, ["php-cgi", "phpunit", "php-fpm8.2", "job.php", "/opt/php/run"]))
    assert all(map(is_too_old, ["/usr/bin/php5", "/usr/bin/php7.3", "/opt/plesk/php/5.6/bin/php", "/ea-php72/php"]))
    assert not any(map(is_too_old, ["/usr/bin/php", "/usr/bin/php7.4", "/opt/plesk/php/8.5/bin/php"]))


def test_path_that_an_ini_value_cannot_hold():
    assert 'auto_prepend_file="/my apps/entry.php"' in probe_options("/my apps/entry.php", "1")
    assert probe_options("/a${HOME}/entry.php", "1") == []
