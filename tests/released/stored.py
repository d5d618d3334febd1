"""What the script that makes the fixtures and the tests that open them agree on."""

import json
import os
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest

FIXTURES = Path(__file__).with_name("fixtures")

MADE_AT = "2026-09-20T03:00:01Z"
OPENED_AT = "2026-09-20T03:10:00Z"

# These stand in the fixtures for a folder, a program and a webhook, which each test replaces with its own.
FOLDER = "/srv/shop"
PROGRAM = "/usr/local/bin/cronward"
WEBHOOK = "json://webhook.invalid/hook"

BASE_URL = "http://monitor.invalid"  # Only ever shown.
OPEN_RUN = "0b5e7a52-6f0c-4d0e-9d53-3c1f6a2b7e11"

# It fails while ALERTS is not set. Its text is the same on every machine, and so is its id in the monitor.
CHANNEL = '{ echo "== $CRONWARD_KIND $CRONWARD_JOB"; cat; echo; } >> "$ALERTS"'


class Release:
    """The fixtures of one release."""

    def __init__(self, name):
        self.folder = FIXTURES / name

    def text(self, name):
        return (self.folder / name).read_text()

    def json(self, name):
        return json.loads(self.text(name))


def fallback_folder(state):
    """Where released versions keep the records that a state directory's history could not take."""
    return Path(f"/dev/shm/cronward-{os.geteuid()}-{zlib.crc32(os.fsencode(state)):08x}")


def replay(monitor, ping):
    target = ping["target"].replace("PING_KEY", monitor.ping_key)
    return monitor.http.request(ping["method"], target, headers=ping["headers"], content=ping["body"])


def load_sqlite(path, dump):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(dump)
    path.chmod(0o600)


def assert_kept(found, shown, changeable=()):
    """Each item has the fields that the release showed, with the same values. It may have gained others."""
    assert len(found) == len(shown)
    for now, then in zip(found, shown, strict=True):
        kept = {field: value for field, value in then.items() if field not in changeable}
        # A dump may round the last digit of a duration.
        assert {field: now[field] for field in kept} == {
            field: pytest.approx(value) if isinstance(value, float) else value for field, value in kept.items()
        }


def alerts_in(path):
    """The kind and the job of each alert that CHANNEL took."""
    return re.findall(r"(?m)^== (.*)", path.read_text()) if path.exists() else []
