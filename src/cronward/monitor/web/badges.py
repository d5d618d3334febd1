"""Status badges. Their addresses cannot be guessed, so they need no key."""

import hmac
import time
from html import escape
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from cronward.monitor.errors import NoSuchCheck
from cronward.monitor.service import Monitor
from cronward.monitor.storage import queries
from cronward.monitor.storage.queries import Tally

FORMATS = ("svg", "json", "shields")
LABEL_OF_ALL = "cronward"

_COLOURS = {"up": ("success", "#1a7f37"), "late": ("important", "#b35900"), "down": ("critical", "#cf222e")}
_HEADERS = {
    "Cache-Control": "no-cache, no-store",
    "Access-Control-Allow-Origin": "*",
    "Content-Security-Policy": "default-src 'none'",
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = _HEADERS | {"Access-Control-Allow-Methods": "GET, OPTIONS", "Access-Control-Allow-Headers": "*"}


def urls(base_url: str, secret: str, tag: str) -> dict[str, str]:
    """For a tag, or "*" for all checks."""
    start, end = f"{base_url}/badge/{_sign(secret, '')}/{_sign(secret, tag)}", f"/{quote(tag, safe='')}"
    return {
        f"{kind}{name}": f"{start}{states}{'' if tag == '*' else end}.{kind}"
        for kind in FORMATS
        for name, states in (("", "-2"), ("3", ""))
    }


def routes(monitor: Monitor) -> list[Route]:
    async def of_tag(request: Request) -> Response:
        address, _, kind = request.path_params["rest"].rpartition(".")
        signature, _, tag = address.partition("/")
        expected = _sign(await monitor.database.read(queries.badge_secret), tag or "*")
        if kind not in FORMATS or not hmac.compare_digest(signature.removesuffix("-2").encode(), expected.encode()):
            return PlainTextResponse("not found", 404)
        tally = await monitor.database.read(lambda connection: queries.tally(connection, tag, time.time()))
        return _badge(tag or LABEL_OF_ALL, tally, kind, shows_late=not signature.endswith("-2"))

    async def of_check(request: Request) -> Response:
        key, kind, states = (request.path_params[name] for name in ("key", "kind", "states"))
        try:
            check = await monitor.database.read(lambda connection: queries.check_where(connection, "badge_key", key))
        except NoSuchCheck:
            check = None
        if check is None or kind not in FORMATS or states not in ("2", "3"):
            return PlainTextResponse("not found", 404)
        tally = Tally(1, int(check.is_late(time.time())), int(check.status == "down"))
        return _badge(check.title, tally, kind, shows_late=states == "3")

    async def preflight(_: Request) -> Response:
        return Response(status_code=204, headers=_PREFLIGHT)

    paths = {"/badge/{key}/{rest:path}": of_tag, "/b/{states}/{key}.{kind}": of_check}
    return [
        *(Route(path, endpoint) for path, endpoint in paths.items()),
        *(Route(path, preflight, methods=["OPTIONS"]) for path in paths),
    ]


def _sign(secret: str, tag: str) -> str:
    return hmac.new(secret.encode(), tag.encode(errors="replace"), "sha256").hexdigest()[:24]


def _badge(label: str, tally: Tally, kind: str, *, shows_late: bool) -> Response:
    status = "down" if tally.down else "late" if tally.late and shows_late else "up"
    if kind == "svg":
        return Response(_svg(label, status), media_type="image/svg+xml", headers=_HEADERS)
    if kind == "json":
        counts = {"total": tally.total, "grace": tally.late, "down": tally.down}
        return JSONResponse({"status": status, **counts}, headers=_HEADERS)
    shield = {"schemaVersion": 1, "label": label, "message": status, "color": _COLOURS[status][0]}
    return JSONResponse(shield, headers=_HEADERS)


def _svg(label: str, status: str) -> str:
    left, right = (7 * len(text) + 12 for text in (label, status))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{escape(label)}: {status}</title>"
        f'<rect width="{left + right}" height="20" rx="3" fill="{_COLOURS[status][1]}"/>'
        f'<path d="M3 0h{left - 3}v20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#444"/>'
        '<g fill="#fff" font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="11" text-anchor="middle">'
        f'<text x="{left / 2}" y="14">{escape(label)}</text><text x="{left + right / 2}" y="14">{status}</text>'
        "</g></svg>"
    )
