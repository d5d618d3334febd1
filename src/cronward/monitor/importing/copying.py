"""Copies a project's checks into the database, beside a monitor that may be running."""

import contextlib
import tempfile
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from cronward.core.errors import CronwardError
from cronward.monitor.importing.healthchecks import Item, Project
from cronward.monitor.importing.translation import (
    IMPORTER,
    ForeignCheck,
    Integration,
    has_other_state,
    read_check,
    read_integrations,
    take_state,
    title_of,
)
from cronward.monitor.rules import settings
from cronward.monitor.rules.action import Action, edited_fields
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.downtime import NEVER_RAN
from cronward.monitor.storage import audit, setup
from cronward.monitor.storage.check_transaction import LOCKING, CheckTransaction
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.outbox import Outbox
from cronward.monitor.storage.schema import checks

BATCH = 50  # Checks in one transaction. The monitor's pings wait for each.

Effect = Literal["new", "updated", "unchanged", "refused"]


class Copied(NamedTuple):
    """What became of one check."""

    title: str
    effect: Effect
    remark: str = ""  # For a refused one, why.
    foreign: ForeignCheck | None = None


def copy_project(database: Database, project: Project, *, write: bool) -> list[Copied]:
    """Without `write`, the same is done and undone, so the results are those that writing would have."""
    if not (write or database.exists):
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Database(f"{folder}/trial.db")) as empty:
            return copy_project(empty, project, write=True)
    if write:
        setup.prepare_for_command(database)
    integrations = read_integrations(project.integrations)
    uuids = {str(item.get("ping_url")).rpartition("/")[2] for item in project.checks}

    def copy_batch(connection: Connection, items: Sequence[Item]) -> list[Copied]:
        with connection.begin_nested() as savepoint:
            setup.migrate(connection)
            setup.add_server_row(connection, NEVER_RAN)
            transaction = CheckTransaction(connection, Outbox([], ""))
            transaction.lock_creation()
            results = [_copy(transaction, item, integrations, uuids) for item in items]
            transaction.save()
            if not write:
                savepoint.rollback()
        return results

    results = []
    for first in range(0, len(project.checks), BATCH):
        began = time.monotonic()
        results += database.write_now(partial(copy_batch, items=project.checks[first : first + BATCH]))
        time.sleep(min(time.monotonic() - began, 0.2))  # SQLite has no queue, so the monitor needs a gap to get in.
    return results


def _copy(
    transaction: CheckTransaction, item: Item, integrations: dict[str, Integration], uuids: Collection[str]
) -> Copied:
    title, now = title_of(item), time.time()
    try:
        foreign = read_check(item, integrations)
        found = transaction.load(LOCKING.where(checks.c.uuid == foreign.uuid))
        if not found or found[0].check.slug != foreign.settings.get("slug", ""):
            _refuse_taken_slug(transaction.connection, foreign, uuids)
        if found:
            return Copied(title, *_update(transaction.connection, found[0], foreign, now), foreign)
        change = transaction.create(foreign.settings | {"uuid": foreign.uuid}, now)
    except CronwardError as error:
        return Copied(title, "refused", str(error))
    take_state(change, foreign, now)
    change.actions.append(Action(now, IMPORTER, "created"))
    return Copied(title, "new", "", foreign)


def _update(connection: Connection, change: Change, foreign: ForeignCheck, now: float) -> tuple[Effect, str]:
    """What has happened here since the last import is newer than what Healthchecks knows, and stays."""
    check = change.check
    done_here = audit.done_by_others(connection, check, IMPORTER)
    fields = edited_fields(check, foreign.settings)
    keeps_settings = bool(done_here & {"created", "edited"} or check.host)
    takes_state = has_other_state(check, foreign) and not (check.n_pings or done_here & {"paused", "resumed"})
    changed = [] if keeps_settings or not fields else [fields]
    if changed:
        settings.apply(check, foreign.settings, now)
    if takes_state:
        take_state(change, foreign, now)
        changed.append("state")
    if changed:
        change.actions.append(Action(now, IMPORTER, "edited", ", ".join(changed)))
    remarks = [f"Changed: {', '.join(changed)}."] if changed else []
    remarks += [f"It was set up or edited here, so it keeps its own {fields}."] if keeps_settings and fields else []
    return "updated" if changed else "unchanged", " ".join(remarks)


def _refuse_taken_slug(connection: Connection, foreign: ForeignCheck, uuids: Collection[str]) -> None:
    """Two checks of the project may share one, as they did there. A job that already pings here must keep its own."""
    slug = foreign.settings.get("slug")
    for row in connection.execute(select(checks).where(checks.c.slug == slug)).all() if slug else ():
        if row.uuid not in uuids:
            raise CronwardError(
                f"The monitor's check {Check(*row).title} has its slug, {slug}. Change one, and import again."
            )
