"""Checks loaded for change in one transaction. Saving writes each change together with its flips and alerts."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, delete, insert, select, update

from cronward.core.times import NEVER
from cronward.monitor.errors import NoSuchCheck, TooManyChecks
from cronward.monitor.limits import MOST_CHECKS
from cronward.monitor.rules import settings
from cronward.monitor.rules.action import Action
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.storage import audit, totals
from cronward.monitor.storage.bulk import update_rows
from cronward.monitor.storage.outbox import Outbox, drop_reminders
from cronward.monitor.storage.schema import check_tags, checks, flips, pings, server

COLUMNS = tuple(checks.columns.keys())
# In order of id, so that two instances never wait for each other's rows. SQLite has one writer, and no row locks.
LOCKING = select(checks).order_by(checks.c.id).with_for_update()

_values = attrgetter(*COLUMNS)
_BY_UUID = LOCKING.where(checks.c.uuid == bindparam("uuid"))
_ABANDON = update(pings).where(pings.c.check_id == bindparam("check"), pings.c.n == bindparam("start"))
_INSERT = insert(checks).returning(checks.c.id)
_COUNT = update(server).values(n_checks=server.c.n_checks + bindparam("more")).returning(server.c.n_checks)


def new_check(given: Mapping[str, Any], now: float) -> Check:
    """A check whose first deadline counts from now, so a job that never pings is reported too."""
    address = given.get("uuid") or str(uuid.uuid4())
    unique_key = hashlib.sha1(address.replace("-", "")[:16].encode()).hexdigest()  # As Healthchecks derives it.
    check = Check(0, address, unique_key, str(uuid.uuid4()), now, counted_from=now)
    settings.apply(check, given, now)
    return check


class CheckTransaction:
    def __init__(self, connection: Connection, outbox: Outbox) -> None:
        self.connection = connection
        self.outbox = outbox
        self.earliest_wake = NEVER
        self.has_alerts = False
        self._loaded: dict[int, tuple[Change, Sequence[Any]]] = {}

    def load(self, query: Executable, **parameters: Any) -> list[Change]:
        return [self._track(row) for row in self.connection.execute(query, parameters).all()]

    def load_one(self, check_uuid: str) -> Change:
        found = self.load(_BY_UUID, uuid=check_uuid) if check_uuid.isprintable() else []
        if not found:
            raise NoSuchCheck
        return found[0]

    def lock_creation(self) -> None:
        """Until the commit no other instance creates a check, so what is missing now stays missing."""
        self.connection.execute(_COUNT, {"more": 0})

    def create(self, given: Mapping[str, Any], now: float) -> Change:
        if self.connection.execute(_COUNT, {"more": 1}).scalar_one() > MOST_CHECKS:
            self.connection.execute(_COUNT, {"more": -1})
            raise TooManyChecks
        check = new_check(given, now)
        row = dict(zip(COLUMNS[1:], _values(check)[1:], strict=True))
        check.id = self.connection.execute(_INSERT, row).scalar_one()
        self._add_tags(check)
        return self._track(_values(check))

    def delete(self, check: Check, who: str, now: float) -> None:
        del self._loaded[check.id]
        audit.add(self.connection, [(check, Action(now, who, "deleted"))])
        drop_reminders(self.connection, check, now)
        self.connection.execute(delete(checks).where(checks.c.id == check.id))
        self.connection.execute(_COUNT, {"more": -1})

    def save(self) -> None:
        self._save_checks()
        changes = [change for change, _ in self._loaded.values()]
        self._loaded.clear()
        if rows := [{"check_id": c.check.id, **flip._asdict()} for c in changes for flip in c.flips]:
            self.connection.execute(insert(flips), rows)
        if rows := [{"check": c.check.id, **run._asdict()} for c in changes for run in c.abandoned]:
            self.connection.execute(_ABANDON, rows)
        totals.save(self.connection, changes)
        if actions := [(change.check, action) for change in changes for action in change.actions]:
            audit.add(self.connection, actions)
        if alerts := [(change.check, alert) for change in changes for alert in change.alerts]:
            told = {alert: ids for change in changes for alert, ids in change.told.items()}
            self.outbox.add(self.connection, alerts, told)
            self.has_alerts = True

    def _track(self, row: Sequence[Any]) -> Change:
        if row[0] not in self._loaded:
            self._loaded[row[0]] = (Change(Check(*row), self.outbox.audience), row)
        return self._loaded[row[0]][0]

    def _save_checks(self) -> None:
        """Only the columns that changed: SQLite rewrites the index of every column that an UPDATE names."""
        alike: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
        retagged = []
        for change, before in self._loaded.values():
            check = change.check
            changed = {name: new for name, old, new in zip(COLUMNS, before, _values(check), strict=True) if old != new}
            if check.wake_at is not None and check.wake_at < self.earliest_wake:
                self.earliest_wake = check.wake_at
            if "tags" in changed:
                self.connection.execute(delete(check_tags).where(check_tags.c.check_id == check.id))
                self._add_tags(check)
                retagged.append(check.id)
            if changed:
                changed["id"] = check.id
                alike[tuple(changed)].append(changed)
        for rows in alike.values():
            update_rows(self.connection, checks, rows)
        if retagged:
            self.has_alerts |= self.outbox.retag(self.connection, retagged)

    def _add_tags(self, check: Check) -> None:
        if rows := [{"tag": tag, "check_id": check.id} for tag in set(check.tags.split())]:
            self.connection.execute(insert(check_tags), rows)
