"""The pages that only show things."""

from sqlalchemy import Connection
from starlette.exceptions import HTTPException
from starlette.responses import Response

from cronward.monitor.channels import chosen
from cronward.monitor.dashboard import chart, listing, queries
from cronward.monitor.dashboard.queries import HistoryLine
from cronward.monitor.dashboard.rendering import redirect
from cronward.monitor.dashboard.visit import Visit
from cronward.monitor.limits import PINGS_KEPT
from cronward.monitor.numbers import whole_number
from cronward.monitor.rules.check import OUTCOME_CODES, Check
from cronward.monitor.rules.ping import shown_text
from cronward.monitor.storage import audit
from cronward.monitor.storage.totals import failure_of_ping, failures_of

ALERTS_PER_PAGE = 50
ALERTS_PER_CHECK = 5
FAILURES_PER_CHECK = 3
CHANGES_PER_PAGE = 50
CHANGES_PER_CHECK = 5
LAST_PAGE = 1_000_000
EVENTS_AT_FIRST = 12
EXCERPT_LINES = 8
EXCERPT_LENGTH = 800


async def list_checks(visit: Visit) -> Response:
    wanted = listing.Filter.parse(visit.request.query_params)
    found = await visit.monitor.database.read(
        lambda connection: listing.load(connection, visit.account, wanted, visit.now)
    )
    return await visit.page("checks.html", wanted=wanted, listing=found, states=listing.STATES)


async def show_check(visit: Visit) -> Response:
    check, read = await visit.check(), visit.monitor.database.read
    history = await read(lambda connection: queries.history(connection, check))
    alerts = await read(
        lambda connection: queries.latest_alerts(connection, visit.account, ALERTS_PER_CHECK + 1, check=check)
    )
    failures = await read(lambda connection: failures_of(connection, check, FAILURES_PER_CHECK))
    changes = await read(lambda connection: audit.latest(connection, visit.account, CHANGES_PER_CHECK + 1, check=check))
    failure = _current_failure(check, history)
    return await visit.page(
        "check.html",
        check=check,
        its_channels=chosen(visit.channels, check.channels, check.tags),
        maintenance=visit.monitor.outbox.audience.maintenance(check, visit.now),
        history=history if "all" in visit.request.query_params else history[:EVENTS_AT_FIRST],
        history_length=len(history),
        chart=chart.draw(history),
        alerts=alerts[:ALERTS_PER_CHECK],
        has_more_alerts=len(alerts) > ALERTS_PER_CHECK,
        failures=failures,
        changes=changes[:CHANGES_PER_CHECK],
        has_more_changes=len(changes) > CHANGES_PER_CHECK,
        failure=failure,
        excerpt=await read(lambda connection: _excerpt(connection, check, failure)) if failure else "",
    )


async def show_ping(visit: Visit) -> Response:
    check = await visit.check()
    n = whole_number(visit.request.path_params["n"]) or 0
    ping = await visit.monitor.database.read(lambda connection: queries.find_ping(connection, check, n))
    if ping is None:
        if number := await visit.monitor.database.read(lambda connection: failure_of_ping(connection, check, n)):
            return redirect(f"/checks/{check.unique_key}/failures/{number}")
        raise HTTPException(404, f"That run is not on record. A check keeps its latest {PINGS_KEPT} pings.")
    return await visit.page("ping.html", check=check, ping=ping, output=shown_text(ping.body))


async def list_alerts(visit: Visit) -> Response:
    query, read = visit.request.query_params, visit.monitor.database.read
    page, waiting = _page_number(visit), "undelivered" in query
    check = await visit.check() if "key" in visit.request.path_params else None
    alerts = await read(
        lambda connection: queries.latest_alerts(
            connection,
            visit.account,
            ALERTS_PER_PAGE + 1,
            check=check,
            skip=(page - 1) * ALERTS_PER_PAGE,
            waiting=waiting,
        )
    )
    return await visit.page(
        "alerts.html",
        check=check,
        alerts=alerts[:ALERTS_PER_PAGE],
        has_older=len(alerts) > ALERTS_PER_PAGE,
        page=page,
        waiting=waiting,
    )


async def list_changes(visit: Visit) -> Response:
    check = await visit.check() if "key" in visit.request.path_params else None
    page = _page_number(visit)
    changes = await visit.monitor.database.read(
        lambda connection: audit.latest(
            connection, visit.account, CHANGES_PER_PAGE + 1, check=check, skip=(page - 1) * CHANGES_PER_PAGE
        )
    )
    has_older = len(changes) > CHANGES_PER_PAGE
    return await visit.page(
        "changes.html", check=check, changes=changes[:CHANGES_PER_PAGE], has_older=has_older, page=page
    )


def _page_number(visit: Visit) -> int:
    """Pages go by number. A row's id would tell an account that is limited to tags how many rows the others have."""
    return min(whole_number(visit.request.query_params.get("page", "")) or 1, LAST_PAGE)


def _current_failure(check: Check, history: list[HistoryLine]) -> HistoryLine | None:
    """The failed run that has the check down, if that is why it is down."""
    latest = next((event for event in history if event.kind in OUTCOME_CODES), None)
    return latest if check.trouble == "failed" and latest and latest.kind == "failed" else None


def _excerpt(connection: Connection, check: Check, failure: HistoryLine) -> str:
    """The end of its output, where the error is, without the reason that the page has just given."""
    ping = queries.find_ping(connection, check, failure.n or 0)
    output = shown_text(ping.body if ping else None).strip()
    first_line, _, rest = output.partition("\n")
    if first_line == failure.reason:
        output = rest.strip("\n")
    return "\n".join(output[-EXCERPT_LENGTH:].splitlines()[-EXCERPT_LINES:])
