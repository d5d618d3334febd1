"""The monitor as an ASGI application."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronward.monitor.dashboard.app import create_dashboard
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

    return _under(monitor.root, app) if monitor.root else app


def _under(root: str, app: ASGIApp) -> ASGIApp:
    """Routes and redirects are written without the root. A request may lack it too: some proxies take it off."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_root(message: Message) -> None:
            if message["type"] == "http.response.start" and 300 <= message["status"] < 400:
                headers = MutableHeaders(scope=message)
                if headers.get("Location", "").startswith("/"):
                    headers["Location"] = root + headers["Location"]
            await send(message)

        if f"{scope['path']}/".startswith(f"{root}/"):
            scope = {**scope, "path": scope["path"].removeprefix(root) or "/"}
        await app(scope, receive, send_with_root)

    return serve


async def _not_found(_: Request) -> Response:
    return PlainTextResponse("not found", 404)


async def _unavailable(_request: Request, _error: Exception) -> Response:
    return PlainTextResponse("the database cannot be used; try again", 503)
