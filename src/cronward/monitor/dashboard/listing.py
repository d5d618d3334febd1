"""The list of checks: trouble first, filtered, and one page at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, Connection, Select, and_, bindparam, false, func, select
from starlette.datastructures import QueryParams

from cronward.core.text import one_line
from cronward.monitor.dashboard.concealment import found_by_secrets
from cronward.monitor.numbers import whole_number
from cronward.monitor.rules.account import Account
from cronward.monitor.rules.check import RANKS, Check
from cronward.monitor.storage.accounts import visible
from cronward.monitor.storage.queries import late
from cronward.monitor.storage.schema import check_tags, checks, server

PAGE_SIZE = 50
STATES = ("down", "late", "new", "up", "paused")
MOST_TAGS_SHOWN = 30
MOST_TERMS = 8  # Of each kind: words searched for, and tags chosen.
LONGEST_SEARCH = 200
FEW_MATCHES = 500

Condition = ColumnElement[bool]


@dataclass(frozen=True)
class Filter:
    """What the reader asked for, as it stands in the address."""

    search: str = ""
    tags: tuple[str, ...] = ()
    host: str = ""
    state: str = ""
    page: int = 1

    @classmethod
    def parse(cls, query: QueryParams) -> Self:
        tags = dict.fromkeys(one_line(tag) for tag in query.getlist("tag") if tag)
        return cls(
            search=one_line(query.get("q", ""), LONGEST_SEARCH),
            tags=tuple(tags)[:MOST_TERMS],
            host=one_line(query.get("host", "")),
            state=query["state"] if query.get("state") in STATES else "",
            page=whole_number(query.get("page", "")) or 1,
        )

    @property
    def words(self) -> list[str]:
        return self.search.casefold().split()[:MOST_TERMS]

    def link(self, page: int = 1, **changes: Any) -> str:
        """The address of a page of this list, with some changes. It follows the monitor's root."""
        wanted = replace(self, **changes)
        fields = {"q": wanted.search, "tag": wanted.tags, "host": wanted.host, "state": wanted.state}
        fields["page"] = str(page) if page > 1 else ""
        query = urlencode({name: value for name, value in fields.items() if value}, doseq=True)
        return f"/?{query}" if query else "/"

    def with_tag(self, tag: str) -> str:
        return self.link(tags=tuple(dict.fromkeys((*self.tags, tag))))

    def without_tag(self, tag: str) -> str:
        return self.link(tags=tuple(other for other in self.tags if other != tag))


@dataclass(frozen=True)
class Listing:
    overall: dict[str, int]  # How many checks are in each state,
    counts: dict[str, int]  # and how many of them match the search, the tags and the host.
    total: int  # How many match the state too.
    page: int
    checks: list[Check]
    tags: list[str]  # To choose from.
    has_more_tags: bool

    @property
    def skipped(self) -> int:
        return (self.page - 1) * PAGE_SIZE


def load(connection: Connection, account: Account, wanted: Filter, now: float) -> Listing:
    states = _state_conditions(connection, now)
    in_sight, asked = visible(account), _matching(wanted)
    if not all(map(account.sees_tag, wanted.tags)):
        asked.append(false())
    if wanted.words and not account.may_do_all:
        unfound = found_by_secrets(connection, account, in_sight + asked, wanted.words)
        asked.append(checks.c.id.not_in(bindparam(None, unfound, expanding=True, literal_execute=True)))
    overall = _count_matching(connection, states, in_sight) if in_sight else _count_all(connection, states)
    matching = _narrow(connection, in_sight + asked)
    counts = _count_matching(connection, states, matching) if asked else overall

    sections = [(and_(states[state], *matching), counts[state]) for state in STATES if wanted.state in ("", state)]
    total = sum(count for _, count in sections)
    page = min(wanted.page, max(total - 1, 0) // PAGE_SIZE + 1)
    found = _page(connection, sections, (page - 1) * PAGE_SIZE)

    most = MOST_TAGS_SHOWN + 1
    tags = _most_used_tags(connection, most, in_sight) if in_sight else _first_tags(connection, most)
    has_more = len(tags) > MOST_TAGS_SHOWN
    offered = set(_most_used_tags(connection, MOST_TAGS_SHOWN, in_sight) if has_more else tags) - set(wanted.tags)
    return Listing(
        overall, counts, total, page, found, sorted(filter(account.sees_tag, offered), key=str.casefold), has_more
    )


def _state_conditions(connection: Connection, now: float) -> dict[str, Condition]:
    stored = {status: checks.c.rank == rank for status, rank in RANKS.items()}
    is_late = late(connection, now)
    conditions = stored | {"late": is_late, "up": stored["up"] & ~is_late}
    return {state: conditions[state] for state in STATES}


def _matching(wanted: Filter) -> list[Condition]:
    return [
        *(checks.c.search_text.contains(word, autoescape=True) for word in wanted.words),
        *(checks.c.id.in_(select(check_tags.c.check_id).where(check_tags.c.tag == tag)) for tag in wanted.tags),
        *([(checks.c.host == wanted.host) & ~checks.c.shared] if wanted.host else []),
    ]


def _narrow(connection: Connection, matching: list[Condition]) -> list[Condition]:
    """A search reads every check. If it finds few, their ids stand in for it, so that it is done only once."""
    if not matching:
        return []
    ids = connection.scalars(select(checks.c.id).where(*matching).limit(FEW_MATCHES + 1)).all()
    return [checks.c.id.in_(ids)] if len(ids) <= FEW_MATCHES else matching


def _count_all(connection: Connection, states: dict[str, Condition]) -> dict[str, int]:
    """Most checks are up, so those are not counted: they are the rest."""
    counted = (
        select(func.count()).where(condition).scalar_subquery().label(state)
        for state, condition in states.items()
        if state != "up"
    )
    counts: dict[str, int] = connection.execute(select(server.c.n_checks, *counted)).one()._asdict()
    total = counts.pop("n_checks")
    return counts | {"up": total - sum(counts.values())}


def _count_matching(connection: Connection, states: dict[str, Condition], matching: list[Condition]) -> dict[str, int]:
    counted = (func.count().filter(condition).label(state) for state, condition in states.items())
    return connection.execute(select(*counted).where(*matching)).one()._asdict()


def _page(connection: Connection, sections: list[tuple[Condition, int]], skip: int) -> list[Check]:
    """One page across the sections, each a condition and the number of checks that meet it."""
    found: list[Check] = []
    for condition, count in sections:
        if skip < count and len(found) < PAGE_SIZE:
            ids = select(checks.c.id).where(condition).order_by(checks.c.sort_name, checks.c.id)
            found += _fetch(connection, ids.offset(skip).limit(min(PAGE_SIZE - len(found), count - skip)))
        skip = max(skip - count, 0)
    return found


def _fetch(connection: Connection, query: Select[int]) -> list[Check]:
    ids = list(connection.scalars(query))
    by_id = {row.id: Check(*row) for row in connection.execute(select(checks).where(checks.c.id.in_(ids)))}
    return [by_id[id_] for id_ in ids if id_ in by_id]


def _most_used_tags(connection: Connection, most: int, among: list[Condition]) -> list[str]:
    query = select(check_tags.c.tag).group_by(check_tags.c.tag).order_by(func.count().desc(), check_tags.c.tag)
    return list(connection.scalars((query.join(checks).where(*among) if among else query).limit(most)))


def _first_tags(connection: Connection, most: int) -> list[str]:
    """Hops from each tag to the next in the index, where DISTINCT would read an entry for every check."""
    tags = select(func.min(check_tags.c.tag).label("tag")).cte(recursive=True)
    following = select(func.min(check_tags.c.tag)).where(check_tags.c.tag > tags.c.tag).scalar_subquery()
    tags = tags.union_all(select(following).where(tags.c.tag.is_not(None)))
    return list(connection.scalars(select(tags.c.tag).where(tags.c.tag.is_not(None)).limit(most)))
