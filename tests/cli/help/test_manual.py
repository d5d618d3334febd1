import subprocess

import pytest

from cronward.cli.help.declarations import declared
from cronward.cli.help.topics import TOPICS
from cronward.cli.main import COMMANDS
from tests.support.system import need


@pytest.fixture
def page(cronward):
    path = cronward.folder / "man/man1/cronward.1"
    path.parent.mkdir(parents=True)
    path.write_text(cronward("manual").stdout, encoding="ascii")
    return path


def test_groff_finds_no_fault(page):
    result = subprocess.run([need("groff"), "-t", "-man", "-ww", "-z", "-Tutf8", page], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_man_shows_every_option_and_examples_that_can_be_copied(page):
    environment = {"PATH": "/usr/bin:/bin", "MANPATH": str(page.parents[1]), "MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    shown = subprocess.check_output([need("man"), "cronward"], env=environment, text=True)
    lines, text = [line.strip() for line in shown.splitlines()], " ".join(shown.split())
    for command in map(declared, COMMANDS):
        assert set(command.examples + command.synopses) <= set(lines)
        for argument in command.arguments:
            assert f"{argument.usage} {argument.help}".replace("`", "") in text
    for topic in TOPICS:
        assert all(term in text for term in topic.entries)


def test_apropos_can_index_it(page):
    assert "cronward - make any cron job safe" in subprocess.check_output([need("lexgrog"), page], text=True)
