"""Healthchecks' management API, versions 1 to 3."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from sqlalchemy import select
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from cronward.core.text import one_line, printable
from cronward.core.times import NEVER
from cronward.monitor import keys
from cronward.monitor.errors import InvalidSetting, NoSuchCheck, NotPaused, TooManyChecks
from cronward.monitor.limits import LARGEST_REQUEST
from cronward.monitor.numbers import whole_number
from cronward.monitor.rules.check import Check
from cronward.monitor.service import Monitor
from cronward.monitor.storage import credentials, queries
from cronward.monitor.storage.schema import checks
from cronward.monitor.web import badges
from cronward.monitor.web.api_input import ApiError, describe, read_settings, read_unique
from cronward.monitor.web.api_output import View, shown_check, shown_ping, shown_time

VERSIONS = (1, 2, 3)
METHODS = ("GET", "POST", "DELETE", "OPTIONS", "PUT", "PATCH")


class ApiCall(NamedTuple):
    monitor: Monitor
    request: Request
    body: dict[str, Any]
    view: View

    @property
    def code(self) -> str:
        return str(self.request.path_params["code"])

    @property
    def who(self) -> str:
        """Everyone has the same key, so only the address tells callers apart."""
        return f"the API from {one_line(self.request.client.host, 64)}" if self.request.client else "the API"

    async def check(self) -> Check:
        column = "unique_key" if len(self.code) == 40 else "uuid"
        return await self.monitor.database.read(lambda connection: queries.check_where(connection, column, self.code))

    def answer(self, check: Check, status: int = 200) -> Response:
        return JSONResponse(shown_check(check, self.view, time.time()), status)


Handler = Callable[[ApiCall], Awaitable[Response]]


async def list_checks(call: ApiCall) -> Response:
    asked = call.request.query_params
    wanted = [queries.tagged(printable(tag)) for tag in asked.getlist("tag")[:100]]
    if "slug" in asked:
        wanted.append(checks.c.slug == printable(asked["slug"]))

    async def parts() -> AsyncIterator[str]:
        yield '{"checks": ['
        separator = ""
        async for rows in queries.in_pages(call.monitor.database, select(checks).where(*wanted)):
            yield separator + json.dumps([shown_check(Check(*row), call.view, time.time()) for row in rows])[1:-1]
            separator = ", "
        yield "]}"

    return StreamingResponse(parts(), media_type="application/json")


async def create_check(call: ApiCall) -> Response:
    given = read_settings(call.body, call.view.version, call.monitor.channels)
    check, created = await call.monitor.create_or_edit_check(given, read_unique(call.body), call.who)
    return call.answer(check, 201 if created else 200)


async def get_check(call: ApiCall) -> Response:
    return call.answer(await call.check())


async def edit_check(call: ApiCall) -> Response:
    given = read_settings(call.body, call.view.version, call.monitor.channels)
    given.pop("uuid", None)
    return call.answer(await call.monitor.edit_check(call.code, given, call.who))


async def delete_check(call: ApiCall) -> Response:
    return call.answer(await call.monitor.delete_check(call.code, call.who))


async def pause_check(call: ApiCall) -> Response:
    until = call.body.get("until")
    if until is not None and type(until) not in (int, float):
        raise ApiError(400, "json validation error: until is not a number")
    return call.answer(await call.monitor.pause_check(call.code, call.who, until))


async def resume_check(call: ApiCall) -> Response:
    return call.answer(await call.monitor.resume_check(call.code, call.who))


async def list_pings(call: ApiCall) -> Response:
    check = await call.check()
    rows = await call.monitor.database.read(lambda connection: queries.pings_of(connection, check))
    return JSONResponse({"pings": [shown_ping(row, check, call.view) for row in rows]})


async def get_body(call: ApiCall) -> Response:
    check, n = await call.check(), whole_number(call.request.path_params["n"]) or 0
    body = await call.monitor.database.read(lambda connection: queries.body_of(connection, check, n))
    # No charset: the body is whatever bytes the job sent.
    return Response(body, headers={"Content-Type": "text/plain"}) if body else PlainTextResponse("not found", 404)


async def list_flips(call: ApiCall) -> Response:
    asked = {name: text for name, text in call.request.query_params.items() if name in ("start", "end", "seconds")}
    for name, text in asked.items():
        if whole_number(text) is None:
            raise ApiError(400, f"{name} is not a whole number of seconds")
    start = max(float(asked.get("start", 0)), time.time() - float(asked.get("seconds", NEVER)))
    check, end = await call.check(), float(asked.get("end", NEVER))
    rows = await call.monitor.database.read(lambda connection: queries.flips_of(connection, check, start, end))
    return JSONResponse({"flips": [{"timestamp": shown_time(row.at), "up": int(row.status == "up")} for row in rows]})


async def list_channels(call: ApiCall) -> Response:
    return JSONResponse({"channels": [{"id": c.id, "name": c.name, "kind": c.kind} for c in call.monitor.channels]})


async def list_badges(call: ApiCall) -> Response:
    secret = await call.monitor.database.read(queries.badge_secret)
    tags = [*await call.monitor.database.read(queries.tags_down), "*"]
    return JSONResponse({"badges": {tag: badges.urls(call.view.base_url, secret, tag) for tag in tags}})


_PATHS: dict[str, dict[str, Handler]] = {
    "checks/": {"GET": list_checks, "POST": create_check},
    "checks/{code}": {"GET": get_check, "POST": edit_check, "DELETE": delete_check},
    "checks/{code}/pause": {"POST": pause_check},
    "checks/{code}/resume": {"POST": resume_check},
    "checks/{code}/pings/": {"GET": list_pings},
    "checks/{code}/pings/{n}/body": {"GET": get_body},
    "checks/{code}/flips/": {"GET": list_flips},
    "channels/": {"GET": list_channels},
    "badges/": {"GET": list_badges},
}
_READ_ONLY = (list_checks, get_check, list_flips, list_badges)


def routes(monitor: Monitor) -> list[Route]:
    found = []
    for version in VERSIONS:
        for path, handlers in _PATHS.items():
            address = f"/api/v{version}/{path}"
            found.append(Route(address, _endpoint(monitor, version, handlers), methods=METHODS))
            if path.endswith("/"):
                found.append(Route(address[:-1], _add_slash, methods=METHODS))
    return found


def _endpoint(monitor: Monitor, version: int, handlers: dict[str, Handler]) -> Callable[[Request], Awaitable[Response]]:
    headers = {
        "Access-Control-Allow-Origin": "*",
        "Access-Control-Allow-Headers": "X-Api-Key",
        "Access-Control-Allow-Methods": ", ".join([*handlers, "OPTIONS"]),
        "Access-Control-Max-Age": "600",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }

    async def endpoint(request: Request) -> Response:
        if handler := handlers.get(request.method):
            response = await _respond(monitor, version, handler, request)
        else:
            response = Response(status_code=204 if request.method == "OPTIONS" else 405)
        response.headers.update(headers)
        return response

    return endpoint


async def _respond(monitor: Monitor, version: int, handler: Handler, request: Request) -> Response:
    try:
        body = await _read_json(request) if request.method == "POST" else {}
        may_write = await _authorize(monitor, request.headers.get("x-api-key") or str(body.get("api_key", "")), handler)
        view = View(monitor.base_url(request), version, may_write, monitor.channels)
        return await handler(ApiCall(monitor, request, body, view))
    except ApiError as error:
        return JSONResponse({"error": printable(str(error))}, error.status)
    except InvalidSetting as error:
        return JSONResponse({"error": printable(describe(error))}, 400)
    except NoSuchCheck:
        return PlainTextResponse("not found", 404)
    except NotPaused:
        return PlainTextResponse("check is not paused", 409)
    except TooManyChecks as error:
        return PlainTextResponse(str(error), 403)


async def _read_json(request: Request) -> dict[str, Any]:
    data = bytearray()
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > LARGEST_REQUEST:
                raise ApiError(413, f"request body is larger than {LARGEST_REQUEST} bytes")
        body = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError, ClientDisconnect):
        raise ApiError(400, "could not parse request body") from None
    if not isinstance(body, dict):
        raise ApiError(400, "json validation error: value is not an object")
    return body


async def _authorize(monitor: Monitor, key: str, handler: Handler) -> bool:
    """Whether the key may also write."""
    hashes = await monitor.database.read(credentials.load_hashes)
    if credentials.matches(key, hashes[keys.API_KEY]):
        return True
    is_reader = credentials.matches(key, hashes[keys.READ_KEY])
    if is_reader and handler in _READ_ONLY:
        return False
    raise ApiError(401, "wrong api key" if is_reader or len(key) == 32 else "missing api key")


async def _add_slash(request: Request) -> Response:
    query = request.url.query
    return RedirectResponse(f"{request.url.path}/{'?' if query else ''}{query}", 301)
