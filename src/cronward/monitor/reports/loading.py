"""Reads a report from the database. Each query follows an index by check, so other checks and months cost nothing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache

from sqlalchemy import ColumnElement, Connection, Select, func, select

from cronward.core.output.masking import Masker
from cronward.core.text import one_line
from cronward.host.zones import load_zone
from cronward.monitor.dashboard.wording import expectation
from cronward.monitor.reports.report import Day, JobReport, ListedFailure, MonthReport, ReportRefused, sum_of
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.totals import FIELDS, Totals, add_months, first_day_kept
from cronward.monitor.storage.schema import check_tags, checks, daily_totals, failures

CHECKS_AT_ONCE = 500

Condition = ColumnElement[bool]

_PING_URL = re.compile(
    r"(?:https?://)?[\w.:@/\[\]~-]{0,200}(?:/ping|hc-ping\.com)/(?:\*|[\w-]{16})[^\s'\"<>)]*", re.IGNORECASE
)
_MASKER = Masker({})


def chosen_checks(connection: Connection, visible: Sequence[Condition], tag: str) -> Select[int]:
    """The ids of a report's checks, in its order. `visible` holds for the checks that its reader may know of."""
    query = select(checks.c.id).where(*visible).order_by(checks.c.sort_name, checks.c.host, checks.c.id)
    if not tag:
        return query
    # As for a channel, letter case does not count: a job must not drop out of its client's report unseen.
    tagged = select(check_tags.c.check_id).where(func.lower(check_tags.c.tag) == func.lower(one_line(tag)))
    query = query.where(checks.c.id.in_(tagged))
    if connection.scalar(query.order_by(None).limit(1)) is None:
        raise ReportRefused(f"No check has the tag {one_line(tag, 80)!r}.")
    return query


def tags_to_offer(connection: Connection, visible: Sequence[Condition]) -> list[str]:
    """Those of the first few checks, so that the cost does not grow with their number."""
    own = connection.scalars(select(checks.c.tags).where(*visible).order_by(checks.c.id).limit(CHECKS_AT_ONCE))
    return sorted({tag for tags in set(own) for tag in tags.split()}, key=str.casefold)


def load_report(connection: Connection, ids: Sequence[int], month: date, tag: str, now: datetime) -> MonthReport:
    jobs = []
    for first in range(0, len(ids) if month >= first_day_kept(now.date()) else 0, CHECKS_AT_ONCE):
        jobs += _load_jobs(connection, ids[first : first + CHECKS_AT_ONCE], month, now)
    return MonthReport(month, tag, now, jobs)


def count_failures(connection: Connection, ids: Sequence[int], month: date) -> int:
    days = failures.c.day.between(*_first_and_last(month))
    return connection.scalar(select(func.count()).where(failures.c.check_id.in_(ids), days)) or 0


def months_of(connection: Connection, check: Check, today: date) -> dict[date, Totals]:
    """The totals of each month in which the check has any, newest first."""
    own = (daily_totals.c.check_id == check.id) & (daily_totals.c.day >= first_day_kept(today).toordinal())
    months: dict[date, Totals] = defaultdict(Totals)
    for _, day, *counts in connection.execute(_TOTALS.where(own).order_by(daily_totals.c.day.desc())):
        months[date.fromordinal(day).replace(day=1)].add(Totals(*counts))
    return dict(months)


_TOTALS = select(daily_totals.c.check_id, daily_totals.c.day, *(daily_totals.c[name] for name in FIELDS))
_FAILURES = (
    select(failures.c.check_id, failures.c.day, failures.c.at, failures.c.outcome, failures.c.reason)
    .where(failures.c.outcome != "overran")
    .order_by(failures.c.at)
)


def _load_jobs(connection: Connection, ids: Sequence[int], month: date, now: datetime) -> list[JobReport]:
    found = {row.id: Check(*row) for row in connection.execute(select(checks).where(checks.c.id.in_(ids)))}
    span = _first_and_last(month)
    days: dict[int, dict[int, Day]] = defaultdict(dict)
    query = _TOTALS.where(daily_totals.c.check_id.in_(found), daily_totals.c.day.between(*span))
    for check_id, day, *counts in connection.execute(query):
        days[check_id][day] = Day(date.fromordinal(day), Totals(*counts), [])
    query = _FAILURES.where(failures.c.check_id.in_(found), failures.c.day.between(*span))
    for check_id, day, at, outcome, reason in connection.execute(query):
        check = found[check_id]
        listed = ListedFailure(datetime.fromtimestamp(at, load_zone(check.tz)), outcome, _for_client(reason, check))
        days[check_id].setdefault(day, _empty(day)).failures.append(listed)
    jobs = (_job(found[id_], days[id_], month, now) for id_ in ids if id_ in found)
    return [job for job in jobs if job.days]


def _job(check: Check, recorded: dict[int, Day], month: date, now: datetime) -> JobReport:
    zone, (first, last) = load_zone(check.tz), _first_and_last(month)
    watched = range(
        max(first, datetime.fromtimestamp(check.created_at, zone).toordinal()),
        min(last, now.astimezone(zone).toordinal()) + 1,
    )
    days = [recorded.get(day) or _empty(day) for day in sorted({*watched, *recorded})]
    partial_until = datetime.fromtimestamp(check.totals_since, zone).date()
    return JobReport(
        name=_without_ping_urls(check.title, check),
        host="" if check.shared else check.host,
        user="" if check.shared else check.user,
        key=check.unique_key,
        schedule=expectation(check),
        zone=check.tz,
        days=days,
        totals=sum_of(day.totals for day in recorded.values()),
        partial_until=partial_until if check.totals_since and partial_until >= month else None,
    )


def _first_and_last(month: date) -> tuple[int, int]:
    return month.toordinal(), add_months(month, 1).toordinal() - 1


def _empty(day: int) -> Day:
    return Day(date.fromordinal(day), Totals(), [])


def _for_client(reason: str, check: Check) -> str:
    return _without_ping_urls(_masked(reason), check)


def _without_ping_urls(text: str, check: Check) -> str:
    """A job whose own ping failed may quote the URL in its error."""
    return (_PING_URL.sub("***", text) if "/" in text else text).replace(check.uuid, "***")


@lru_cache(maxsize=256)
def _masked(reason: str) -> str:
    """The host that sent it may run an older cronward, which knows fewer kinds of secret."""
    return one_line(_MASKER.mask(reason))
