"""The monitor as an ASGI application."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from cronward.monitor.dashboard import create_dashboard
from cronward.monitor.service import Monitor
from cronward.monitor.storage.database import Unavailable
from cronward.monitor.web import api, badges, health, metrics, pings


def create_app(monitor: Monitor) -> ASGIApp:
    routes = [
        *(route for part in (health, api, badges, metrics) for route in part.routes(monitor)),
        *(Route(f"/{top}/{{rest:path}}", _not_found, methods=api.METHODS) for top in ("api", "b", "badge", "projects")),
        Mount("", create_dashboard(monitor)),
    ]
    others = Starlette(routes=routes, exception_handlers={Unavailable: _unavailable})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(pings.PREFIX):
            await pings.serve_ping(monitor, scope, receive, send)
        else:
            await others(scope, receive, send)

    return app


async def _not_found(_: Request) -> Response:
    return PlainTextResponse("not found", 404)


async def _unavailable(_request: Request, _error: Exception) -> Response:
    return PlainTextResponse("the database cannot be used; try again", 503)
