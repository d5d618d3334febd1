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
        token, now = _cookie(request, SESSION_COOKIE), time.time()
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
    if not _is_own_form(request, form, _cookie(request, LOGIN_COOKIE)):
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


async def log_out(request: Request) -> Response:
    """The form's token is not checked, so that this also works in a tab that is older than the session."""
    if not _is_from_here(request):
        raise HTTPException(403, "Another site cannot log you out. Use the button on the monitor's own pages.")
    monitor: Monitor = request.app.state.monitor
    response = redirect("/login")
    if token := _cookie(request, SESSION_COOKIE):
        await monitor.database.write(lambda connection: sessions.end(connection, token))
        _set_cookie(request, response, SESSION_COOKIE, "", 0)
    return response


def _login_page(request: Request) -> str:
    wanted = quote(request.scope["path"]) + (f"?{request.query_params}" if request.query_params else "")
    return "/login" if request.method == "POST" or wanted == "/" else f"/login?{urlencode({'next': wanted})}"


def _form_page(request: Request, wanted: str, status: int = 200, error: str | None = None) -> Response:
    # Keeping the token keeps the login forms in other tabs valid.
    kept = _cookie(request, LOGIN_COOKIE)
    token = kept if _TOKEN.fullmatch(kept) else secrets.token_urlsafe()
    response = render(request, "login.html", status, login_token=token, wanted=wanted, error=error)
    _set_cookie(request, response, LOGIN_COOKIE, token, None)
    return response


async def _read_form(request: Request) -> Form:
    try:
        fields = await request.form(max_files=0)
    except ClientDisconnect:
        raise HTTPException(400, "The form did not arrive whole.") from None
    return Form([(name, value) for name, value in fields.multi_items() if isinstance(value, str)])


def _is_own_form(request: Request, form: Form, expected: str) -> bool:
    sent = form.get("csrf_token", "")
    is_expected = bool(_TOKEN.fullmatch(sent)) and hmac.compare_digest(sent.encode(), expected.encode())
    return is_expected and _is_from_here(request)


def _is_from_here(request: Request) -> bool:
    """A sibling subdomain can plant cookies, but it cannot hide where its request came from."""
    return request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")


def _is_secure(request: Request) -> bool:
    monitor: Monitor = request.app.state.monitor
    return request.scope["scheme"] == "https" or monitor.base_url(request).startswith("https:")


def _cookie(request: Request, name: str) -> str:
    return request.cookies.get(_own_name(request, name), "")


def _set_cookie(request: Request, response: Response, name: str, value: str, lifetime: int | None) -> None:
    name, path, secure = _own_name(request, name), request.app.state.monitor.root or "/", _is_secure(request)
    # Lax, not strict: the link in an alert must open its page without another login.
    response.set_cookie(name, value, max_age=lifetime, path=path, httponly=True, samesite="lax", secure=secure)


def _own_name(request: Request, cookie: str) -> str:
    """A monitor under a path is also sent the cookies of one at the root of the same host."""
    monitor: Monitor = request.app.state.monitor
    return cookie + monitor.root.replace("/", "_")
