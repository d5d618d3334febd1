"""Logging in and out, and the gate in front of every other page."""

import asyncio
import hmac
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, unquote_plus, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cronward.core.text import plural
from cronward.core.times import MINUTE
from cronward.monitor.dashboard import sessions
from cronward.monitor.dashboard.access import Page
from cronward.monitor.dashboard.concealment import conceal
from cronward.monitor.dashboard.rendering import redirect, render
from cronward.monitor.dashboard.visit import Form, Visit
from cronward.monitor.rules.account import ADMIN, Account, canonical_name
from cronward.monitor.service import Monitor
from cronward.monitor.storage import accounts, credentials

SESSION_COOKIE = "cronward_session"
LOGIN_COOKIE = "cronward_login"  # The login form's CSRF token: there is no session yet to keep it in.

_HASHING = ThreadPoolExecutor(1, "hashing")  # One at a time, since each takes megabytes.
_TOKEN = re.compile(r"[\w-]{43}", re.ASCII)
_LOCAL_PAGE = re.compile(r"/(?!/)[\w/.~%+=&?*-]*", re.ASCII)


def required(page: Page) -> Callable[[Request], Awaitable[Response]]:
    """Lets in only a live session that the page is open to, and a POST only from one of that session's own forms."""

    async def endpoint(request: Request) -> Response:
        monitor: Monitor = request.app.state.monitor
        token, now = _cookie(request, SESSION_COOKIE), time.time()
        session = await monitor.database.read(lambda connection: sessions.find(connection, token, now))
        if session is None:
            return redirect(_login_page(request))
        # Before any check is looked up, so that the answer is the same whether or not there is one.
        if not page.open_to.admits(session.account):
            raise HTTPException(
                403, f"This is only for {page.open_to.value}. You are logged in as {session.account.name}."
            )
        form = Form()
        if request.method == "POST":
            form = await _read_form(request)
            if not _is_own_form(request, form, session.csrf_token):
                raise HTTPException(403, "The form was out of date, so nothing changed. Reload its page and try again.")
        account = await _among_others(monitor, session.account) if session.account.is_limited else session.account
        response = await page.handler(Visit(request, monitor, account, session.csrf_token, form, now))
        if not session.account.may_do_all:
            text, asked = bytes(response.body).decode(), unquote_plus(request.url.query)
            concealed = await monitor.database.read(
                lambda connection: conceal(connection, session.account, text, asked)
            )
            response.body = concealed.encode()
            response.headers["Content-Length"] = str(len(response.body))
        return response

    return endpoint


async def _among_others(monitor: Monitor, account: Account) -> Account:
    of_users = [tag for user in await monitor.database.read(accounts.load_all) for tag in user.tags]
    return account.among([*of_users, *(tag for named in monitor.channels for tag in named.channel.tags)])


async def ask(request: Request) -> Response:
    return await _form_page(request, Form(next=request.query_params.get("next", "/")))


async def log_in(request: Request) -> Response:
    monitor: Monitor = request.app.state.monitor
    form, now = await _read_form(request), time.time()
    wanted = form.get("next", "/")
    if not _is_own_form(request, form, _cookie(request, LOGIN_COOKIE)):
        message = "The form was out of date, or this browser refused its cookie. Try again"
        remedy = f" at {monitor.base_url(request)}." if _is_secure(request) else "."
        return await _form_page(request, form, 403, message + remedy)

    address = request.client.host if request.client else ""
    name = canonical_name(form.get("username", "")) or ADMIN.name
    login = await monitor.database.read(lambda connection: accounts.login_named(connection, name))
    account_id = login.account.id if login else sessions.NOBODY
    write = monitor.database.write
    if wait := await write(lambda connection: sessions.claim_attempt(connection, address, account_id, now)):
        minutes = plural(math.ceil(wait / MINUTE), "minute")
        response = await _form_page(request, form, 429, f"Too many wrong passwords. Try again in {minutes}.")
        response.headers["Retry-After"] = str(math.ceil(wait))
        return response

    is_right = await asyncio.get_running_loop().run_in_executor(
        _HASHING, _knows_password, login, form.get("password", "")
    )
    if not (login and is_right):
        message = "That is not the admin password." if name == ADMIN.name else "The user name or the password is wrong."
        return await _form_page(request, form, 403, message)

    await write(lambda connection: sessions.forget_attempts(connection, address, account_id))
    token = await write(lambda connection: sessions.start(connection, login, now))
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
        await monitor.database.write(lambda connection: sessions.end(connection, token, time.time()))
        _set_cookie(request, response, SESSION_COOKIE, "", 0)
    return response


def _login_page(request: Request) -> str:
    wanted = quote(request.scope["path"]) + (f"?{request.query_params}" if request.query_params else "")
    return "/login" if request.method == "POST" or wanted == "/" else f"/login?{urlencode({'next': wanted})}"


def _knows_password(login: accounts.Login | None, password: str) -> bool:
    if login is None:
        credentials.hash_password(password)  # An unknown name takes as long as a known one.
        return False
    return credentials.matches(password, login.password_hash)


async def _form_page(request: Request, form: Form, status: int = 200, error: str | None = None) -> Response:
    # Keeping the token keeps the login forms in other tabs valid.
    kept = _cookie(request, LOGIN_COOKIE)
    token = kept if _TOKEN.fullmatch(kept) else secrets.token_urlsafe()
    has_users = await request.app.state.monitor.database.read(accounts.any_exist)
    response = render(request, "login.html", status, login_token=token, form=form, has_users=has_users, error=error)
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
