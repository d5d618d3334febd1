"""Crontabs that a release adopted or installed."""

import re
import subprocess

import pytest

from tests.released.stored import FOLDER, MADE_AT, PROGRAM
from tests.support.clock import set_to
from tests.support.command import CRONWARD

# Stands for each program in the crontab, and notes how it was called.
STAND_IN = '#!/bin/sh\necho "$0 [$*] in $PWD, MODE=$MODE, input: $(cat)" >> "$APP/calls"\n'


@pytest.fixture
def local(cronward, release):
    """Gives a fixture's text with this test's folder and the current command in it."""

    def read(name):
        text = release.text(name).replace(FOLDER, str(cronward.folder)).replace(PROGRAM, CRONWARD)
        return text.replace("/var/lib/cronward", str(cronward.folder))

    return read


def rewrite(cronward, text, command, *options):
    crontab = cronward.folder / "crontab"
    crontab.write_text(text)
    result = cronward(command, crontab, "--write", "--dialect", "debian", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    return crontab.read_text()


def fire(cronward, crontab):
    """Run each line once, the way cron does, and return what they printed."""
    env, printed = cronward.env | {"SHELL": "/bin/sh"}, ""
    for line in crontab.splitlines():
        if variable := re.fullmatch(r"(\w+)=(.*)", line):
            env[variable[1]] = variable[2]
        elif job := re.fullmatch(r"(?:@\w+|[\d*]\S*(?: \S+){4})\s(.*)", line):
            script, *lines = (part.replace(r"\%", "%") for part in re.split(r"(?<!\\)%", job[1]))
            command = [env["SHELL"], "-c", script]
            printed += subprocess.check_output(command, input="\n".join(lines), env=env, cwd=cronward.folder, text=True)
    return printed


def test_undo_restores_every_line(cronward, local):
    assert rewrite(cronward, local("adopted.crontab"), "adopt", "--undo") == local("original.crontab")


def test_no_line_is_adopted_twice(cronward, local):
    assert rewrite(cronward, local("adopted.crontab"), "adopt") == local("adopted.crontab")


def test_the_adopted_lines_do_what_the_originals_did(cronward, local):
    original, calls = local("original.crontab"), cronward.folder / "calls"
    (cronward.folder / "bin").mkdir()
    for name in set(re.findall(r"bin/([\w-]+)", original)):
        (cronward.folder / "bin" / name).write_text(STAND_IN)
        (cronward.folder / "bin" / name).chmod(0o755)
    fire(cronward, original)
    expected = calls.read_text()
    calls.unlink()
    fire(cronward, local("adopted.crontab"))
    assert calls.read_text() == expected
    assert expected.count("[") >= local("adopted.crontab").count("# adopted") > 20


def test_the_installed_lines_run_their_jobs(cronward, local):
    cronward.config.write_text(local("install.toml"))
    (cronward.folder / "blog.toml").write_text(local("install-blog.toml"))
    cronward.env |= set_to(MADE_AT)
    assert fire(cronward, local("installed.crontab").partition("\n")[2]) == "synced\nreported\npublished\n"


@pytest.mark.parametrize(
    ("options", "replaced", "kept"),
    [((), ("sync-orders", "tokyo-report"), "publish"), (("--block", "blog"), ("publish",), "sync-orders")],
)
def test_install_replaces_its_own_block_and_no_other(cronward, local, options, replaced, kept):
    before = local("installed.crontab")
    cronward.config.write_text('[jobs.newcomer]\nschedule = "@daily"\ncommand = ["true"]\n')
    after = rewrite(cronward, before, "install", *options)
    assert (after.count("# BEGIN"), after.count("# END"), after.count("run newcomer")) == (2, 2, 1)
    assert [job for job in replaced if f"run {job} " in after] == []
    assert after.startswith(before.partition("# BEGIN")[0])
    assert re.search(f".* run {kept} .*", before)[0] in after.splitlines()
