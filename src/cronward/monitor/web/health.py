"""Whether the monitor is doing its work. No key is needed, and nothing else is told."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from cronward.monitor.service import Monitor
from cronward.monitor.storage import queries
from cronward.monitor.web.api import VERSIONS


def routes(monitor: Monitor) -> list[Route]:
    async def health(_: Request) -> Response:
        if monitor.writer.problem:
            return PlainTextResponse("the database cannot be written", 503)
        if not monitor.writer.is_healthy:
            return PlainTextResponse("deadlines are not being judged", 503)
        await monitor.database.read(queries.badge_secret)
        return PlainTextResponse("OK", headers={"Cache-Control": "no-store"})

    return [Route(path, health) for path in ("/health", *(f"/api/v{version}/status/" for version in VERSIONS))]
