"""Prometheus metrics: Healthchecks' own, and a few more. Streamed, since there are several lines for each check."""

import time
from collections.abc import AsyncIterator
from typing import Any

from sqlalchemy import ColumnElement, select
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from cronward.monitor import keys
from cronward.monitor.rules.check import Check
from cronward.monitor.service import Monitor
from cronward.monitor.storage import credentials, outbox, queries
from cronward.monitor.storage.schema import checks

_LABELS = (checks.c.id, checks.c.name, checks.c.tags, checks.c.unique_key)
_GAUGES: dict[str, tuple[str, ColumnElement[Any]]] = {
    "hc_check_up": ("0 if the check is down, else 1.", checks.c.status != "down"),
    "hc_check_started": ("1 while a run is open.", checks.c.open_runs != ""),
    "hc_check_paused": ("1 while the check is paused.", checks.c.status == "paused"),
    "cronward_check_last_duration_seconds": ("How long the last run took.", checks.c.last_duration),
    "cronward_check_last_success_timestamp_seconds": ("When the last success arrived.", checks.c.last_success),
}


def routes(monitor: Monitor) -> list[Route]:
    async def metrics(request: Request) -> Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        key = request.path_params.get("key") or (token.strip() if scheme.lower() == "bearer" else "")
        key = key or request.headers.get("x-api-key", "")
        if not key:
            return PlainTextResponse("missing api key", 401, {"WWW-Authenticate": "Bearer"})
        # An address ends up in logs, so it never holds the key that can write.
        names = (keys.READ_KEY,) if "key" in request.path_params else (keys.READ_KEY, keys.API_KEY)
        hashes = await monitor.database.read(credentials.load_hashes)
        if not any(credentials.matches(key, hashes[name]) for name in names):
            return PlainTextResponse("wrong api key", 403 if len(key) == 32 else 400)
        return StreamingResponse(_lines(monitor), media_type="text/plain; version=0.0.4")

    paths = (
        "/metrics",
        *(f"/projects/{{project}}/{rest}" for rest in ("metrics/", "metrics/{key}", "checks/metrics/{key}")),
    )
    return [Route(path, metrics) for path in paths]


async def _lines(monitor: Monitor) -> AsyncIterator[str]:
    database, now = monitor.database, time.time()
    for name, (summary, value) in _GAUGES.items():
        yield _heading(name, summary)
        async for rows in queries.in_pages(database, select(*_LABELS, value).where(value.is_not(None))):
            yield "".join(f"{name}{_labels(*row[1:4])} {row[4] + 0}\n" for row in rows)

    yield _heading("hc_check_grace", "1 while the check is due but within its grace.")
    late: set[int] = set()
    async for rows in queries.in_pages(database, select(checks).where(checks.c.status == "up", checks.c.due_at <= now)):
        late.update(row.id for row in rows if Check(*row).is_late(now))
    async for rows in queries.in_pages(database, select(*_LABELS)):
        yield "".join(f"hc_check_grace{_labels(*row[1:])} {int(row.id in late)}\n" for row in rows)

    yield _heading("hc_tag_up", "0 if a check with the tag is down, else 1.")
    tags = await database.read(queries.tags_down)
    yield "".join(f'hc_tag_up{{tag="{_escaped(tag)}"}} {int(not down)}\n' for tag, down in tags.items())

    tally = await database.read(lambda connection: queries.tally(connection, None, now))
    waiting = await database.read(outbox.count_waiting)
    for name, summary, count in (
        ("hc_checks_total", "The number of checks.", tally.total),
        ("hc_checks_down_total", "The number of checks that are down.", tally.down),
        ("cronward_undelivered_alerts", "Alerts that wait to be sent, once for each channel.", waiting),
    ):
        yield f"{_heading(name, summary)}{name} {count}\n"


def _heading(name: str, summary: str) -> str:
    return f"# HELP {name} {summary}\n# TYPE {name} gauge\n"


def _labels(name: str, tags: str, unique_key: str) -> str:
    return f'{{name="{_escaped(name)}", tags="{_escaped(tags)}", unique_key="{unique_key}"}}'


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
