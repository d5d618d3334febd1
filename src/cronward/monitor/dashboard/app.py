"""The dashboard's routes, its error pages, and the headers that every answer carries."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronward.monitor.dashboard import actions, login, pages, reports
from cronward.monitor.dashboard.access import ADMINS, EVERYONE, Page
from cronward.monitor.dashboard.rendering import STATIC, load_templates, render
from cronward.monitor.errors import NoSuchCheck
from cronward.monitor.limits import LARGEST_REQUEST
from cronward.monitor.service import Monitor
from cronward.monitor.storage.database import Unavailable

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

# Unless it says otherwise, a page is only for admins who are not limited to tags.
PAGES = [
    Page("GET", "/", pages.list_checks, EVERYONE),
    Page("GET", "/alerts", pages.list_alerts, EVERYONE),
    Page("POST", "/alerts/test", actions.test_channels),
    Page("GET", "/reports", reports.show_report, EVERYONE),
    Page("GET", "/reports/download", reports.download_report, EVERYONE),
    Page("GET", "/changes", pages.list_changes, EVERYONE),
    Page("GET", "/checks/new", actions.ask_new),
    Page("POST", "/checks/new", actions.create),
    Page("GET", "/checks/{key}", pages.show_check, EVERYONE),
    Page("GET", "/checks/{key}/pings/{n}", pages.show_ping, EVERYONE),
    Page("GET", "/checks/{key}/months", reports.show_months, EVERYONE),
    Page("GET", "/checks/{key}/failures", reports.list_failures, EVERYONE),
    Page("GET", "/checks/{key}/failures/{number}", reports.show_failure, EVERYONE),
    Page("GET", "/checks/{key}/alerts", pages.list_alerts, EVERYONE),
    Page("GET", "/checks/{key}/changes", pages.list_changes, EVERYONE),
    Page("GET", "/checks/{key}/edit", actions.ask_edit, ADMINS),
    Page("POST", "/checks/{key}/edit", actions.edit, ADMINS),
    Page("GET", "/checks/{key}/pause", actions.ask_pause, ADMINS),
    Page("POST", "/checks/{key}/pause", actions.pause, ADMINS),
    Page("POST", "/checks/{key}/resume", actions.resume, ADMINS),
    Page("POST", "/checks/{key}/test", actions.test_check, ADMINS),
    Page("GET", "/checks/{key}/delete", actions.ask_delete, ADMINS),
    Page("POST", "/checks/{key}/delete", actions.delete, ADMINS),
]


def create_dashboard(monitor: Monitor) -> ASGIApp:
    app = Starlette(
        routes=[
            *(Route(page.path, login.required(page), methods=[page.method]) for page in PAGES),
            Route("/login", login.ask, methods=["GET"]),
            Route("/login", login.log_in, methods=["POST"]),
            Route("/logout", login.log_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        exception_handlers={HTTPException: _refused, NoSuchCheck: _no_such_check, Unavailable: _unavailable},
        max_body_size=LARGEST_REQUEST,
    )
    app.router.redirect_slashes = False  # It would answer with the address behind the proxy.
    app.state.monitor, app.state.templates = monitor, load_templates(monitor.root)
    return _with_headers(app)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                # Pages hold ping URLs and job output. A static file's address changes with its content.
                lasting = scope["path"].startswith("/static/") and message["status"] < 400
                headers["Cache-Control"] = "max-age=31536000" if lasting else "no-store"
            await send(message)

        await app(scope, receive, send_with_headers)

    return serve


def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = {403: "Not allowed", 404: "Not found"}.get(error.status_code, "That did not work")
    message = "There is no page at this address." if error.detail == "Not Found" else error.detail
    return render(request, "error.html", error.status_code, title=title, message=message)


def _no_such_check(request: Request, error: Exception) -> Response:
    return render(
        request, "error.html", 404, title="No such check", message="It was deleted, or the link is incomplete."
    )


def _unavailable(request: Request, error: Exception) -> Response:
    # The cause may name hosts and users, and without the database there is no telling who is asking.
    message = "The monitor cannot use its database, so it may not be recording pings. Its log names the cause."
    return render(request, "error.html", 503, title="The database is unavailable", message=message)
