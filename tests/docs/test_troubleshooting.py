"""Each message that the troubleshooting page quotes is provoked, and must come out as quoted."""

import re

from tests.support.clock import shifted
from tests.support.command import ROOT
from tests.support.system import free_port, need

# These need another user, a machine's death or an installation without extras. Their words are found in the source.
NOT_PROVOKED = (
    "Refusing the state directory …",
    "Run … crashed. …",
    "A lock on … needs a driver that is not installed",
)
FAILING_RUNS = [
    ["--", "no-such-program"],
    ["--", "/etc/passwd"],
    ["--", "./crlf"],
    ["--timeout", "0.1", "--", "sleep", "30"],
    ["--shell", "kill -9 $$"],
    ["--timout", "5m"],
    ["true"],
    [],
    ["--config", "unquoted.toml"],
    ["--config", "missing.toml"],
    ["--lock-file", "missing/lock", "--", "true"],
    ["--state-dir", "/dev/null/state", "--", "true"],
    ["--log-file", "missing/log", "--shell", "sleep 30 > /dev/null 2>&1 &"],
    ["--alert-command", "false", "--", "false"],
]


def quoted_messages():
    symptoms = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text())
    return [message for symptom in symptoms for message in re.findall(r"`(.*?)`", symptom)]


def provoke(cronward):
    """All that cronward says, on its streams and in its log."""
    folder = cronward.folder
    (folder / "crlf").write_bytes(b"#!/bin/sh\r\n")
    (folder / "crlf").chmod(0o755)
    (folder / "unquoted.toml").write_text("[defaults]\ntimeout = 5m\n")
    results = [cronward("status"), cronward("logs", "job")]
    results += [cronward("run", "job", *arguments) for arguments in FAILING_RUNS]
    cronward("run", "php", "--", need("php"), "-n", "-d", "display_errors=0", "-d", "log_errors=0", "-r", "missing();")
    with open("/dev/full", "w") as full:
        cronward("run", "full", "--", "echo", "data", stdout=full)
    cronward("run", "ping", "--heartbeat", f"http://127.0.0.1:{free_port()}/", "--", "true")

    cronward.hold("slow", "--lock-file", "shared.lock", "--warn-after", "0.01")
    cronward("run", "slow", "--", "true")
    cronward("run", "other", "--lock-file", "shared.lock", "--", "true")
    cronward("pause", "other")
    cronward("run", "other", "--", "true")
    cronward("run", "hourly", "--schedule", "@hourly", "--", "true")
    results.append(cronward("status", env=shifted(3 * 3600)))

    (folder / "spoilt").mkdir()
    (folder / "spoilt/history.db").write_text("no database" * 1000)
    results.append(cronward("run", "job", "--state-dir", "spoilt", "--", "true"))
    return cronward.log() + "".join(result.stdout + result.stderr for result in results)


def test_the_quoted_messages_are_the_real_ones(cronward):
    said = provoke(cronward)
    source = "".join(path.read_text() for path in ROOT.glob("src/cronward/**/*.py"))
    messages = quoted_messages()
    assert set(NOT_PROVOKED) < set(messages)
    wrong = [
        message
        for message in messages
        if not re.search(re.escape(message).replace("…", ".+"), source if message in NOT_PROVOKED else said)
    ]
    assert wrong == []
