"""`check` against the machine: programs, scripts, users, folders and modes."""

import json
import os
import time

import pytest

from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.machine.sources import CrontabSource
from cronward.crontab.syntax.dialects import CRONIE, DEBIAN
from cronward.host.users import user_name
from tests.support.command import CRONWARD
from tests.support.realcron import RealCron
from tests.support.system import need

FILES = {
    "good": ('#!/bin/sh\ntouch "$0.ran"\n', 0o755),
    "plain": ("#!/bin/sh\n", 0o644),
    "windows": ("#!/bin/sh\r\ntrue\r\n", 0o755),
    "marked": ("\ufeff#!/bin/sh\n", 0o755),
    "orphan": ("#!/usr/bin/no-such-shell\n", 0o755),
    "searching": ("#!/usr/bin/env no-such-shell\n", 0o755),
    "bare.php": ("<?php echo 1;\n", 0o755),
    "bare-php": ("\n<?php echo 1;\n", 0o755),
    "bare-python": ('"""A job."""\nimport sys\n', 0o755),
    "closed": ("#!/etc/passwd\n", 0o755),
    "splitting": ("#!/usr/bin/env -S no-such-shell -u\n", 0o755),
    "bare.sh": ("true\n", 0o755),
    "locking.php": ("<?php flock(fopen(__DIR__ . '/job.lock', 'c'), LOCK_EX);\n", 0o644),
}


@pytest.fixture
def faults(tmp_path):
    for name, (text, mode) in FILES.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)

    def check(text, dialect=DEBIAN):
        data = f"HOME={tmp_path}\n{text}\n".replace("@@", str(tmp_path)).encode()
        scope = Scope(dialect, None, False, time.time(), configs=[])
        found = check_crontabs({CrontabSource("-", user_name()): data}, scope)["-"]
        return [each.rule.name for each in found if each.rule.severity != "advice"]

    return check


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("no-such-program", "command-not-found"),
        ("~/absent", "command-not-found"),
        ("cd @@ && nice -n 5 ./absent", "command-not-found"),
        ("@@/good | no-such-program", "command-not-found"),
        (f"{CRONWARD} run a -- no-such-program", "command-not-found"),
        (f"{CRONWARD} run a --shell 'true; no-such-program'", "command-not-found"),
        ("@@/good http://example.org/?a=1&flush", "unquoted-ampersand"),
        ("sh @@ good", "folder-as-script"),
        ("@@/plain", "not-executable"),
        ("@@/windows", "bad-interpreter"),
        ("sh @@/windows", "bad-interpreter"),
        ("@@/marked", "bad-interpreter"),
        ("@@/orphan", "bad-interpreter"),
        ("@@/searching", "bad-interpreter"),
        ("@@/bare.php", "bad-interpreter"),
        ("@@/bare-php", "bad-interpreter"),
        ("@@/bare-python", "bad-interpreter"),
        ("@@/closed", "bad-interpreter"),
        ("@@/splitting", "bad-interpreter"),
        ("[ -x @@/windows ] && @@/windows", "bad-interpreter"),
        (f"{CRONWARD} run a -- cd @@", "bad-run-options"),
        ("@@/bare.sh", "no-interpreter-line"),
        ("sh -e @@/absent", "missing-file"),
        ("cat < @@/absent", "missing-file"),
        ("cd @@/absent && ./good", "missing-directory"),
        (f"{CRONWARD} run a --cwd @@/absent -- ./good", "missing-directory"),
        ("@@/good >> @@/absent/log", "bad-redirect"),
        ("@@/good > @@/absent/dump-$(date +\\%F)", "bad-redirect"),
        (f"{CRONWARD} run no-command", "bad-run-options"),
        (f"{CRONWARD} run a --lock-file @@/job.lock -- sh @@/locking.php", "locked-twice"),
    ],
)
def test_what_the_machine_lacks_is_found(faults, command, rule):
    assert faults(f"@daily {command}") == [rule]


@pytest.mark.parametrize(
    "command",
    [
        "./good > $HOME/out 2> /dev/null",
        "sh plain",
        "[ -x /absent/job ] && /absent/job",
        "if command -v absent; then absent; fi",
        "test -e /usr/sbin/absent || absent",
        "mkdir -p @@/new && cd @@/new && @@/good > @@/new/out",
        ". @@/plain; absent",
        "PATH=@@ good",
        "export PATH=@@; good",
        "bash -lc absent",
        "$UNKNOWN/job",
        "f() { true; }; f",
        f"{CRONWARD} run a --cwd @@ --env PATH=@@ -- good",
    ],
)
def test_a_command_that_may_work_has_no_fault_and_is_not_run(faults, tmp_path, command):
    assert faults(f"@daily {command}") == []
    assert not (tmp_path / "good.ran").exists()


def test_only_python_2s_library_on_the_path_stops_cronward(faults, tmp_path):
    (tmp_path / "encodings").mkdir()
    (tmp_path / "encodings/__init__.py").touch()
    text = f"PYTHONPATH=/absent:@@\n@daily {CRONWARD} run a -- true\n@daily true"
    assert "python-path" not in faults(text)
    (tmp_path / "UserDict.py").touch()
    assert faults(text).count("python-path") == 1


def test_the_crontabs_own_variables_are_judged(faults):
    assert faults("PATH=@@\n@daily good") == []
    assert faults("SHELL=bash\n@daily true") == ["command-not-found"]
    assert faults("HOME=/absent\n@daily true", CRONIE) == ["missing-directory"]


def test_root_checks_all_that_cron_reads_and_cron_agrees(tmp_path):
    need("php")
    with RealCron(tmp_path, zone="Asia/Tokyo") as cron:
        job = "* * * * * root true {}\n"
        for name in ("good", "dotted.cron", "open", "owned", "linked", "good.dpkg-old"):
            cron.set_cron_d(name, job.format(name))
        cron.set_cron_d("stranger", "* * * * * no-such-user true\n" + job.format("stranger"))
        cron.set_cron_d("long", "#\n" * 10_003 + job.format("long"))
        cron.set_cron_d("empty", "* * * * * root\n" + job.format("empty"))
        cron.shell("cd /etc/cron.d; chmod 666 open; chown nobody owned; ln linked .second")
        cron.write("/etc/crontab", "0 0 1 1 * root php -v\n")
        cron.write("/root/job", "#!/bin/sh\n", mode=0o700)
        cron.set_crontab("0 0 1 1 * /root/job\n0 0 1 1 * true >> /etc/log\n", user="www-data")

        result = cron.run(CRONWARD, "check", "--json")
        cron.start_daemon()
        cron.advance()

        assert [start.command for start in cron.starts()] == ["true good"]
    found = {
        (item["file"].rpartition("/")[2], item["rule"])
        for item in json.loads(result.stdout)
        if item["severity"] != "advice"
    }
    assert found == {
        ("crontab", "php-zone"),
        ("dotted.cron", "ignored-file-name"),
        ("empty", "missing-command"),
        ("linked", "ignored-file"),
        ("long", "too-many-lines"),
        ("open", "ignored-file"),
        ("owned", "ignored-file"),
        ("stranger", "unknown-user"),
        ("www-data", "not-executable"),
        ("www-data", "bad-redirect"),
    }


def test_mail_needs_a_mailer(faults):
    has_mailer = any(map(os.path.exists, ("/usr/sbin/sendmail", "/usr/lib/sendmail")))
    assert faults("MAILTO=bob\n@daily true") == ([] if has_mailer else ["no-mailer"])
    assert faults('MAILTO=""\n@daily true') == []
