"""States of a check that the first schema stored in another way."""

import contextlib
import dataclasses
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, insert, select

from cronward.core.alerts.policy import AlertState
from cronward.monitor.rules.check import Check
from cronward.monitor.storage import setup
from cronward.monitor.storage.check_transaction import new_check
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import checks

HANGING = AlertState("hang", "It is STUCK.").to_json()
PAUSED = {"status": "paused", "paused_by": "operator", "reason": "It was paused."}
OLD = [
    {"status": "up", "reason": "Its lock is held."},
    {"status": "down", "trouble": "failed", "reason": "ÜBER full"},
    PAUSED | {"paused_until": 2e9, "alert_state": HANGING, "recent": "sh"},
    PAUSED | {"alert_state": HANGING, "recent": "hs"},
]


def test_blocked_down_and_paused_checks_keep_their_meaning(database):
    def fill(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(setup.__file__).with_name("migrations")))
        command.upgrade(config, "0001")
        table = Table("checks", MetaData(), autoload_with=connection)
        for fields in OLD:
            row = dataclasses.asdict(new_check({}, 0)) | fields
            connection.execute(insert(table), {name: row[name] for name in table.c.keys()[1:]})

    with contextlib.closing(Database(str(database))) as opened:
        opened.write_now(fill)
        opened.write_now(setup.migrate)
        found = opened.write_now(lambda c: [Check(*row) for row in c.execute(select(checks).order_by(checks.c.id))])
    assert [(c.trouble, c.reason, c.blocked_by, c.muted, c.search_text.strip()) for c in found] == [
        (None, "", "Its lock is held.", False, ""),
        ("failed", "ÜBER full", "", False, "über full"),
        ("hung", "It is STUCK.", "", True, "it is stuck."),
        (None, "", "", False, ""),
    ]
