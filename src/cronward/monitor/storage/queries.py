"""What the API, the badges and the metrics read."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, case, func, select

from cronward.monitor.errors import InvalidSetting, NoSuchCheck
from cronward.monitor.limits import PINGS_KEPT
from cronward.monitor.rules.check import RANKS, Check
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.schema import check_tags, checks, flips, pings, server

PAGE = 500
MOST_FLIPS = 10_000

Rows = Sequence[Row[*tuple[Any, ...]]]


class Tally(NamedTuple):
    total: int
    late: int
    down: int


async def in_pages(database: Database, query: Select[*tuple[Any, ...]]) -> AsyncIterator[Rows]:
    """The rows of a query on `checks` that selects the id, without ever holding them all."""

    def page(connection: Connection, after: int) -> Rows:
        return connection.execute(query.where(checks.c.id > after).order_by(checks.c.id).limit(PAGE)).all()

    after = 0
    while rows := await database.read(partial(page, after=after)):
        yield rows
        after = rows[-1].id


def tagged(tag: str) -> ColumnElement[bool]:
    return select(check_tags).where(check_tags.c.tag == tag, check_tags.c.check_id == checks.c.id).exists()


def check_where(connection: Connection, column: str, value: str) -> Check:
    query = select(checks).where(checks.c[column] == value)
    row = connection.execute(query).first() if value.isprintable() else None
    if row is None:
        raise NoSuchCheck
    return Check(*row)


def pings_of(connection: Connection, check: Check) -> Rows:
    columns = [column for column in pings.c if column.name != "body"]
    query = select(*columns, pings.c.body.is_not(None).label("has_body")).where(_kept(check))
    return connection.execute(query.order_by(pings.c.n.desc())).all()


def body_of(connection: Connection, check: Check, n: int) -> bytes | None:
    body: bytes | None = connection.scalar(select(pings.c.body).where(_kept(check), pings.c.n == n))
    return body


def flips_of(connection: Connection, check: Check, start: float, end: float) -> Rows:
    query = select(flips).where(flips.c.check_id == check.id, flips.c.at >= start, flips.c.at < end)
    query = query.where(flips.c.status != "missed")
    return connection.execute(query.order_by(flips.c.id.desc()).limit(MOST_FLIPS)).all()


def tags_down(connection: Connection) -> dict[str, bool]:
    """Every tag, and whether a check that has it is down."""
    query = select(check_tags.c.tag, func.min(checks.c.rank)).join(checks).group_by(check_tags.c.tag)
    return {tag: rank == 0 for tag, rank in connection.execute(query.order_by(check_tags.c.tag))}


def tally(connection: Connection, tag: str | None, now: float) -> Tally:
    """Of the checks with a tag, or of all."""
    among = [checks.c.id.in_(select(check_tags.c.check_id).where(check_tags.c.tag == tag))] if tag else []
    is_late, is_down = case((late(connection, now), 1)), case((checks.c.status == "down", 1))
    counts = select(func.count(checks.c.id), func.count(is_late), func.count(is_down))
    return Tally(*connection.execute(counts.where(*among)).one())


def late(connection: Connection, now: float) -> ColumnElement[bool]:
    """`Check.is_late` as a condition. The few due checks that have an open run are judged here, one by one."""
    due = (checks.c.rank == RANKS["up"]) & checks.c.due_at.is_not(None) & (checks.c.due_at <= now)
    running = connection.execute(select(checks).where(due, checks.c.open_runs != ""))
    waited_for = [row.id for row in running if not Check(*row).is_late(now)]
    return due & checks.c.id.not_in(bindparam(None, waited_for, expanding=True, literal_execute=True))


def refuse_taken_slug(connection: Connection, slug: str, own_uuid: str) -> None:
    """Pings by slug are refused while two checks have it."""
    others = select(checks).where(checks.c.slug == slug, checks.c.uuid != own_uuid)
    if slug and (row := connection.execute(others.limit(1)).first()):
        raise InvalidSetting("slug", "is taken", f"The check {Check(*row).title} has this slug. Choose another.")


def badge_secret(connection: Connection) -> str:
    secret: str = connection.execute(select(server.c.badge_secret)).scalar_one()
    return secret


def _kept(check: Check) -> ColumnElement[bool]:
    return (pings.c.check_id == check.id) & (pings.c.n > check.n_pings - PINGS_KEPT)
