"""Logging in and out, and the gate in front of every other page."""

import hmac
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cronward.core.text import plural
from cronward.core.times import MINUTE
from cronward.monitor.dashboard import sessions
from cronward.monitor.dashboard.rendering import redirect, render
from cronward.monitor.dashboard.visit import Form, Visit
from cronward.monitor.service import Monitor

SESSION_COOKIE = "cronward_session"
LOGIN_COOKIE = "cronward_login"  # The login form's CSRF token: there is no session yet to keep it in.

_TOKEN = re.compile(r"[\w-]{43}", re.ASCII)
_LOCAL_PAGE = re.compile(r"/(?!/)[\w/.~%+=&?*-]*", re.ASCII)


def required(handler: Callable[[Visit], Awaitable[Response]]) -> Callable[[Request], Awaitable[Response]]:
    """Lets in only a live session, and a POST only from one of that session's own forms."""

    async def endpoint(request: Request) -> Response:
        monitor: Monitor = request.app.state.monitor
        token, now = request.cookies.get(SESSION_COOKIE, ""), time.time()
        csrf_token = await monitor.database.read(lambda connection: sessions.csrf_token(connection, token, now))
        if csrf_token is None:
            return redirect(_login_page(request))
        form = Form()
        if request.method == "POST":
            form = await _read_form(request)
            if not _is_own_form(request, form, csrf_token):
                raise HTTPException(403, "The form was out of date, so nothing changed. Reload its page and try again.")
        return await handler(Visit(request, monitor, csrf_token, form, now))

    return endpoint


async def ask(request: Request) -> Response:
    return _form_page(request, request.query_params.get("next", "/"))


async def log_in(request: Request) -> Response:
    monitor: Monitor = request.app.state.monitor
    form, now = await _read_form(request), time.time()
    wanted = form.get("next", "/")
    if not _is_own_form(request, form, request.cookies.get(LOGIN_COOKIE, "")):
        message = "The form was out of date, or this browser refused its cookie. Try again"
        remedy = f" at {monitor.base_url(request)}." if _is_secure(request) else "."
        return _form_page(request, wanted, 403, message + remedy)

    address = request.client.host if request.client else ""
    if wait := await monitor.database.write(lambda connection: sessions.claim_attempt(connection, address, now)):
        minutes = plural(math.ceil(wait / MINUTE), "minute")
        response = _form_page(request, wanted, 429, f"Too many wrong passwords. Try again in {minutes}.")
        response.headers["Retry-After"] = str(math.ceil(wait))
        return response

    password_hash = await monitor.database.read(sessions.password_hash)
    if not await monitor.password_matches(form.get("password", "")):
        return _form_page(request, wanted, 403, "That is not the admin password.")

    await monitor.database.write(lambda connection: sessions.forget_attempts(connection, address))
    token = await monitor.database.write(lambda connection: sessions.start(connection, password_hash, now))
    response = redirect(wanted if _LOCAL_PAGE.fullmatch(wanted) else "/")
    _set_cookie(request, response, SESSION_COOKIE, token, sessions.LIFETIME)
    return response


async def log_out(visit: Visit) -> Response:
    token = visit.request.cookies[SESSION_COOKIE]
    await visit.monitor.database.write(lambda connection: sessions.end(connection, token))
    response = redirect("/login")
    _set_cookie(visit.request, response, SESSION_COOKIE, "", 0)
    return response


def _login_page(request: Request) -> str:
    wanted = quote(request.scope["path"]) + (f"?{request.query_params}" if request.query_params else "")
    return "/login" if request.method == "POST" or wanted == "/" else f"/login?{urlencode({'next': wanted})}"


def _form_page(request: Request, wanted: str, status: int = 200, error: str | None = None) -> Response:
    # Keeping the token keeps the login forms in other tabs valid.
    kept = request.cookies.get(LOGIN_COOKIE, "")
    token = kept if _TOKEN.fullmatch(kept) else secrets.token_urlsafe()
    response = render("login.html", status, login_token=token, wanted=wanted, error=error)
    _set_cookie(request, response, LOGIN_COOKIE, token, None)
    return response


async def _read_form(request: Request) -> Form:
    try:
        fields = await request.form(max_files=0)
    except ClientDisconnect:
        raise HTTPException(400, "The form did not arrive whole.") from None
    return Form([(name, value) for name, value in fields.multi_items() if isinstance(value, str)])


def _is_own_form(request: Request, form: Form, expected: str) -> bool:
    # A sibling subdomain can plant cookies, but it cannot hide where its request came from.
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    sent = form.get("csrf_token", "")
    return from_here and bool(_TOKEN.fullmatch(sent)) and hmac.compare_digest(sent.encode(), expected.encode())


def _is_secure(request: Request) -> bool:
    monitor: Monitor = request.app.state.monitor
    return request.scope["scheme"] == "https" or monitor.base_url(request).startswith("https:")


def _set_cookie(request: Request, response: Response, name: str, value: str, lifetime: int | None) -> None:
    # Lax, not strict: the link in an alert must open its page without another login.
    response.set_cookie(name, value, max_age=lifetime, httponly=True, samesite="lax", secure=_is_secure(request))
