"""Who created, edited, paused, resumed or deleted a check."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from cronward.monitor.limits import AUDIT_KEPT
from cronward.monitor.rules.account import Account
from cronward.monitor.rules.action import Action
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.accounts import visible
from cronward.monitor.storage.schema import audit, checks


class AuditLine(NamedTuple):
    action: Action
    title: str  # The check's, at the time.
    host: str
    check_key: str | None  # None once the check is deleted.


def add(connection: Connection, done: Sequence[tuple[Check, Action]]) -> None:
    for check, action in done:
        if action.by_host and action.verb == "edited":
            # Two crontab lines of one job may undo each other's settings at every run. The latest time is enough.
            same = (audit.c[field] == getattr(action, field) for field in ("who", "verb", "detail"))
            connection.execute(delete(audit).where(audit.c.check_id == check.id, *same))
    rows = [
        {"check_id": check.id, "title": check.title, "host": "" if check.shared else check.host, **action._asdict()}
        for check, action in done
    ]
    connection.execute(insert(audit), rows)


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(delete(audit).where(audit.c.at < now - AUDIT_KEPT))


def latest(
    connection: Connection, account: Account, most: int, *, check: Check | None = None, skip: int = 0
) -> list[AuditLine]:
    query = select(audit, checks.c.unique_key).outerjoin(checks).where(*visible(account))
    if check:
        query = query.where(audit.c.check_id == check.id)
    return [
        AuditLine(Action(row.at, row.who, row.verb, row.detail, row.by_host), row.title, row.host, row.unique_key)
        for row in connection.execute(query.order_by(audit.c.id.desc()).offset(skip).limit(most))
    ]


def done_by_others(connection: Connection, check: Check, who: str) -> set[str]:
    """The verbs of what anybody else has done to the check."""
    return set(connection.scalars(select(audit.c.verb).where(audit.c.check_id == check.id, audit.c.who != who)))
