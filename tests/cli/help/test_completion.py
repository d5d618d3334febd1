"""Completion, by pressing Tab in the real shells."""

import os
import pty
import select
import subprocess
from pathlib import Path

import pytest

from cronward.cli.help.declarations import declared
from cronward.cli.help.suggestions import split_line, suggest
from cronward.cli.main import COMMANDS
from tests.support.command import CRONWARD
from tests.support.system import need, wait_for

PROMPT = "READY>"
# How to start each shell bare, and what loads the completion as the examples install it.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(cronward completion bash); PS1=READY'> '"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "mkdir site; cronward completion zsh > site/_cronward; fpath=($PWD/site $fpath);"
        " autoload compinit; compinit -u -D; bindkey -e; PS1=READY'> '",
    ),
    "zsh, sourced": (
        ["zsh", "-f", "-i"],
        "autoload compinit; compinit -u -D; source <(cronward completion zsh); bindkey -e; PS1=READY'> '",
    ),
    "fish": (
        ["fish", "--no-config", "--private", "-i"],
        "set fish_autosuggestion_enabled 0; fish_default_key_bindings; cronward completion fish | source;"
        " function fish_prompt; echo READY'> '; end",
    ),
}
# What is typed after `cronward`, and the last word after one Tab.
TABS = {
    "hist": "history",
    "--vers": "--version",
    "run x --kill": "--kill-after",
    "run x --leftovers w": "wait",
    "run x --leftovers=k": "--leftovers=kill",
    "run x --tz Europe/Berl": "Europe/Berlin",
    "check --dialect cr": "cronie",
    "check --user roo": "root",
    "logs sync": "sync-orders",
    "logs --follow sync": "sync-orders",
    "status sync-orders conf": "configured",
    "history shop:im": "shop:import",
    "history 'shop:im": "shop:import",
    "logs --state-dir other else": "elsewhere",
    "logs sync-orders sync": "sync",
    "run x --env-file my": "my site.env",
    "run x --env-file=my": "--env-file=my site.env",
    "run x --cwd sy": "syncs",
    "run x --timeout my": "my",
    "run x -- recor": "record",
    "run x -- cat my": "my site.env",
}


class Terminal:
    def __init__(self, command, environment, folder):
        self._keyboard, screen = pty.openpty()
        self._shell = subprocess.Popen(
            [need("setsid"), "--ctty", need(command[0]), *command[1:]],
            stdin=screen, stdout=screen, stderr=screen, env=environment, cwd=folder,
        )  # fmt: skip
        os.close(screen)

    def type(self, keys, until):
        """Type, and wait for `until` on the screen and then for the prompt."""
        shown = bytearray()

        def is_ready():
            while select.select([self._keyboard], [], [], 0)[0]:
                shown.extend(os.read(self._keyboard, 1 << 16))
            return PROMPT in shown.decode(errors="replace").partition(until)[2]

        os.write(self._keyboard, keys.encode())
        wait_for(is_ready)

    def close(self):
        self._shell.kill()
        self._shell.wait()
        os.close(self._keyboard)


@pytest.fixture
def jobs(cronward):
    cronward("run", "sync-orders", "--", "true")
    cronward("run", "shop:import", "--", "true")
    cronward("run", "elsewhere", "--state-dir", "other", "--", "true")
    cronward.config.write_text('[jobs.configured]\ncommand = ["true"]\n')
    return cronward


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_the_real_shell(jobs, shell):
    folder = jobs.folder
    for name in ("bin", "syncs"):
        (folder / name).mkdir()
    for name in ("my site.env", "sync.php"):
        (folder / name).touch()
    record = folder / "bin/record"
    record.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > words\necho RECORDED\n')
    record.chmod(0o755)
    (folder / "bin/cronward").symlink_to(CRONWARD)
    (folder / "home/.local/share/fish/generated_completions").mkdir(parents=True)  # Or fish reads every man page.
    environment = jobs.env | {"PATH": f"{folder}/bin:/usr/bin:/bin", "HOME": f"{folder}/home", "TERM": "dumb"}
    command, load = SHELLS[shell]
    terminal = Terminal(command, environment, folder)
    expected = {"hist": "history"} if shell == "zsh, sourced" else TABS
    completed = {}
    try:
        terminal.type(f"{load}; record\r", "RECORDED")
        for typed in expected:
            terminal.type(f"cronward {typed}\t\x01record \r", "RECORDED")  # Ctrl-A goes to the start of the line.
            completed[typed] = (folder / "words").read_text().splitlines()[-1].rstrip("/")
    finally:
        terminal.close()
    assert completed == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_offered_with_its_description(command):
    offered = suggest([command, "--"]).words
    assert {argument.flag for argument in declared(command).arguments if argument.flag} | {"--help"} == set(offered)
    assert all(text and "\n" not in text for text in offered.values())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cronward ", ["cronward", ""]),
        ("cronward run x --shell 'a b' --q", ["cronward", "run", "x", "--shell", "a b", "--q"]),
        ('cronward logs "sy', ["cronward", "logs", "sy"]),
        ("cronward check my\\ ", ["cronward", "check", "my "]),
    ],
)
def test_a_line_is_split_as_the_shell_would(line, words):
    assert split_line(line) == words


def test_listing_jobs_changes_nothing(jobs):
    def files():
        return {path: path.stat().st_mtime_ns for path in [jobs.folder, *jobs.folder.rglob("*")]}

    before = files()
    listed = jobs("completion", "--suggest", "cronward logs ").stdout.split()
    assert listed == ["words", "configured", "shop:import", "sync-orders"]
    assert jobs("completion", "--suggest", "cronward logs --state-dir new ").stdout.split() == ["words", "configured"]
    assert files() == before


def test_a_folder_that_is_no_job_and_a_broken_config_never_reach_the_command_line(jobs):
    Path(jobs.state, "jobs", "$(reboot)").mkdir()
    jobs.config.write_text("[jobs.\n")
    result = jobs("completion", "--suggest", "cronward logs ")
    assert (result.stdout.split(), result.stderr) == (["words", "shop:import", "sync-orders"], "")


@pytest.mark.parametrize("arguments", [[], ["tcsh"]])
def test_a_missing_or_unknown_shell_is_refused_with_the_choices(cronward, arguments):
    result = cronward("completion", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert all(shell in result.stderr for shell in ("bash", "zsh", "fish"))
