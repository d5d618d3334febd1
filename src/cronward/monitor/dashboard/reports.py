"""The pages of what is kept for months: reports, and a check's failures."""

import json
import re
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, Select, false, func, select
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response

from cronward.core.errors import CronwardError
from cronward.core.text import one_line
from cronward.monitor.dashboard.visit import Visit
from cronward.monitor.limits import FAILURES_KEPT, MONTHS_KEPT
from cronward.monitor.numbers import whole_number
from cronward.monitor.reports import formats, loading
from cronward.monitor.reports.report import MonthReport, ReportRefused, parse_month
from cronward.monitor.rules.account import Account
from cronward.monitor.rules.totals import add_months
from cronward.monitor.storage import totals
from cronward.monitor.storage.accounts import visible

JOBS_PER_PAGE = 100
FAILURES_PER_PAGE = 50
# A report is made in memory, beside the pings. The command has no such limits.
MOST_JOBS = 250
MOST_FAILURES = 20_000
MEDIA_TYPES = {"html": "text/html", "csv": "text/csv", "json": "application/json"}


async def show_report(visit: Visit) -> Response:
    query, now = visit.request.query_params, _now(visit)
    month, tag, page = _month(visit), query.get("tag", "").strip(), whole_number(query.get("page", "")) or 1

    def load(connection: Connection) -> tuple[MonthReport, int, int]:
        chosen = _chosen(connection, visit.account, tag)
        count = connection.scalar(select(func.count()).select_from(chosen.order_by(None).subquery())) or 0
        shown = min(page, max(count - 1, 0) // JOBS_PER_PAGE + 1)
        ids = connection.scalars(chosen.offset((shown - 1) * JOBS_PER_PAGE).limit(JOBS_PER_PAGE)).all()
        return _load_within_limits(connection, list(ids), month, tag, now), count, shown

    tags = await visit.monitor.database.read(
        lambda connection: loading.tags_to_offer(connection, visible(visit.account))
    )
    context: dict[str, Any] = {
        "tags": list(filter(visit.account.sees_tag, tags)),
        "month": month,
        "months": _months(now, month),
        "tag": tag,
    }
    try:
        report, count, page = await visit.monitor.database.read(load)
    except ReportRefused as error:
        return await visit.page("report.html", 400, report=None, problem=str(error), **context)
    pages = max(count - 1, 0) // JOBS_PER_PAGE + 1
    return await visit.page("report.html", report=report, page=page, pages=pages, count=count, **context)


async def download_report(visit: Visit) -> Response:
    query = visit.request.query_params
    month, tag, form = _month(visit), query.get("tag", "").strip(), query.get("format", "html")
    if form not in MEDIA_TYPES:
        raise HTTPException(400, f"A report's format is one of: {', '.join(MEDIA_TYPES)}.")

    def load(connection: Connection) -> MonthReport:
        ids = connection.scalars(_chosen(connection, visit.account, tag).limit(MOST_JOBS + 1)).all()
        return _load_within_limits(connection, list(ids), month, tag, _now(visit))

    try:
        report = await visit.monitor.database.read(load)
    except ReportRefused as error:
        raise HTTPException(400, str(error)) from None
    name = re.sub(r"[^A-Za-z0-9]+", "-", f"report {tag[:50]} {month:%Y-%m}")
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
    return Response(await run_in_threadpool(_file, report, form), headers=headers, media_type=MEDIA_TYPES[form])


async def show_months(visit: Visit) -> Response:
    """One check's months, and the days of one of them."""
    check, month, now, read = await visit.check(), _month(visit), _now(visit), visit.monitor.database.read
    report = await read(lambda connection: loading.load_report(connection, [check.id], month, "", now))
    months = await read(lambda connection: loading.months_of(connection, check, now.date()))
    return await visit.page("months.html", check=check, report=report, months=months)


async def list_failures(visit: Visit) -> Response:
    check, read = await visit.check(), visit.monitor.database.read
    before = whole_number(visit.request.query_params.get("before", ""))
    found = await read(lambda connection: totals.failures_of(connection, check, FAILURES_PER_PAGE + 1, before))
    has_older = len(found) > FAILURES_PER_PAGE
    return await visit.page(
        "failures.html", check=check, failures=found[:FAILURES_PER_PAGE], before=before, has_older=has_older
    )


async def show_failure(visit: Visit) -> Response:
    check, number = await visit.check(), whole_number(visit.request.path_params["number"]) or 0
    failure = await visit.monitor.database.read(lambda connection: totals.find_failure(connection, check, number))
    if failure is None:
        kept = f"A check keeps its latest {FAILURES_KEPT:,}, for {MONTHS_KEPT} months."
        raise HTTPException(404, f"That failure is not on record. {kept}")
    return await visit.page("failure.html", check=check, failure=failure)


def _chosen(connection: Connection, account: Account, tag: str) -> Select[int]:
    return loading.chosen_checks(connection, visible(account) if account.sees_tag(one_line(tag)) else [false()], tag)


def _load_within_limits(connection: Connection, ids: list[int], month: date, tag: str, now: datetime) -> MonthReport:
    if len(ids) > MOST_JOBS or loading.count_failures(connection, ids, month) > MOST_FAILURES:
        raise ReportRefused(
            f"The dashboard makes a report of at most {MOST_JOBS:,} jobs and {MOST_FAILURES:,} failures. "
            "Choose a tag with fewer, or run cronward report on the monitor's machine."
        )
    return loading.load_report(connection, ids, month, tag, now)


def _file(report: MonthReport, form: str) -> bytes:
    text = json.dumps(formats.as_items(report)) if form == "json" else formats.write(report, form)
    # Excel reads a CSV file as UTF-8 only after a byte order mark.
    return text.encode("utf-8-sig" if form == "csv" and not text.isascii() else "utf-8")


def _now(visit: Visit) -> datetime:
    return datetime.fromtimestamp(visit.now, visit.monitor.options.zone)


def _month(visit: Visit) -> date:
    text = visit.request.query_params.get("month")
    try:
        return parse_month(text) if text else _now(visit).date().replace(day=1)
    except CronwardError as error:
        raise HTTPException(400, str(error)) from None


def _months(now: datetime, chosen: date) -> list[date]:
    return sorted({chosen, *(add_months(now.date(), -back) for back in range(MONTHS_KEPT + 1))}, reverse=True)
